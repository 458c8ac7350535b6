"""How the values that a variable takes on many batches become one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._types import TensorLike, UpdatePairs
from brickutils.engine._variables import shared_floatx, shared_like
from brickutils.graph._names import keep_path, renamed
from brickutils.training._monitoring.fields import AGGREGATION


class Aggregator:
    """The running totals of one aggregation, as the updates that reset and fill them.

    Args:
        aggregation_scheme: The scheme that made it.
        initialization_updates: Pairs of a shared variable and its value before the first batch.
        accumulation_updates: Pairs of a shared variable and its value after one more batch.
        readout_variable: The result, as an expression of those shared variables alone.
    """

    def __init__(
        self,
        aggregation_scheme: "AggregationScheme",
        initialization_updates: UpdatePairs | None = None,
        accumulation_updates: UpdatePairs | None = None,
        readout_variable: Variable | None = None,
    ) -> None:
        self.aggregation_scheme = aggregation_scheme
        self.initialization_updates = initialization_updates or []
        self.accumulation_updates = accumulation_updates or []
        self.readout_variable = readout_variable


class AggregationScheme(ABC):
    """The base of the ways to make one value of a variable's values on many batches.

    A variable has its own as ``tag.aggregation_scheme``. The functions of this module set that.

    Args:
        variable: What is computed on each batch.
    """

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    @abstractmethod
    def get_aggregator(self) -> Aggregator:
        """Return a new aggregator, with accumulators of its own."""


class Mean(AggregationScheme):
    """The sum of ``numerator`` over all batches, divided by that of ``denominator``.

    Args:
        numerator: A batch's total, such as the sum of its costs.
        denominator: How many things that total is of, such as the batch's size.
    """

    def __init__(self, numerator: TensorLike, denominator: TensorLike) -> None:
        self.numerator = numerator
        self.denominator = denominator

    def get_aggregator(self) -> Aggregator:
        dtype = float_dtype(pt.as_tensor_variable(self.numerator))
        # A sum in float32 loses a digit for every tenfold of batches.
        terms = [as_dtype(term, "float64") for term in (self.numerator, self.denominator)]
        totals = [shared_like(term, "total") for term in terms]
        resets = [(total, pt.constant(total.get_value())) for total in totals]
        updates = [(x, _added(x, term)) for x, term in zip(totals, terms, strict=True)]
        return Aggregator(self, resets, updates, pt.cast(totals[0] / totals[1], dtype))


class Perplexity(Mean):
    """``exp(-mean)``, where the numerator is a log-likelihood."""

    def get_aggregator(self) -> Aggregator:
        aggregator = super().get_aggregator()
        aggregator.readout_variable = pt.exp(pt.neg(aggregator.readout_variable))
        return aggregator


class TakeLast(AggregationScheme):
    """The value on the last batch."""

    def get_aggregator(self) -> Aggregator:
        last = shared_like(self.variable, "last")
        return Aggregator(self, [], [(last, self.variable)], last)


class Minimum(AggregationScheme):
    """The least value, entry by entry."""

    def get_aggregator(self) -> Aggregator:
        return self._fold(pt.minimum, self.variable, start=self.variable)

    def _fold(
        self, combine: Callable[..., Variable], value: Variable, start: Variable
    ) -> Aggregator:
        result, seen = shared_like(start, "so_far"), shared_floatx(0, "seen", dtype="int8")
        updates = [(result, combine(_either(seen, result, start), value)), (seen, seen.ones_like())]
        return Aggregator(self, [(seen, seen.zeros_like())], updates, result)


class Maximum(Minimum):
    """The greatest value, entry by entry."""

    def get_aggregator(self) -> Aggregator:
        return self._fold(pt.maximum, self.variable, start=self.variable)


class Concatenate(Minimum):
    """The values on all batches, stacked along a new first axis."""

    def get_aggregator(self) -> Aggregator:
        row = pt.shape_padleft(self.variable)
        return self._fold(lambda *parts: pt.concatenate(parts), row, start=row[:0])


class MonitoredQuantity(ABC):
    """The base of values that a monitor computes in Python, such as an F1 score.

    Args:
        requires: The variables whose values on each batch `aggregate` is given, in this order.
        name: The name of its record in the log. A monitor needs one.
    """

    def __init__(self, requires: Sequence[Variable] | None = None, name: str | None = None) -> None:
        self.requires = list(requires or ())
        self.name = name

    def unwatched_attributes(self) -> list[str]:
        """Return the attributes that a checkpoint leaves out."""
        return ["_held_by"]

    @abstractmethod
    def initialize(self) -> None:
        """Forget all batches."""

    @abstractmethod
    def aggregate(self, *args: Any) -> None:
        """Take in the values of the required variables on one batch."""

    @abstractmethod
    def get_aggregated_value(self) -> Any:
        """Return the result."""


def mean(numerator: Variable, denominator: TensorLike = 1.0) -> Variable:
    """Return the quotient, aggregated as the sum of numerators over the sum of denominators.

    ``mean(costs.sum(), costs.shape[0])`` is the mean over examples, however the batches divide.

    Args:
        numerator: A batch's total. The result has its name.
        denominator: How many things that total is of. With 1, each batch counts the same.
    """
    dtype = float_dtype(numerator)
    quotient = as_dtype(numerator, dtype) / as_dtype(denominator, dtype)
    quotient.name = numerator.name
    AGGREGATION.set(quotient, Mean(numerator, denominator))
    return keep_path(numerator, quotient)


def perplexity(log_likelihood: Variable, n_examples: TensorLike) -> Variable:
    """Return ``exp(-log_likelihood / n_examples)``, aggregated from the sums of both.

    Args:
        log_likelihood: The sum of the natural logarithms of the probabilities in a batch: minus the
            cost.
        n_examples: How many predictions that sum is of, such as the batch's number of words.
    """
    variable = pt.exp(-mean(log_likelihood, n_examples))
    variable.name = "perplexity"
    AGGREGATION.set(variable, Perplexity(log_likelihood, n_examples))
    return variable


def take_last(variable: Variable) -> Variable:
    """Return a copy of ``variable`` that is aggregated as its last value.

    Args:
        variable: What to monitor, such as a learning rate. The copy has its name.
    """
    return _aggregated(variable, TakeLast)


def minimum(variable: Variable) -> Variable:
    """Return a copy of ``variable`` that is aggregated as its least value.

    Args:
        variable: What to monitor. Each entry is compared across the batches, and is not reduced
            within one.
    """
    return _aggregated(variable, Minimum)


def maximum(variable: Variable) -> Variable:
    """Return a copy of ``variable`` that is aggregated as its greatest value.

    Args:
        variable: What to monitor. Each entry is compared across the batches, and is not reduced
            within one.
    """
    return _aggregated(variable, Maximum)


def concatenate(variable: Variable) -> Variable:
    """Return a copy of ``variable`` that is aggregated as the stack of all its values.

    Args:
        variable: What to monitor. It needs one shape on all batches, which make a new first axis.
    """
    return _aggregated(variable, Concatenate)


def _aggregated(variable: Variable, scheme: type[AggregationScheme]) -> Variable:
    copy = renamed(variable, variable.name)
    AGGREGATION.set(copy, scheme(copy))
    return copy


def _added(total: Variable, term: Variable) -> Variable:
    # An accumulator takes its shape from the first batch; until then it has no entries.
    old = _either(total.size > 0, total, term.zeros_like()) if term.ndim else total
    return old + term


def _either(condition: Variable, accumulator: Variable, otherwise: Variable) -> Variable:
    if not accumulator.ndim:
        return pt.switch(condition, accumulator, otherwise)
    return pytensor.ifelse(condition, accumulator, otherwise)

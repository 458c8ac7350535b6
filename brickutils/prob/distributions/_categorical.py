"""The categorical distribution, and its relaxation: the Concrete, or Gumbel-softmax."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob._bounds import strictly_inside
from brickutils.prob.distributions._arguments import (
    as_variable,
    check_constant,
    common_dtype,
    log_from_logits,
    one_of,
)
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions._numerics import (
    as_nonnegative,
    barrier,
    like,
    log,
    log_normalized,
    open_uniform,
    replaced,
    weighted,
)
from brickutils.prob.distributions.shapes import (
    broadcast_shapes,
    covers,
    is_one,
    shape_of,
    with_known_sizes,
)

# Up to here, comparing a value with each class costs no more than indexing, and it fuses.
_FEW_CLASSES = 16
# Stands for minus infinity where a gradient would multiply that by 0.
_LEAST_LOGIT = -1e10


class Categorical(Distribution):
    """The choice of one class, as an int64 index from 0.

    Args:
        probs: A weight for each class, along the last axis. They need not sum to 1.
        logits: The logarithms of such weights. Give either these or ``probs``.
        validate_args: See `Distribution`.

    Attributes:
        probs: The probabilities, which sum to 1.
        logits: Their logarithms.
    """

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    probs: Variable
    logits: Variable

    def __init__(
        self,
        probs: TensorLike | None = None,
        logits: TensorLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_parameters(**one_of(probs, logits))
        if not shape or shape[-1] == 0:
            name = "logits" if probs is None else "probs"
            raise ValueError(f"{name} needs a last axis with an entry for each class.")
        unnormalized = None
        if probs is not None:
            unnormalized = log_from_logits(self.probs)
            if unnormalized is None:
                self.probs = _as_weights(self.probs, validate_args)
            self.probs = self.probs / self.probs.sum(axis=-1, keepdims=True)
        super().__init__(shape[:-1], validate_args=validate_args)
        if probs is None:
            self.logits = log_normalized(self.logits)
            self.probs = pt.exp(self.logits)
        else:
            self.logits = log(self.probs) if unnormalized is None else log_normalized(unnormalized)
        self._num_events = shape[-1]
        self.support = constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Variable:
        """NaN, as classes are no quantities."""
        return like(np.nan, self.probs)

    @property
    def mode(self) -> Variable:
        """The most likely class; of several, the first."""
        return pt.argmax(self.logits, axis=-1)

    @property
    def variance(self) -> Variable:
        """NaN, as classes are no quantities."""
        return like(np.nan, self.probs)

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        # In float32, a long running sum would swallow the rare classes.
        totals = pt.cumsum(as_dtype(disconnected_grad(self.probs), "float64"), axis=-1)
        points = open_uniform(rng, self._extended_shape(sample_shape), "float64") * totals[..., -1]
        count = self._num_events
        drawn_once = not sample_shape and covers(totals, (*self.batch_shape, count))
        if drawn_once or self._has_few_classes:
            return disconnected_grad((totals < points[..., None]).sum(axis=-1, dtype="int64"))
        # Bisect, to hold no array with an entry for each pair of a draw and a class.
        found = pt.zeros_like(points, "int64")
        for bit in reversed(range((count - 1).bit_length() if isinstance(count, int) else 31)):
            trial = pt.minimum(found + 2**bit, count - 1)
            found = pt.switch(_picked(totals, pt.maximum(trial - 1, 0)) < points, trial, found)
        return disconnected_grad(found)

    def log_prob(self, value: Any) -> Variable:
        inside = self.support.check(value)
        index = as_dtype(pt.switch(inside, disconnected_grad(value), like(0, value)), "int64")
        if self._has_few_classes:
            others = pt.neq(index[..., None], np.arange(self._num_events))
            mass = replaced(self.logits, others, 0).sum(axis=-1)
        else:
            mass = _picked(self.logits, index)
        return mass + barrier(inside, value, mass.dtype)

    def entropy(self) -> Variable:
        return -weighted(self.probs, self.logits).sum(axis=-1)

    def enumerate_support(self, expand: bool = True) -> Variable:
        count = self._num_events
        return self._enumerated(with_known_sizes(pt.arange(count, dtype="int64"), (count,)), expand)

    @property
    def _has_few_classes(self) -> bool:
        return isinstance(self._num_events, int) and self._num_events <= _FEW_CLASSES

    def _as_value(self, value: TensorLike) -> Variable:
        return self._fitted(as_variable(value, "value"))


def _as_weights(probs: Variable, validate_args: bool | None) -> Variable:
    """Normalizing would turn weights that are all negative, such as logits, into probabilities."""
    if validate_args is not False:
        message = "Categorical: probs must be in simplex, but for their sum. Pass logits as logits="
        check_constant(probs, constraints.nonnegative, message)
    return as_nonnegative(probs)


def _picked(table: Variable, index: Variable) -> Variable:
    """Return the entries ``index`` of the last axis of ``table``; the others broadcast."""
    batch = shape_of(table)[:-1]
    kept = [axis for axis, size in enumerate(batch) if not is_one(size)]
    rows = [pt.shape_padright(pt.arange(batch[axis]), len(batch) - 1 - axis) for axis in kept]
    shape = broadcast_shapes(batch, shape_of(index))
    picked = table.dimshuffle(*kept, len(batch))[(*rows, index)]
    return with_known_sizes(pt.shape_padleft(picked, len(shape) - picked.ndim), shape)


class RelaxedOneHotCategorical(Distribution):
    """A point inside the simplex, which nears a one-hot draw as ``temperature`` nears 0.

    Args:
        temperature: Above 0. The higher it is, the more evenly a draw is spread over the classes.
        probs: A weight for each class, along the last axis. They need not sum to 1.
        logits: The logarithms of such weights. Give either these or ``probs``.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"temperature": constraints.positive, **Categorical.arg_constraints}
    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: TensorLike,
        probs: TensorLike | None = None,
        logits: TensorLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._dtype = dtype = common_dtype(temperature, probs, logits)
        given = {name: as_variable(x, name, dtype) for name, x in one_of(probs, logits).items()}
        classes = Categorical(**given, validate_args=validate_args)
        self.temperature = as_variable(temperature, "temperature", dtype)
        shape = broadcast_shapes(classes.batch_shape, shape_of(self.temperature))
        super().__init__(shape, (classes._num_events,), validate_args)
        self.probs, self.logits = classes.probs, classes.logits

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        uniform = open_uniform(rng, self._extended_shape(sample_shape), self.logits.dtype)
        logits = replaced(self.logits, self.logits < like(_LEAST_LOGIT, uniform), _LEAST_LOGIT)
        scores = (logits - pt.log(-pt.log(uniform))) / self.temperature[..., None]
        return strictly_inside(constraints.simplex.constrain(scores), 0, 1)

    def log_prob(self, value: Any) -> Variable:
        count = as_dtype(self.event_shape[0], value.dtype)
        inside = self.support.check(value) & (value > 0).all(axis=-1)
        logarithm = pt.log(pt.switch(inside[..., None], value, like(1, value)))
        scores = log_normalized(self.logits - self.temperature[..., None] * logarithm)
        constant = pt.gammaln(count) + (count - 1) * pt.log(self.temperature)
        density = constant + (scores - logarithm).sum(axis=-1)
        return density + barrier(inside, abs(value).sum(axis=-1))

"""Monitoring and the estimates of batch normalization, with the meanings that Blocks gave them."""

import logging

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils import extensions
from brickutils.compat._patching import StandsForNative
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._variables import shared_floatx, shared_like
from brickutils.graph import ComputationGraph
from brickutils.graph import _bn as bn
from brickutils.graph._bn import WAS_BY_POPULATION
from brickutils.training._monitoring import evaluators
from brickutils.training.aggregation import AggregationScheme, Aggregator, Mean

logger = logging.getLogger(__name__)

__all__ = [
    "AggregationBuffer",
    "DataStreamMonitoring",
    "DatasetEvaluator",
    "TrainingDataMonitoring",
    "get_batch_normalization_updates",
]


class _MeanOrLast(AggregationScheme):
    """Scripts monitor decoded labels, which have no mean if their lengths differ."""

    def get_aggregator(self) -> Aggregator:
        value = as_dtype(self.variable, "float64")
        total = shared_like(value, "total")
        count, ragged = (shared_floatx(0, name, dtype="int64") for name in ("count", "ragged"))
        differs = (ragged > 0) | ((count > 0) & pt.neq(value.shape, total.shape).any())
        added = pytensor.ifelse(differs | pt.eq(count, 0), value, total + value)
        updates = [(total, added), (count, count + 1), (ragged, ragged + differs)]
        readout = total / pt.switch(ragged, 1, count)
        resets = [(x, x.zeros_like()) for x in (count, ragged)]
        return Aggregator(self, resets, updates, as_dtype(readout, float_dtype(self.variable)))


class AggregationBuffer(evaluators.AggregationBuffer, metaclass=StandsForNative):
    def _default_scheme(self, variable: Variable) -> AggregationScheme:
        """Each batch counts the same, however large it is."""
        are_labels = variable.ndim and variable.dtype.startswith(("int", "uint"))
        return _MeanOrLast(variable) if are_labels else Mean(variable, 1.0)


class DatasetEvaluator(evaluators.DatasetEvaluator, metaclass=StandsForNative):
    _buffer_class = AggregationBuffer


class DataStreamMonitoring(extensions.DataStreamMonitoring, metaclass=StandsForNative):
    _evaluator_class = DatasetEvaluator

    def _check_records_are_own(self) -> None:
        pass


class TrainingDataMonitoring(extensions.TrainingDataMonitoring, metaclass=StandsForNative):
    _buffer_class = AggregationBuffer

    def _check_records_are_own(self) -> None:
        pass

    def _hold_quantities(self) -> None:
        pass

    def _lacks_trigger(self) -> None:
        logger.warning("%s has no trigger, and records nothing. Try after_epoch=True.", self.name)


def get_batch_normalization_updates(
    training_graph: ComputationGraph, allow_duplicates: bool = False
) -> list[tuple[Variable, Variable]]:
    """As the native one, but each estimate sees the earlier layers in inference mode."""
    updates = bn.get_batch_normalization_updates(training_graph, allow_duplicates)
    graph = ComputationGraph(estimate for _, estimate in updates)
    switched = [x for x in graph.all_variables if WAS_BY_POPULATION.of(x)]
    estimates = graph.replace({x: bn.in_mode(x, training=False) for x in switched}).outputs
    return [(population, x) for (population, _), x in zip(updates, estimates, strict=True)]

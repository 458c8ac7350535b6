"""The one switch between training and inference."""

from collections.abc import Iterable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.graph._bn import BY_POPULATION, WAS_BY_POPULATION, in_mode, normalizer_of
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._noise import changed_as_given, noise_switched_off, noise_switched_on
from brickutils.graph._paths import lies_at


def for_training(
    graph: ComputationGraph | Variable | Iterable[Variable], freeze: str | Iterable[str] = ()
) -> Any:
    """Return ``graph`` with its dropout and noise on, normalizing by the statistics of the batch.

    That holds inside loops too. A variable gives a variable, a list a list, and a graph a graph.

    Args:
        freeze: Patterns of the bricks whose batch normalization is to use its population.
    """
    patterns = [freeze] if isinstance(freeze, str) else list(freeze)
    return changed_as_given(graph, lambda x: _normalizing(noise_switched_on(x), patterns))


def for_inference(graph: ComputationGraph | Variable | Iterable[Variable]) -> Any:
    """Return ``graph`` without dropout and noise, normalizing by the statistics of the population.

    Other draws, such as a sampler's, stay. `for_training` turns the result back.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> from brickutils.bricks import Dropout
    >>> x = pt.vector("x")
    >>> function([x], for_inference(Dropout(0.5).apply(x)))([1.0, 2.0])
    array([1., 2.])
    """
    return changed_as_given(graph, lambda x: _normalizing(noise_switched_off(x), None))


def _normalizing(graph: ComputationGraph, frozen: list[str] | None) -> ComputationGraph:
    """Use the populations at the ``frozen`` patterns, or with ``None`` everywhere."""
    switched = {}
    for x in filter(BY_POPULATION.is_on, graph.all_variables):
        statistic = normalizer_of(x).population_statistics[0]
        is_frozen = frozen is None or any(lies_at(statistic, pattern) for pattern in frozen)
        if BY_POPULATION.of(x) != is_frozen:
            switched[x] = in_mode(x, training=not is_frozen)
            WAS_BY_POPULATION.set(switched[x], not is_frozen)
    return graph.replace(switched) if switched else graph

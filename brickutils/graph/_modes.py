"""The one switch between training and inference."""

from collections.abc import Iterable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.graph._annotations import bricks_of
from brickutils.graph._bn import (
    BY_POPULATION,
    WAS_BY_POPULATION,
    Normalizer,
    in_mode,
    normalizer_of,
)
from brickutils.graph._choice import Choice, Chosen
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._noise import changed_as_given, noise_switched_off, noise_switched_on
from brickutils.graph._paths import path_of


def for_training(
    graph: ComputationGraph | Variable | Iterable[Variable], freeze: Chosen = ()
) -> Any:
    """Return ``graph`` with its dropout and noise on, normalizing by the statistics of the batch.

    That holds inside loops too.

    Args:
        graph: A variable, a list of them or a `ComputationGraph`. It stays as it is, and the result
            is of the same kind.
        freeze: Bricks, or patterns of their paths, whose batch normalization keeps to its stored
            statistics.
    """
    return changed_as_given(graph, lambda x: _normalizing(noise_switched_on(x), Choice(freeze)))


def for_inference(graph: ComputationGraph | Variable | Iterable[Variable]) -> Any:
    """Return ``graph`` without dropout and noise, normalizing by the statistics of the population.

    Other draws, such as a sampler's, stay. `for_training` turns the result back.

    Args:
        graph: A variable, a list of them or a `ComputationGraph`. It stays as it is, and the result
            is of the same kind.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> from brickutils.bricks import Dropout
    >>> x = pt.vector("x")
    >>> function([x], for_inference(Dropout(0.5).apply(x)))([1.0, 2.0])
    array([1., 2.])
    """
    return changed_as_given(graph, lambda x: _normalizing(noise_switched_off(x), None))


def _normalizing(graph: ComputationGraph, frozen: Choice | None) -> ComputationGraph:
    """Use the populations that are ``frozen``, or with ``None`` all."""

    def by_population(brick: Normalizer) -> bool:
        return frozen is None or brick.population_statistics[0] in frozen

    for brick in dedup(x for shared in graph.shared_variables for x in bricks_of(shared)):
        if isinstance(brick, Normalizer) and by_population(brick) in brick.fixed_modes:
            raise ValueError(
                f"{path_of(brick)} is applied inside pytensor.scan, where its mode cannot be "
                "switched. Use brickutils.scan, which takes the same arguments."
            )
    switched = {}
    for x in filter(BY_POPULATION.is_on, graph.all_variables):
        is_frozen = by_population(normalizer_of(x))
        if BY_POPULATION.of(x) != is_frozen:
            switched[x] = in_mode(x, training=not is_frozen)
            WAS_BY_POPULATION.set(switched[x], not is_frozen)
    return graph.replace(switched) if switched else graph

"""Switching batch normalization to the statistics of the batch, and reading those off a graph."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.graph.annotations import get_application_call, get_brick
from brickutils.graph.computation import ComputationGraph
from brickutils.graph.paths import all_bricks, path_of
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, BATCH_NORM_OFFSET, has_roles


@contextmanager
def batch_normalization(*bricks: Any) -> Iterator[None]:
    """Inside the block, batch normalization in or below ``bricks`` is applied in training mode."""
    with ExitStack() as stack:
        for brick in all_bricks(bricks):
            if hasattr(brick, "population_statistics"):
                stack.enter_context(brick)
        yield


def apply_batch_normalization(computation_graph: ComputationGraph) -> ComputationGraph:
    """Return a graph in which all batch normalization uses the statistics of the batch.

    Earlier surgery, such as dropout, is kept, and the given graph stays as it is.
    """
    switched = {x: _redone(x, training=True) for x in inference_mode_variables(computation_graph)}
    for variable in switched.values():
        variable.tag.was_by_population = True
    return computation_graph.replace(switched)


def _redone(standardized: Variable, training: bool) -> Variable:
    # Read from the graph, since surgery may have changed what the brick was applied to.
    source = standardized
    while not hasattr(source.tag, "is_batch_norm_source"):
        source = source.owner.inputs[0]
    call = get_application_call(standardized)
    return call.brick.standardize(source, call, training)


def inference_mode_variables(graph: ComputationGraph) -> list[Variable]:
    """Return what has been standardized with the statistics of the population."""
    return [x for x in _checked(graph).all_variables if getattr(x.tag, "by_population", False)]


def get_batch_normalization_updates(
    training_graph: ComputationGraph, allow_duplicates: bool = False
) -> list[tuple[Variable, Variable]]:
    """Pair each population statistic with the batch's estimate of it, a brick's mean first.

    A brick that is applied several times has several estimates, which is an error unless
    ``allow_duplicates``. Applications in inference mode give none.

    As in Blocks, the estimates do not see what `apply_batch_normalization` did to earlier layers:
    those stay in inference mode, at the price of a second pass over the batch.
    """
    updates = batch_estimates(training_graph, allow_duplicates)
    graph = ComputationGraph(estimate for _, estimate in updates)
    switched = [x for x in graph.all_variables if hasattr(x.tag, "was_by_population")]
    estimates = graph.replace({x: _redone(x, training=False) for x in switched}).outputs
    return [(population, x) for (population, _), x in zip(updates, estimates, strict=True)]


def batch_estimates(
    training_graph: ComputationGraph, allow_duplicates: bool = False
) -> list[tuple[Variable, Variable]]:
    """Like `get_batch_normalization_updates`, with the very statistics that the graph uses."""
    if looped := _estimates_by_brick(_checked(training_graph).scan_variables):
        raise ValueError(
            f"The batch statistics of {', '.join(map(path_of, looped))} differ at each step of a "
            "loop, and cannot leave it. Normalize the whole sequence before the loop, or use "
            "LayerNormalization in the step."
        )
    updates: list[tuple[Variable, Variable]] = []
    for brick, (means, stdevs) in _estimates_by_brick(training_graph.variables).items():
        if len(means) > 1 and not allow_duplicates:
            raise ValueError(
                f"{path_of(brick)} is applied {len(means)} times in training mode, so it has "
                "several estimates. Pass allow_duplicates=True to get them all, or let the "
                "extension BatchNormalizationUpdates average them."
            )
        for i, mean in enumerate(means):
            updates += zip(brick.population_statistics, [mean, *stdevs[i : i + 1]], strict=False)
    return updates


def _estimates_by_brick(
    variables: Iterable[Variable],
) -> dict[Any, tuple[list[Variable], list[Variable]]]:
    found: dict[Any, tuple[list[Variable], list[Variable]]] = {}
    for variable in variables:
        if has_roles(variable, [BATCH_NORM_MINIBATCH_ESTIMATE]):
            means, stdevs = found.setdefault(get_brick(variable), ([], []))
            (means if has_roles(variable, [BATCH_NORM_OFFSET]) else stdevs).append(variable)
    return found


def _checked(graph: Any) -> ComputationGraph:
    if not isinstance(graph, ComputationGraph):
        raise TypeError(f"Expected a graph, such as ComputationGraph(cost); got {graph!r}.")
    return graph

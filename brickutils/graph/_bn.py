"""Switching batch normalization to the statistics of the batch, and reading those off a graph."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import variables_of
from brickutils.graph._annotations import BrickAnnotation, bricks_of, get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import all_bricks, path_of
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, BATCH_NORM_OFFSET, has_roles

IS_SOURCE = Field("is_batch_norm_source", False, surgery=KEPT, cloning=KEPT)
# On what has been standardized: whether with the population's statistics, now or before surgery.
BY_POPULATION = Field("by_population", False, surgery=KEPT, cloning=KEPT)
WAS_BY_POPULATION = Field("was_by_population", False, surgery=KEPT, cloning=KEPT)


class Normalizer(BrickAnnotation, AbstractContextManager[object]):
    """What a graph knows of a brick of batch normalization. As a context, it is in training."""

    # For its applications inside PyTensor's own loops, whether they are in training mode.
    fixed_modes: frozenset[bool] = frozenset()

    @property
    @abstractmethod
    def population_statistics(self) -> Sequence[Variable]:
        """The shared mean and deviation, as far as the brick has them."""

    @abstractmethod
    def standardize(self, source: Variable, call: Any, training: bool) -> Variable:
        """Return ``source`` standardized by the batch, or else by the population."""


@contextmanager
def batch_normalization(*bricks: BrickAnnotation) -> Iterator[None]:
    """Within a ``with`` block, apply batch normalization with the statistics of the batch.

    Args:
        *bricks: The bricks to switch, each with all below it. What they compute outside the block
            uses the stored statistics.
    """
    with ExitStack() as stack:
        for brick in all_bricks(bricks):
            if isinstance(brick, Normalizer):
                stack.enter_context(brick)
        yield


def apply_batch_normalization(computation_graph: ComputationGraph) -> ComputationGraph:
    """Return a graph in which all batch normalization uses the statistics of the batch.

    Args:
        computation_graph: The graph to start from, which stays as it is. Earlier changes to it,
            such as dropout, are kept.
    """
    switched = {x: in_mode(x, training=True) for x in inference_mode_variables(computation_graph)}
    for variable in switched.values():
        WAS_BY_POPULATION.set(variable, True)
    return computation_graph.replace(switched)


def in_mode(standardized: Variable, training: bool) -> Variable:
    call = get_application_call(standardized)
    return normalizer_of(standardized).standardize(_source_of(standardized), call, training)


def inference_mode_variables(graph: ComputationGraph) -> list[Variable]:
    """Return what has been standardized with the statistics of the population."""
    return list(filter(BY_POPULATION.of, _checked(graph).all_variables))


def get_batch_normalization_updates(
    training_graph: ComputationGraph, allow_duplicates: bool = False
) -> list[tuple[Variable, Variable]]:
    """Pair each population statistic with the batch's estimate of it, a brick's mean first.

    A main loop needs none of this: it keeps those statistics up to date by itself.

    Args:
        training_graph: A `ComputationGraph` in training mode. Applications in inference mode give
            no pairs.
        allow_duplicates: Return a pair for each application of a brick that is applied several
            times. If false, such a brick is an error.
    """
    estimates = batch_estimates(_checked(training_graph).outputs)
    counts = Counter(estimate.brick for estimate in estimates)
    if not allow_duplicates and (twice := [brick for brick, n in counts.items() if n > 1]):
        raise ValueError(
            f"{path_of(twice[0])} is applied {counts[twice[0]]} times in training mode, so it has "
            "several estimates. Pass allow_duplicates=True to get them all, or let the main loop "
            "average them."
        )
    ordered = [estimate for brick in counts for estimate in estimates if estimate.brick is brick]
    paired = (zip(x.brick.population_statistics, x.statistics, strict=True) for x in ordered)
    return [pair for pairs in paired for pair in pairs]


class Estimate(NamedTuple):
    """The mean and the deviation that one application finds, and over how many entries."""

    brick: Normalizer
    statistics: list[Variable]
    size: Variable


def batch_estimates(
    outputs: Iterable[Variable], known: Collection[Variable] = ()
) -> list[Estimate]:
    """Return those of each application in training mode; in a loop, averaged over the steps."""
    variables = [x for x in variables_of(outputs, known) if x not in known]
    found = _estimates_among(variables)
    for loop in dedup(filter(None, map(loop_of, variables))):
        if inside := batch_estimates(loop.step, {*variables, *known}):
            asked = [x for estimate in inside for x in (*estimate.statistics, estimate.size)]
            outputs_info = [*loop.outputs_info, *[None] * len(asked)]
            wider = replace(loop, outputs=[*loop.outputs, *asked], outputs_info=outputs_info)
            stacks = iter(wider.build().results[len(loop.outputs) :])
            found += [
                Estimate(x.brick, [next(stacks).mean(0) for _ in x.statistics], next(stacks)[0])
                for x in inside
            ]
    return found


def _estimates_among(variables: Iterable[Variable]) -> list[Estimate]:
    by_call: dict[Variable, list[Variable]] = {}
    for variable in variables:
        if has_roles(variable, [BATCH_NORM_MINIBATCH_ESTIMATE]):
            by_call.setdefault(_source_of(variable), []).append(variable)
    for statistics in by_call.values():
        statistics.sort(key=lambda x: not has_roles(x, [BATCH_NORM_OFFSET]))
    return [
        Estimate(normalizer_of(found[0]), found, source.size // found[0].size)
        for source, found in by_call.items()
    ]


def normalizer_of(variable: Variable) -> Normalizer:
    return next(brick for brick in bricks_of(variable) if isinstance(brick, Normalizer))


def _source_of(variable: Variable) -> Variable:
    """Return what was standardized. It is read from the graph, as surgery may have changed it."""
    while not IS_SOURCE.of(variable):
        variable = variable.owner.inputs[0]
    return variable


def _checked(graph: object) -> ComputationGraph:
    if not isinstance(graph, ComputationGraph):
        raise TypeError(f"Expected a graph, such as ComputationGraph(cost); got {graph!r}.")
    return graph

"""Keeping the population statistics of batch normalization up to date."""

from collections.abc import Collection
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.algorithms._buffers import FOR_PARAMETER
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._record import KEPT, Field
from brickutils.engine._types import UpdatePairs
from brickutils.engine._variables import shared_floatx
from brickutils.graph._annotations import get_brick
from brickutils.graph._bn import Estimate, Normalizer, batch_estimates, inference_mode_variables
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import path_of
from brickutils.training._loop.algorithm import Algorithm, Updating, cost_of, frozen_by, updates_of

IS_MOVING_AVERAGE = Field("is_moving_average", False, surgery=KEPT, cloning=KEPT)

DEFAULT_DECAY = 0.9
WAY_OUT = (
    "Train on apply_batch_normalization(ComputationGraph(cost)).outputs[0], or build the cost "
    "inside `with batch_normalization(brick):`."
)


def training_graph(algorithm: Algorithm) -> ComputationGraph:
    """Return the graph of the cost of ``algorithm``, or else of its own updates."""
    if (cost := cost_of(algorithm)) is not None:
        return ComputationGraph(cost)
    updates = _without_averages(algorithm)
    return ComputationGraph(new for _, new in updates if isinstance(new, Variable))


def keep_up_to_date(algorithm: Updating, decay: float, others: Collection[Variable] = ()) -> bool:
    """Have ``algorithm`` move the populations that neither it nor ``others`` already update.

    Return whether it trains on the statistics of a batch at all.
    """
    by_brick: dict[Normalizer, list[Estimate]] = {}
    for estimate in batch_estimates(training_graph(algorithm).outputs):
        by_brick.setdefault(estimate.brick, []).append(estimate)
    # An algorithm that served an earlier loop still has that loop's averages.
    own = _without_averages(algorithm)
    updated = {*others, *frozen_by(algorithm), *(target for target, _ in own)}
    averages = [
        update
        for brick, estimates in by_brick.items()
        if decay < 1 and updated.isdisjoint(brick.population_statistics)
        for update in _averages(brick, estimates, decay)
    ]
    if averages or len(own) < len(updates_of(algorithm)):
        algorithm.updates = [*own, *averages]
    return bool(by_brick)


def frozen_bricks(algorithm: Algorithm) -> list[Any]:
    """Return the bricks that ``algorithm`` applies in inference mode."""
    return dedup(map(get_brick, inference_mode_variables(training_graph(algorithm))))


def check_populations_are_known(algorithm: Algorithm, others: Collection[Variable]) -> None:
    """Refuse to train on statistics that never saw data, and that nothing will update."""
    updated = {*others, *(target for target, _ in updates_of(algorithm))}
    frozen = frozen_by(algorithm)
    # One that is frozen on purpose does the same in training as afterwards, whatever it holds.
    if unknown := _unknown(frozen_bricks(algorithm), updated | frozen):
        raise ValueError(
            f"The cost applies the batch normalization {', '.join(unknown)} in inference mode, "
            f"with statistics that have never seen data, so it would normalize nothing. {WAY_OUT} "
            "To keep it frozen, load its statistics first."
        )
    estimates = batch_estimates(training_graph(algorithm).outputs) if frozen else []
    held = dedup(x.brick for x in estimates if not frozen.isdisjoint(x.brick.population_statistics))
    if unknown := _unknown(held, updated):
        raise ValueError(
            f"The batch normalization {', '.join(unknown)} is frozen with statistics that have "
            "never seen data, but the cost uses those of the batch, so the trained model would be "
            "wrong in inference. Load its statistics first, or train on "
            "for_training(cost, freeze=...) with the same patterns."
        )


def _unknown(bricks: list[Normalizer], excused: set[Variable]) -> list[str]:
    return [
        path_of(brick)
        for brick in bricks
        if excused.isdisjoint(brick.population_statistics)
        and all((x.get_value() == i).all() for i, x in enumerate(brick.population_statistics))
    ]


def _averages(brick: Normalizer, estimates: list[Estimate], decay: float) -> UpdatePairs:
    populations = brick.population_statistics
    dtype = populations[0].dtype
    found = [
        as_dtype(sum(each[1:], each[0]), dtype) / as_dtype(len(each), dtype)
        for each in zip(*(estimate.statistics for estimate in estimates), strict=True)
    ]
    largest = shared_floatx(0, "largest_batch", dtype="int64")
    FOR_PARAMETER.set(largest, populations[0])
    size = as_dtype(estimates[0].size, "int64")
    full = pt.maximum(largest, size)
    is_finite = abs(sum(x.sum() for x in found)) < float("inf")
    updates = [(largest, pt.switch(is_finite, full, largest))]
    # A batch counts by its size. Of a deviation, the first entry tells nothing.
    for lost, (population, estimate) in enumerate(zip(populations, found, strict=True)):
        weight = as_dtype(size - lost, dtype) / as_dtype(pt.maximum(full - lost, 1), dtype)
        share = as_dtype(1 - decay, dtype) * weight
        moved = (as_dtype(decay, dtype) + (as_dtype(1 - decay, dtype) - share)) * population
        updates.append((population, pt.switch(is_finite, moved + share * estimate, population)))
    for _, new in updates:
        IS_MOVING_AVERAGE.set(new, True)
    return updates


def _without_averages(algorithm: Algorithm) -> UpdatePairs:
    updates = updates_of(algorithm)
    return [(x, y) for x, y in updates if not (isinstance(y, Variable) and IS_MOVING_AVERAGE.of(y))]

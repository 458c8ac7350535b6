"""Keeping the population statistics of batch normalization up to date."""

from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine.dtypes import as_dtype
from brickutils.graph.annotations import get_brick
from brickutils.graph.bn import batch_estimates, inference_mode_variables
from brickutils.graph.computation import ComputationGraph
from brickutils.graph.paths import path_of
from brickutils.training.extension import TrainingExtension
from brickutils.util.collections import dedup


class BatchNormalizationUpdates(TrainingExtension):
    """With each batch, ``population = decay · population + (1 - decay) · estimate``.

    The updates join the algorithm's own, so they take no further pass over the data. The
    estimates of a brick that is applied several times are averaged. A brick that the cost applies
    only in inference mode keeps its statistics.
    """

    def __init__(self, decay: float = 0.9, **kwargs: Any) -> None:
        if not 0 <= decay < 1:
            raise ValueError(f"decay must be at least 0 and below 1; got {decay}.")
        super().__init__(**kwargs)
        self.decay = float(decay)

    def before_training(self) -> None:
        algorithm = self.main_loop.algorithm
        if not hasattr(algorithm, "add_updates"):
            raise ValueError(
                f"{self.name} needs an algorithm with updates, such as GradientDescent; "
                f"got {type(algorithm).__name__}."
            )
        # An algorithm that served an earlier loop still has that loop's averages.
        updates = [(x, new) for x, new in algorithm.updates if not _is_moving_average(new)]
        cost = getattr(algorithm, "cost", None)
        graph = ComputationGraph(
            [new for _, new in updates if isinstance(new, Variable)] if cost is None else cost
        )
        estimates: dict[Variable, list[Variable]] = {}
        for population, estimate in batch_estimates(graph, allow_duplicates=True):
            estimates.setdefault(population, []).append(estimate)
        if not estimates:
            raise ValueError(f"{self.name} has nothing to update: {_why_not(graph)}")
        algorithm.updates = [*updates, *((x, self._moved(x, xs)) for x, xs in estimates.items())]

    def _moved(self, population: Variable, estimates: list[Variable]) -> Variable:
        dtype = population.dtype
        total = as_dtype(sum(estimates[1:], estimates[0]), dtype)
        share = as_dtype((1 - self.decay) / len(estimates), dtype)
        moved = as_dtype(self.decay, dtype) * population + share * total
        moved.tag.is_moving_average = True
        return moved


def _is_moving_average(value: Any) -> bool:
    return isinstance(value, Variable) and hasattr(value.tag, "is_moving_average")


def _why_not(graph: ComputationGraph) -> str:
    if bricks := dedup(map(get_brick, inference_mode_variables(graph))):
        return (
            f"the cost applies {', '.join(map(path_of, bricks))} in inference mode. Train on "
            "apply_batch_normalization(ComputationGraph(cost)).outputs[0], or build the cost "
            "inside `with batch_normalization(brick):`."
        )
    return "the cost has no batch normalization. Leave the extension out."

"""Choosing how fast the population statistics of batch normalization follow the batches."""

from typing import Any

from brickutils.graph._paths import path_of
from brickutils.training._loop import populations
from brickutils.training._loop.algorithm import Algorithm, updating
from brickutils.training._loop.extension import TrainingExtension


class BatchNormalizationUpdates(TrainingExtension):
    """With each batch, ``population = decay · population + (1 - decay) · estimate``.

    A main loop does that by itself, with the default ``decay``. At 1 the populations stay as they
    are. A smaller batch counts for less, and one whose statistics are not finite for nothing.
    """

    def __init__(self, decay: float = populations.DEFAULT_DECAY, **kwargs: Any) -> None:
        if not 0 <= decay <= 1:
            raise ValueError(f"decay must be at least 0 and at most 1; got {decay}.")
        super().__init__(**kwargs)
        self.decay = float(decay)

    def before_training(self) -> None:
        algorithm = updating(self.main_loop.algorithm, self.name)
        self.main_loop.population_decay = self.decay
        if not populations.keep_up_to_date(algorithm, self.decay):
            raise ValueError(f"{self.name} has nothing to update: {_why_not(algorithm)}")


def _why_not(algorithm: Algorithm) -> str:
    if paths := ", ".join(map(path_of, populations.frozen_bricks(algorithm))):
        return f"the cost applies {paths} in inference mode. {populations.WAY_OUT}"
    return "the cost has no batch normalization. Leave the extension out."

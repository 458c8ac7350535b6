"""Moving averages: of the parameters, and of the statistics of batch normalization."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.state import State
from brickutils.graph._paths import path_of
from brickutils.training._loop import populations
from brickutils.training._loop.algorithm import Algorithm, descending, updating
from brickutils.training._loop.extension import TrainingExtension
from brickutils.training._loop.steps import PerStep
from brickutils.training._loop.triggers import CompositeExtension
from brickutils.training._values import TRAINED_VALUE, keyed


class ParameterAveraging(PerStep):
    """Keeps a moving average of the parameters, which `swapped_in` and `around` put to use.

        average = decay · average + (1 - decay) · parameter

    The averages start as the parameters that training starts with.

    Args:
        parameters: The shared variables to average. ``None`` means those that the algorithm trains.
        decay: The share of the average that is kept at each update, at least 0 and below 1.
        **kwargs: The triggers of `SimpleExtension`, which replace the default: after each step.

    Attributes:
        averages: The arrays, by the parameters' keys.
    """

    _fallback_trigger = "after_batch"

    def __init__(
        self,
        parameters: Iterable[SharedVariable] | None = None,
        decay: float = 0.999,
        **kwargs: Any,
    ) -> None:
        if not 0 <= decay < 1:
            raise ValueError(f"decay must be at least 0 and below 1; got {decay}.")
        super().__init__(**kwargs)
        self.decay = float(decay)
        self.averages: dict[str, np.ndarray] = {}
        self._parameters = None if parameters is None else keyed(parameters)

    @property
    def parameters(self) -> dict[str, SharedVariable]:
        """The averaged parameters, by key."""
        if self._parameters is None:
            algorithm = descending(self.main_loop.algorithm, "parameters", self.name)
            self._parameters = keyed(algorithm.parameters)
        return self._parameters

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        # Not before training, as the parameters may still be loaded or initialized then.
        if callback_invoked == "before_batch" and len(self.averages) < len(self.parameters):
            for key, parameter in self.parameters.items():
                self.averages.setdefault(key, np.array(parameter.get_value()))
        super().dispatch(callback_invoked, *from_main_loop)

    def do(self, which_callback: str, *args: object) -> None:
        for key, average in self.averages.items():
            average += (1 - self.decay) * (self.parameters[key].get_value(borrow=True) - average)

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        """Give the parameters their averages inside the block, and their own values after it."""
        own = {key: self.parameters[key].get_value(borrow=True) for key in self.averages}
        try:
            for key, average in self.averages.items():
                # For a checkpoint that is saved meanwhile.
                if not TRAINED_VALUE.is_on(self.parameters[key]):
                    TRAINED_VALUE.set(self.parameters[key], own[key])
                self.parameters[key].set_value(average, borrow=True)
            yield
        finally:
            for key, value in own.items():
                if TRAINED_VALUE.of(self.parameters[key]) is value:
                    TRAINED_VALUE.pop(self.parameters[key])
                self.parameters[key].set_value(value, borrow=True)

    def around(self, *extensions: TrainingExtension) -> TrainingExtension:
        """Return an extension that runs ``extensions``, such as a monitor, on the averages."""
        return _OnAverages(self, extensions)

    def unwatched_attributes(self) -> list[str]:
        return ["averages"]

    def records_at_stake(self) -> list[str]:
        return list(self.parameters)

    def state_dict(self) -> State:
        return dict(self.averages)

    def load_state_dict(self, state: State) -> None:
        self.averages = {key: np.array(state[key]) for key in self.parameters if key in state}


class _OnAverages(CompositeExtension):
    def __init__(self, averaging: ParameterAveraging, inner: Iterable[TrainingExtension]) -> None:
        super().__init__(inner, name="On the averages")
        self.averaging = averaging

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        if callback_invoked == "before_training" and self.averaging._main_loop is None:
            raise ValueError("Add the ParameterAveraging itself to the loop's extensions too.")
        with self.averaging.swapped_in():
            super().dispatch(callback_invoked, *from_main_loop)


class BatchNormalizationUpdates(TrainingExtension):
    """Sets how fast batch normalization's stored statistics follow those of the batches.

        population = decay · population + (1 - decay) · the batch's statistic

    A main loop does this by itself, so the extension is only needed for another ``decay``. A
    smaller batch counts for less, and one whose statistics are not finite for nothing.

    Args:
        decay: The share of the stored statistics that is kept at each batch, by default 0.9. With 1
            they stay as they are.
        **kwargs: The ``name`` of every `TrainingExtension`. It takes no triggers.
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

"""Schedules for a shared variable, such as a learning rate."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.arguments import ArgumentError, checked_count
from brickutils._util.state import State
from brickutils.extensions._schedules.modifiers import Schedule, SharedVariableModifier
from brickutils.extensions._stopping.best import Chooser, FollowsRecord
from brickutils.graph._paths import path_of


class ExponentialDecay(Schedule):
    """Multiplies the shared ``parameter`` by ``rate`` on each trigger, down to ``minimum``.

    It keeps the variable's dtype, and logs the new value under its name. With no trigger given it
    runs after each epoch; with one given, on that alone. ``rate`` may be an array.

    >>> from brickutils import FinishAfter, shared_floatx
    >>> from brickutils.compat._blocks.testing import MockMainLoop
    >>> rate = shared_floatx(1.0, "learning_rate")
    >>> loop = MockMainLoop(extensions=[ExponentialDecay(rate, 0.5), FinishAfter(after_n_epochs=3)])
    >>> loop.run()
    >>> print(loop.log.current_row["learning_rate"])
    0.125
    """

    def __init__(
        self,
        parameter: SharedVariable,
        rate: ArrayLike,
        minimum: float | None = None,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, **triggers)
        self.rate = _positive("rate", rate)
        if isinstance(self.rate, np.ndarray):
            self.rate = _fitted(self.rate, parameter)
        self.minimum = None if minimum is None else _finite("minimum", minimum)

    def _next(self, value: np.ndarray) -> np.ndarray | None:
        # Another schedule may have gone below the floor, which is no reason to rise.
        floor = -np.inf if self.minimum is None else np.minimum(value, self.minimum)
        return np.maximum(value * self.rate, floor)


class StepDecay(ExponentialDecay):
    """Multiplies ``parameter`` by ``rate`` on every ``steps``-th trigger, or on the listed ones."""

    def __init__(
        self,
        parameter: SharedVariable,
        rate: float,
        steps: int | Iterable[int],
        minimum: float | None = None,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, rate, minimum, **triggers)
        self.steps = (
            [checked_count("steps", step) for step in steps]
            if isinstance(steps, Iterable)
            else checked_count("steps", steps)
        )

    def _next(self, value: np.ndarray) -> np.ndarray | None:
        steps = self.steps
        due = self.triggered in steps if isinstance(steps, list) else self.triggered % steps == 0
        return super()._next(value) if due else value


class ReduceOnPlateau(ExponentialDecay, FollowsRecord):
    """Multiplies ``parameter`` by ``rate`` once a record fails ``patience`` times to improve.

    Put it after the extension that writes the record. ``choose_best`` and ``min_delta`` are as for
    `TrackTheBest`.
    """

    state_attributes = ("triggered", "best", "waited")

    def __init__(
        self,
        parameter: SharedVariable,
        record_name: str,
        rate: float = 0.1,
        patience: int = 10,
        minimum: float | None = None,
        choose_best: Chooser | None = None,
        *,
        min_delta: float = 0.0,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, rate, minimum, **triggers)
        self.patience = checked_count("patience", patience)
        self._follow(record_name, choose_best, min_delta)
        self.best: object = None
        self.waited = 0

    def _next(self, value: np.ndarray) -> np.ndarray | None:
        if (record := self._reader.read(self)) is None:
            return value
        self.waited += 1
        if self._is_better(record, self.best):
            self.best, self.waited = record, 0
        if self.waited < self.patience:
            return value
        self.waited = 0
        return super()._next(value)


class LinearDecay(Schedule):
    """Moves ``parameter`` in a straight line to ``final``, over ``steps`` triggers.

    It first lets ``delay`` triggers pass, and starts from the value that the variable has then, or
    would have without a `WarmUp`.
    """

    state_attributes = ("triggered", "start")

    def __init__(
        self,
        parameter: SharedVariable,
        steps: int,
        final: float = 0.0,
        delay: int = 0,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, **triggers)
        self.steps = checked_count("steps", steps)
        self.final = _finite("final", final)
        self.delay = checked_count("delay", delay, least=0)
        self.start: Any = None

    def _next(self, value: np.ndarray) -> np.ndarray | None:
        done = self.triggered - self.delay
        if not 0 < done <= self.steps:
            return None
        if self.start is None:
            self.start = value
        before, now = self._alone(done - 1), self._alone(done)
        # What else has changed the variable meanwhile is kept, in proportion.
        with np.errstate(invalid="ignore", divide="ignore"):
            scaled = np.where(before == 0, value + now, value * (now / before))
        return np.where(value == before, now, scaled)

    def after_restoring(self, given: Mapping[SharedVariable, np.ndarray]) -> None:
        super().after_restoring(given)
        done = self.triggered - self.delay
        if self.parameter in given and 0 < done < self.steps:
            # The curve goes from the new value to the same end.
            share = self._share_left(done / self.steps)
            self.start = self.final + (self._present_level() - self.final) / share

    def _alone(self, done: int) -> np.ndarray:
        if not done:
            return self.start
        return self.final + (self.start - self.final) * self._share_left(done / self.steps)

    def _share_left(self, progress: float) -> float:
        return 1 - progress


class CosineDecay(LinearDecay):
    """Like `LinearDecay`, along half a period of a cosine."""

    def _share_left(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class _ByFactor(Schedule):
    """Gives the variable a share of its level, from the start of training on."""

    _has_started = False

    def __init__(self, parameter: SharedVariable, steps: int, **triggers: Any) -> None:
        super().__init__(parameter, **triggers)
        self.steps = checked_count("steps", steps)

    @property
    def factor(self) -> float:  # type: ignore[override]
        """The share of its value that the variable has now."""
        return self._share() if self._has_started else 1.0

    @abstractmethod
    def _share(self) -> float:
        """Return the factor after ``triggered`` triggers. It is never 0."""

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._has_started = True

    def _take_over(self) -> None:
        super()._take_over()
        if not self._left_by:
            level, self._has_started = self._present_level(), True
            self._change_to(level)

    def _next(self, value: np.ndarray) -> np.ndarray | None:
        return None if self.triggered > self.steps else value

    def _check_outlasts(self, other: SharedVariableModifier) -> None:
        pass


class WarmUp(_ByFactor):
    """Raises ``parameter`` to the value that it was given, in ``steps`` equal steps.

    Training starts at ``1 / (steps + 1)`` of that value. After ``steps`` triggers it is left alone.
    """

    def _share(self) -> float:
        return min((self.triggered + 1) / (self.steps + 1), 1.0)


class OneCycle(_ByFactor):
    """Takes ``parameter`` up to the value that it was given and far down again, along two cosines.

    The values are those of PyTorch's ``OneCycleLR``. With no trigger given it runs after each step.

    Args:
        steps: How many triggers the cycle lasts. The variable then keeps its last value.
        pct_start: The share of those in which it rises.
        div_factor: It starts at the given value divided by this.
        final_div_factor: It ends at its start divided by this.
        momentum: A shared variable, such as ``adam.beta1``, that goes from ``max_momentum`` down to
            ``base_momentum`` and back meanwhile.
    """

    _fallback_trigger = "after_batch"

    def __init__(
        self,
        parameter: SharedVariable,
        steps: int,
        *,
        pct_start: float = 0.3,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        momentum: SharedVariable | None = None,
        base_momentum: float = 0.85,
        max_momentum: float = 0.95,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, steps, **triggers)
        if not 0 <= pct_start <= 1:
            raise ArgumentError(f"pct_start is a share, from 0 to 1; got {pct_start}.")
        if not (momentum is None or isinstance(momentum, SharedVariable)):
            raise ArgumentError(f"momentum is a step rule's shared variable; got {momentum!r}.")
        if not 0 <= base_momentum <= max_momentum < 1:
            raise ArgumentError(
                f"Expected 0 <= base_momentum <= max_momentum < 1; got {base_momentum} and "
                f"{max_momentum}."
            )
        first = 1 / float(_positive("div_factor", div_factor))
        self._shares = first, 1.0, first / float(_positive("final_div_factor", final_div_factor))
        self._momenta = max_momentum, base_momentum, max_momentum
        self.pct_start, self.momentum = pct_start, momentum

    def _share(self) -> float:
        return self._along(*self._shares)

    def _along(self, first: float, middle: float, last: float) -> float:
        peak, end = self.pct_start * self.steps - 1, self.steps - 1
        now = min(self.triggered, end)
        if now == peak:
            return middle
        start, goal = (first, middle) if now < peak else (middle, last)
        progress = now / peak if now < peak else (now - peak) / (end - peak)
        return goal + (start - goal) * (1 + math.cos(math.pi * progress)) / 2

    def _change_to(self, level: np.ndarray) -> None:
        super()._change_to(level)
        if self.momentum is not None:
            self.momentum.set_value(np.asarray(self._along(*self._momenta), self.momentum.dtype))


def _positive(name: str, value: ArrayLike) -> float | np.ndarray:
    array = np.asarray(value)
    has_numbers = array.dtype.kind in "iuf" and array.size > 0
    if not (has_numbers and np.all((array > 0) & (array < np.inf))):
        raise ArgumentError(f"{name} must be a positive and finite number; got {value!r}.")
    return array.astype("float64") if array.ndim else float(array)


def _fitted(rate: np.ndarray, parameter: SharedVariable) -> np.ndarray:
    shape = np.shape(parameter.get_value(borrow=True))
    try:
        return np.broadcast_to(rate.reshape(()) if rate.size == 1 else rate, shape)
    except ValueError:
        raise ArgumentError(
            f"rate has the shape {rate.shape}, and {path_of(parameter)} the shape {shape}. "
            "Give one number, or an array that broadcasts to the variable."
        ) from None


def _finite(name: str, value: float) -> float:
    if not np.isfinite(value).all():
        raise ValueError(f"{name} must be finite; got {value}.")
    return value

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
    """Multiplies a shared variable by ``rate`` after each epoch, or on each trigger.

    Like all schedules, it keeps the variable's dtype, and logs the new value under its name.
    Several schedules on one variable multiply.

    Args:
        parameter: The shared variable to change, such as ``rule.learning_rate``.
        rate: The factor, such as 0.95. It may be an array that broadcasts to the variable.
        minimum: The value below which it does not go. With ``None`` there is no floor.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.

    >>> import pytensor.tensor as pt
    >>> from brickutils import FinishAfter, GradientDescent, MainLoop, shared_floatx
    >>> from brickutils.algorithms import Scale
    >>> w, rule = shared_floatx(1.0), Scale(1.0)
    >>> algorithm = GradientDescent(w * pt.vector("x").sum(), [w], rule)
    >>> extensions = [ExponentialDecay(rule.learning_rate, 0.5), FinishAfter(after_n_epochs=3)]
    >>> MainLoop(algorithm, {"x": [1.0]}, extensions=extensions).run()
    >>> print(rule.learning_rate.get_value())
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
    """Multiplies a shared variable by ``rate`` after certain epochs, or on certain triggers.

    Args:
        parameter: The shared variable to change, such as ``rule.learning_rate``.
        rate: The factor of each drop, such as 0.1.
        steps: A count, to drop after every so many triggers; or a list such as ``[30, 60]``, to
            drop after those.
        minimum: The value below which it does not go. With ``None`` there is no floor.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.
    """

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
    """Multiplies a shared variable by ``rate`` whenever a record has stopped improving.

    Put it after the extension that writes the record.

    Args:
        parameter: The shared variable to change, such as ``rule.learning_rate``.
        record_name: The record to follow, such as ``"valid_cost"``.
        rate: The factor of each drop.
        patience: The drop comes with this many values in a row that are no new best, which is one
            sooner than in PyTorch. The count then starts again.
        minimum: The value below which it does not go. With ``None`` there is no floor.
        choose_best: ``min`` or ``max``. With ``None``, the record's name decides, as in
            `TrackTheBest`.
        min_delta: A value counts only if it beats the best so far by more than this.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.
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
    """Moves a shared variable in a straight line from its value to ``final``.

    It starts from the value that the variable has after ``delay``, or would have without a
    `WarmUp`.

    Args:
        parameter: The shared variable to change, such as ``rule.learning_rate``.
        steps: How many triggers it takes to arrive: epochs, by default.
        final: The value at the end, which then stays.
        delay: How many triggers to let pass first, such as those of a `WarmUp`.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.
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
    """Moves a shared variable from its value to ``final`` along half a period of a cosine.

        value = final + (start - final) · (1 + cos(π · t / steps)) / 2

    ``t`` counts the triggers after ``delay``, and ``start`` is as in `LinearDecay`.

    Args:
        parameter: The shared variable to change, such as ``rule.learning_rate``.
        steps: How many triggers it takes to arrive: epochs, by default.
        final: The value at the end, which then stays.
        delay: How many triggers to let pass first, such as those of a `WarmUp`.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.
    """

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
    """Raises a shared variable in a straight line, from a fraction of its value to all of it.

    Training starts at ``1 / (steps + 1)`` of that value.

    Args:
        parameter: The shared variable, such as ``rule.learning_rate``. The value that it has is the
            goal.
        steps: How many triggers the rise takes: epochs, by default.
        **triggers: Those of `SimpleExtension`, such as ``after_batch=True``. They replace the
            default, which is after each epoch.
    """

    def _share(self) -> float:
        return min((self.triggered + 1) / (self.steps + 1), 1.0)


class OneCycle(_ByFactor):
    """Takes ``parameter`` up to the value that it was given and far down again, along two cosines.

    The values are those of PyTorch's ``OneCycleLR``.

    Args:
        parameter: The shared variable, such as ``rule.learning_rate``. The value that it has is the
            peak.
        steps: How many triggers the cycle lasts. The variable then keeps its last value.
        pct_start: The share of those in which it rises.
        div_factor: It starts at the peak divided by this.
        final_div_factor: It ends at its start divided by this.
        momentum: A second shared variable, such as ``adam.beta1``, that falls while the first
            rises, and then rises again. With ``None``, no momentum is changed.
        base_momentum: Its value at the peak.
        max_momentum: Its value at the start and at the end.
        **triggers: Those of `SimpleExtension`. They replace the default, which is after each step.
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

"""Extensions that change a shared variable, such as a learning rate, during training."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils.engine.variables import is_shared_variable
from brickutils.extensions.best import RecordReader, is_better
from brickutils.graph.paths import path_of
from brickutils.training.extension import SimpleExtension
from brickutils.util.calls import ArgumentError, checked_count
from brickutils.util.state import State


class _Modifier(SimpleExtension):
    """An extension that owns the value of a shared variable."""

    def __init__(self, parameter: SharedVariable, **kwargs: Any) -> None:
        if not is_shared_variable(parameter):
            raise ArgumentError(
                f"{type(self).__name__} changes a shared variable, such as a step rule's "
                f"learning_rate; got the {type(parameter).__name__} {parameter!r}."
            )
        super().__init__(**kwargs)
        self.parameter = parameter

    def state_dict(self) -> State:
        return {"value": self.parameter.get_value()}

    def load_state_dict(self, state: State) -> None:
        self._set(state["value"])

    def _set(self, value: Any) -> None:
        with np.errstate(invalid="ignore"):
            cast = np.asarray(value).astype(self.parameter.dtype)
        if cast.dtype.kind != "f" and np.any(cast != value):
            raise ValueError(
                f"{self.name} cannot store {value} in {path_of(self.parameter)}, "
                f"whose dtype is {cast.dtype}."
            )
        self.parameter.set_value(cast, borrow=True)


class SharedVariableModifier(_Modifier):
    """After each batch, sets ``parameter`` to ``function(iterations_done)``, in its own dtype.

    A function of two arguments, even if the second has a default, is also given the old value.
    ``num_args`` says which it is, where its signature does not.
    """

    def __init__(
        self,
        parameter: SharedVariable,
        function: Callable[..., Any],
        num_args: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(parameter, **{"after_batch": True, **kwargs})
        self._function: Any = function
        self._num_args = num_args

    @property
    def num_args(self) -> int:
        """How many arguments the function is given."""
        if self._num_args is None:
            function = self._function or self.function
            arguments = inspect.signature(function).parameters.values()
            self._num_args = sum(x.kind <= x.POSITIONAL_OR_KEYWORD for x in arguments)
        return self._num_args

    def function(self, *args: Any) -> Any:
        """Return the new value."""
        return self._function(*args)

    def do(self, which_callback: str, *args: Any) -> None:
        done = self.main_loop.status["iterations_done"]
        old = () if self.num_args == 1 else (self.parameter.get_value(),)
        self._set(self.function(done, *old))


class Schedule(_Modifier):
    """Changes a floating-point shared variable on each trigger, and logs it under its path.

    With no trigger given it runs after each epoch; with any given, on those alone.
    """

    triggered = 0
    _fallback_trigger = "after_epoch"
    _progress: tuple[str, ...] = ("triggered",)

    def __init__(self, parameter: SharedVariable, **triggers: Any) -> None:
        super().__init__(parameter, **triggers)
        if not parameter.dtype.startswith("float"):
            raise ArgumentError(
                f"{self.name} would round {path_of(parameter)}, whose dtype is {parameter.dtype}. "
                "Make it with shared_floatx."
            )
        self.record_name = self.name if parameter.name is None else path_of(parameter)

    def do(self, which_callback: str, *args: Any) -> None:
        self.triggered += 1
        self._change_to(self._next(self.parameter.get_value().astype("float64")))

    @abstractmethod
    def _next(self, value: np.ndarray) -> Any:
        """Return the value after trigger number ``triggered``, or ``None`` to leave it alone."""

    def state_dict(self) -> State:
        return {**super().state_dict(), **{name: getattr(self, name) for name in self._progress}}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        vars(self).update({name: state[name] for name in self._progress})

    def _change_to(self, value: Any) -> None:
        if value is not None:
            self._set(value)
            self.main_loop.log.current_row[self.record_name] = self.parameter.get_value()[()]


class ExponentialDecay(Schedule):
    """Multiplies the shared ``parameter`` by ``rate`` on each trigger, down to ``minimum``.

    It keeps the variable's dtype, and logs the new value under its name. With no trigger given it
    runs after each epoch; with one given, on that alone.

    >>> from brickutils import FinishAfter, shared_floatx
    >>> from brickutils.training.testing import MockMainLoop
    >>> rate = shared_floatx(1.0, "learning_rate")
    >>> loop = MockMainLoop(extensions=[ExponentialDecay(rate, 0.5), FinishAfter(after_n_epochs=3)])
    >>> loop.run()
    >>> print(loop.log.current_row["learning_rate"])
    0.125
    """

    def __init__(
        self, parameter: SharedVariable, rate: float, minimum: float | None = None, **triggers: Any
    ) -> None:
        super().__init__(parameter, **triggers)
        self.rate = _positive("rate", rate)
        self.minimum = None if minimum is None else _finite("minimum", minimum)

    def _next(self, value: np.ndarray) -> Any:
        value = value * self.rate
        return value if self.minimum is None else np.maximum(value, self.minimum)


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
        self.steps: Any = (
            [checked_count("steps", step) for step in steps]
            if isinstance(steps, Iterable)
            else checked_count("steps", steps)
        )

    def _next(self, value: np.ndarray) -> Any:
        listed = isinstance(self.steps, list)
        due = self.triggered in self.steps if listed else self.triggered % self.steps == 0
        return super()._next(value) if due else value


class ReduceOnPlateau(ExponentialDecay):
    """Multiplies ``parameter`` by ``rate`` once a record fails ``patience`` times to improve.

    Put it after the extension that writes the record. ``choose_best`` returns the better of two.
    """

    _progress = ("triggered", "best", "waited")

    def __init__(
        self,
        parameter: SharedVariable,
        record_name: str,
        rate: float = 0.1,
        patience: int = 10,
        minimum: float | None = None,
        choose_best: Callable[[Any, Any], Any] = min,
        **triggers: Any,
    ) -> None:
        super().__init__(parameter, rate, minimum, **triggers)
        self.patience = checked_count("patience", patience)
        self.choose_best = choose_best
        self.best: Any = None
        self.waited = 0
        self._reader = RecordReader(record_name)

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        super().dispatch(callback_invoked, *from_main_loop)
        self._reader.review(self, callback_invoked)

    def _next(self, value: np.ndarray) -> Any:
        if (record := self._reader.read(self)) is None:
            return value
        self.waited += 1
        if is_better(record, self.best, self.choose_best):
            self.best, self.waited = record, 0
        if self.waited < self.patience:
            return value
        self.waited = 0
        return super()._next(value)


class LinearDecay(Schedule):
    """Moves ``parameter`` in a straight line to ``final``, over ``steps`` triggers.

    It first lets ``delay`` triggers pass, and starts from the value that the variable has then; so
    it can follow a `WarmUp`.
    """

    _progress = ("triggered", "start")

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

    def _next(self, value: np.ndarray) -> Any:
        done = self.triggered - self.delay
        if not 0 < done <= self.steps:
            return None
        if self.start is None:
            self.start = value
        return self.final + (self.start - self.final) * self._share_left(done / self.steps)

    def _share_left(self, progress: float) -> float:
        return 1 - progress


class CosineDecay(LinearDecay):
    """Like `LinearDecay`, along half a period of a cosine."""

    def _share_left(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class WarmUp(Schedule):
    """Raises ``parameter`` to the value that it was given, in ``steps`` equal steps.

    Training starts at ``1 / (steps + 1)`` of that value. After ``steps`` triggers it is left alone.
    """

    _progress = ("triggered", "target")

    def __init__(self, parameter: SharedVariable, steps: int, **triggers: Any) -> None:
        super().__init__(parameter, **triggers)
        self.steps = checked_count("steps", steps)
        self.target: Any = None

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        if self.target is None:
            self.target = self.parameter.get_value().astype("float64")
            self._change_to(self._next(self.target))
        super().dispatch(callback_invoked, *from_main_loop)

    def _next(self, value: np.ndarray) -> Any:
        if self.triggered > self.steps:
            return None
        return self.target * ((self.triggered + 1) / (self.steps + 1))


def _positive(name: str, value: Any) -> float:
    number = value[()] if isinstance(value, np.ndarray) else value
    if not isinstance(number, Real) or not 0 < float(number) < math.inf:
        raise ArgumentError(f"{name} must be a positive and finite number; got {value!r}.")
    return float(number)


def _finite(name: str, value: Any) -> Any:
    if not np.isfinite(value).all():
        raise ValueError(f"{name} must be finite; got {value}.")
    return value

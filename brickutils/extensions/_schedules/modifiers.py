"""Extensions that own a shared variable, and how several of them share one."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.arguments import ArgumentError
from brickutils._util.collections import dedup
from brickutils._util.patterns import numbered
from brickutils._util.state import State
from brickutils.engine._record import KEPT, Field
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._paths import path_of
from brickutils.training._loop.extension import with_subextensions
from brickutils.training._loop.steps import PerStep, steps_done
from brickutils.training._loop.triggers import always_true

_LEFT: Field["_Left | None"] = Field("left_by_schedule", None, surgery=KEPT, cloning=KEPT)


class _Modifier(PerStep):
    """An extension that changes a shared variable.

    The variable's value is a *level*, which all that change it share, times their factors.
    """

    reaches_the_data = True
    # Below 1 only in a warm-up or a cycle.
    factor = 1.0
    # In full precision, so that small changes add up and a warm-up ends where it should.
    _level: Any = None
    _saved_factor: float | None = None
    _siblings: list["_Modifier"] | None = None

    def __init__(self, parameter: SharedVariable, **kwargs: Any) -> None:
        if not is_shared_variable(parameter):
            raise ArgumentError(
                f"{type(self).__name__} changes a shared variable, such as a step rule's "
                f"learning_rate; got the {type(parameter).__name__} {parameter!r}."
            )
        super().__init__(**kwargs)
        self.parameter = parameter

    @property
    def siblings(self) -> list["_Modifier"]:
        """All extensions of the loop that change the same variable, this one included."""
        if self._siblings is None:
            others = with_subextensions(self.main_loop.extensions)
            found = [x for x in others if isinstance(x, _Modifier)]
            self._siblings = dedup([*(x for x in found if x.parameter is self.parameter), self])
        return self._siblings

    def _attend(self, name: str) -> None:
        super()._attend(name)
        if name in ("before_training", "on_resumption"):
            self._siblings = None

    def state_dict(self) -> State:
        value = {"value": self.parameter.get_value(), "factor": self._factors()}
        return {**super().state_dict(), **value, "level": self._present_level()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.parameter.set_value(self._cast(state["value"]), borrow=True)
        self._level = state.get("level", state.get("target"))
        self._saved_factor = state.get("factor")

    def after_restoring(self, given: Mapping[SharedVariable, np.ndarray]) -> None:
        """Go on from the value that the script has newly ``given``, or with other warm-ups."""
        loaded = [x for x in self.siblings if x._saved_factor is not None]
        if self.parameter in given:
            self._set_level(given[self.parameter].astype("float64"))
        elif loaded and loaded[0]._saved_factor != self._factors():
            self._set_level(loaded[0]._level)
        elif loaded:
            self._level = loaded[0]._level
        elif self is self.siblings[0] and self._factors() != 1 and self._is_new_warm_up():
            self._set_level(self.parameter.get_value().astype("float64"))

    def _is_new_warm_up(self) -> bool:
        """Whether the variable has lost the factor that was applied before it was restored."""
        if self._level is None:
            return True
        expected = self._cast(self._level * self._factors())
        return not np.array_equal(expected, self.parameter.get_value())

    def _present_level(self) -> np.ndarray:
        value, factor = self.parameter.get_value(), self._factors()
        if self._level is not None and np.array_equal(self._cast(self._level * factor), value):
            return self._level
        # Something else has set the variable, and the schedules go on from that.
        return value.astype("float64") / factor

    def _set_level(self, level: np.ndarray) -> None:
        factor = self._factors()
        self.parameter.set_value(self._cast(level if factor == 1 else level * factor), borrow=True)
        if len(self.siblings) > 1 or isinstance(self, Schedule):
            for sibling in self.siblings:
                sibling._level = np.asarray(level, "float64")

    def _factors(self) -> float:
        return math.prod(sibling.factor for sibling in self.siblings)

    def _cast(self, value: object) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            cast = np.asarray(value).astype(self.parameter.dtype)
        if cast.dtype.kind != "f" and np.any(cast != value):
            raise ValueError(
                f"{self.name} cannot store {value} in {path_of(self.parameter)}, "
                f"whose dtype is {cast.dtype}."
            )
        return cast


class SharedVariableModifier(_Modifier):
    """After each batch, sets a shared variable to what a function of your own returns.

    With ``GradientDescent(accumulate=...)``, it runs after each step, and counts the steps.

    Args:
        parameter: The shared variable, such as ``rule.learning_rate``. It keeps its dtype.
        function: Called as ``function(iterations_done)``. One of two arguments, even if the second
            has a default, is also given the old value.
        num_args: Whether the function takes 1 or 2 arguments. With ``None``, its signature decides.
        **kwargs: When to act: the triggers of `SimpleExtension`.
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

    def watched_objects(self) -> dict[str, Any]:
        return {**super().watched_objects(), "function": self._function}

    def function(self, *args: Any) -> Any:
        """Return the new value."""
        return self._function(*args)

    def do(self, which_callback: str, *args: object) -> None:
        done = steps_done(self.main_loop)
        if self.num_args == 1:
            self._set_level(self.function(done))
        else:
            old = self.parameter.get_value() if self._factors() == 1 else self._present_level()
            self._set_level(self.function(done, old))

    def _overwrites(self) -> bool:
        """Whether no other change to the variable would outlast a batch."""
        always = [on for on, test, _ in self._conditions if test is always_true]
        return self.num_args == 1 and any(on.endswith("batch") for on in always)


class _Left(NamedTuple):
    """How a schedule left its variable. ``array`` is the very one, which any setting replaces."""

    name: str
    array: np.ndarray


class Schedule(_Modifier):
    """Changes a floating-point shared variable on each trigger, and logs it under its path.

    With no trigger given it runs after each epoch; with any given, on those alone. Several
    schedules on one variable multiply.
    """

    triggered = 0
    _fallback_trigger = "after_epoch"
    state_attributes: tuple[str, ...] = ("triggered",)
    _left_by: str | None = None
    _first: np.ndarray | None = None

    def __init__(self, parameter: SharedVariable, **triggers: Any) -> None:
        super().__init__(parameter, **triggers)
        if not parameter.dtype.startswith("float"):
            raise ArgumentError(
                f"{self.name} would round {path_of(parameter)}, whose dtype is {parameter.dtype}. "
                "Make it with shared_floatx."
            )
        self.record_name = self.name if parameter.name is None else path_of(parameter)
        self._plain_name = self.record_name

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        name = str(callback_invoked)
        if name == "before_training":
            self._siblings = None
            self._take_over()
        elif self._left_by and name == "before_epoch":
            self._refuse_unless_resumed()
        super().dispatch(callback_invoked, *from_main_loop)
        if name in ("after_training", "on_error") and self._leaves_no_start():
            _LEFT.set(self.parameter, _Left(self.name, self.parameter.get_value(borrow=True)))

    def do(self, which_callback: str, *args: object) -> None:
        level = self._present_level()
        self.triggered += 1
        if (new := self._next(level)) is not None:
            self._change_to(new)

    @abstractmethod
    def _next(self, value: np.ndarray) -> np.ndarray | None:
        """Return the level after trigger number ``triggered``, or ``None`` to leave it alone."""

    def _leaves_no_start(self) -> bool:
        """Whether the variable now has a value that no new schedule should start from."""
        first = self._first
        return first is not None and not np.array_equal(first, self.parameter.get_value())

    def _change_to(self, level: np.ndarray) -> None:
        self._set_level(level)
        log = self.main_loop.log
        # The record is that of the variable, whichever of its schedules writes it.
        writer, log.writer = log.writer, self.siblings[0]
        log.current_row[self.record_name] = self.parameter.get_value()[()]
        log.writer = writer

    def _take_over(self) -> None:
        left = _LEFT.of(self.parameter)
        is_left = left is not None and left.array is self.parameter.get_value(borrow=True)
        self._left_by = left.name if left and is_left else None
        self._first = self._cast(self._present_level())
        for other in self.siblings:
            if isinstance(other, SharedVariableModifier) and other._overwrites():
                self._check_outlasts(other)
        # Two rules' rates have one name, and need two records.
        extensions = with_subextensions(self.main_loop.extensions)
        schedules = [x for x in extensions if isinstance(x, Schedule)]
        names = {x.parameter: x._plain_name for x in (*schedules[::-1], self)}
        order = dedup(x.parameter for x in (*schedules, self))
        if self.record_name == self._plain_name:
            self.record_name = numbered([names[x] for x in order])[order.index(self.parameter)]

    def _check_outlasts(self, other: SharedVariableModifier) -> None:
        raise ValueError(
            f"{other.name} sets {path_of(self.parameter)} anew with each batch, which would undo "
            f"{self.name}. Put the decay into its function, or have that take the old value too."
        )

    def _refuse_unless_resumed(self) -> None:
        left_by, self._left_by = self._left_by, None
        if not self.main_loop.status["iterations_done"]:
            raise ValueError(
                f"{self.name} would start {path_of(self.parameter)} from "
                f"{self.parameter.get_value()}, where the {left_by} of an earlier loop left it. "
                "Give it its starting value with set_value, or make a new step rule."
            )

"""Extensions that change a shared variable, such as a learning rate, during training."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils.engine.variables import is_shared_variable
from brickutils.graph.paths import path_of
from brickutils.training.extension import SimpleExtension
from brickutils.util.calls import ArgumentError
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

    A function of two arguments is also given the old value. ``num_args`` says which it is, where
    its signature does not.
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
            positional = [x for x in arguments if x.kind <= x.POSITIONAL_OR_KEYWORD]
            self._num_args = sum(x.default is x.empty for x in positional) or len(positional)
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

    def __init__(self, parameter: SharedVariable, **triggers: Any) -> None:
        if not any(map(self._is_trigger, triggers)):
            triggers["after_epoch"] = True
        super().__init__(parameter, **triggers)
        if not parameter.dtype.startswith("float"):
            raise ArgumentError(
                f"{self.name} would round {path_of(parameter)}, whose dtype is {parameter.dtype}. "
                "Make it with shared_floatx."
            )
        self.record_name = self.name if parameter.name is None else path_of(parameter)

    def _record(self) -> None:
        self.main_loop.log.current_row[self.record_name] = self.parameter.get_value()[()]

    def _positive(self, name: str, value: Any) -> float:
        number = np.asarray(value)[()] if isinstance(value, np.ndarray) else value
        if not isinstance(number, Real) or not 0 < float(number) < math.inf:
            raise ArgumentError(f"{name} must be a positive and finite number; got {value!r}.")
        return float(number)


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
        self.rate = self._positive("rate", rate)
        if minimum is not None and not np.isfinite(minimum).all():
            raise ValueError(f"minimum must be finite; got {minimum}.")
        self.minimum = minimum

    def do(self, which_callback: str, *args: Any) -> None:
        value = self.parameter.get_value().astype("float64") * self.rate
        self._set(value if self.minimum is None else np.maximum(value, self.minimum))
        self._record()

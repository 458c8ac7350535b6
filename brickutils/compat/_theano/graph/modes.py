"""Theano's modes, each of which stands for a back end."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import pytensor.compile.mode
from pytensor import In
from pytensor.compile.debug import nanguardmode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.link.basic import PerformLinker, WrapLinkerMany

from brickutils import engine
from brickutils.compat._patching import same_signature
from brickutils.compat._theano.configuration import config
from brickutils.engine._backends.registry import backend_named

Inputs = Sequence[Variable | In]


class Mode:
    """The configured back end, or NumPy where the script asks to start soon or to run Python."""

    def __init__(self, linker: object = None, optimizer: object = "default") -> None:
        self.linker, self.optimizer = linker, optimizer

    def including(self, *tags: str) -> Self:
        """Return the mode as it is, since each back end chooses its own rewrites."""
        return self

    excluding = requiring = including

    def native(self) -> pytensor.compile.mode.Mode | None:
        """Return PyTensor's mode, or ``None`` for that of the configured back end."""
        plain = self.linker == "py" or self.optimizer in (None, "None", "fast_compile")
        return backend_named("numpy").mode() if plain else None


class DebugMode(Mode):
    """NumPy, one operation at a time. There is no C code to check against it."""

    def __init__(self, optimizer: object = "fast_run", *args: object, **checks: object) -> None:
        super().__init__("py", optimizer)


class NanGuardMode(Mode):
    """Raises ``AssertionError`` at the first operation that meets a value of a forbidden kind."""

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: object = "default",
        linker: object = None,
    ) -> None:
        super().__init__(linker, optimizer)
        given = {"nan": nan_is_error, "inf": inf_is_error, "big": big_is_error}
        self.checks = [
            getattr(config.NanGuardMode, f"{kind}_is_error") if flag is None else flag
            for kind, flag in given.items()
        ]

    def native(self) -> pytensor.compile.mode.Mode:
        plain = backend_named("numpy").mode()
        guarded = nanguardmode.NanGuardMode(*self.checks, plain.provided_optimizer, plain.linker)
        # PyTensor's guard builds a linker of its own, which would use C.
        guarded.linker.c_thunks = False
        return guarded


class MonitorMode(Mode):
    """Calls ``pre_func(i, node, fn)`` before each operation, and ``post_func`` after it."""

    def __init__(
        self,
        pre_func: Callable[..., Any] | None = None,
        post_func: Callable[..., Any] | None = None,
        optimizer: object = "default",
        linker: object = None,
    ) -> None:
        super().__init__(linker, optimizer)
        self.pre_func, self.post_func = pre_func, post_func

    def native(self) -> pytensor.compile.mode.Mode:
        linker = WrapLinkerMany([PerformLinker()], [self._run])
        linker.c_thunks = False
        return pytensor.compile.mode.Mode(linker, backend_named("numpy").mode().provided_optimizer)

    def _run(self, fgraph: FunctionGraph, i: int, node: Apply, thunk: Callable[[], object]) -> None:
        if self.pre_func:
            self.pre_func(i, node, thunk)
        thunk()
        if self.post_func:
            self.post_func(i, node, thunk)


FAST_RUN, FAST_COMPILE = Mode("cvm", "fast_run"), Mode("py", "fast_compile")
predefined_modes = {"FAST_RUN": FAST_RUN, "FAST_COMPILE": FAST_COMPILE}
_BY_NAME = {
    **predefined_modes,
    "Mode": FAST_RUN,
    "ProfileMode": FAST_RUN,
    "DebugMode": DebugMode(),
    "DEBUG_MODE": DebugMode(),
}


def get_mode(orig_string: object) -> object:
    """Return the mode of a name. Anything else, such as a mode of PyTensor's, comes back as is."""
    if orig_string is None:
        return FAST_RUN
    if orig_string == "NanGuardMode":
        return NanGuardMode()
    return _BY_NAME.get(orig_string, orig_string) if isinstance(orig_string, str) else orig_string


def get_default_mode() -> Mode:
    return FAST_RUN


def translated(mode: object) -> Any:
    """Return what ``mode``, as a script gives it to ``function``, is to the engine."""
    mode = get_mode(mode)
    return mode.native() if isinstance(mode, Mode) else mode


@same_signature(engine.function)
def function(
    inputs: Inputs, outputs: Any = None, mode: object = None, *args: Any, **kwargs: Any
) -> Any:
    return engine.function(inputs, outputs, translated(mode), *args, **kwargs)

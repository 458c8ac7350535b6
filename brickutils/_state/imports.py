"""The user's own modules that a function imports only when it runs."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FunctionType, ModuleType

from brickutils._state.kinds import is_installed, names_in

_is_early = ContextVar("is_early", default=False)


@contextmanager
def importing_early(is_early: bool) -> Iterator[None]:
    """Have `imported_by` load such modules, so that their start is known."""
    token = _is_early.set(is_early)
    try:
        yield
    finally:
        _is_early.reset(token)


def imported_by(function: FunctionType) -> list[ModuleType]:
    """Return the loaded modules that the body of ``function`` imports."""
    names = list(names_in(function.__code__, "IMPORT_NAME"))
    if package := function.__globals__.get("__package__"):
        names += [f"{package}.{name}".rstrip(".") for name in names]
    members = names_in(function.__code__, "IMPORT_FROM")
    names += [f"{name}.{member}" for name in names for member in members]
    for name in names if _is_early.get() else ():
        # Whatever is wrong with it shows when the function itself imports it.
        with suppress(Exception):
            spec = importlib.util.find_spec(name.partition(".")[0])
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ())))
            if place and place not in ("built-in", "frozen") and not is_installed(place):
                importlib.import_module(name)
    return [sys.modules[name] for name in names if name in sys.modules]

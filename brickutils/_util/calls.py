"""Helpers for functions, their arguments and their errors."""

import functools
import inspect
import operator
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from types import FrameType
from typing import Any, NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LIBRARIES = ("brickutils", "pytensor", "contextlib", "functools")


class ArgumentError(TypeError, ValueError):
    """A value is of a kind that cannot be used, so it is at once a wrong type and a wrong value."""


def checkargs(function: Callable[P, R]) -> Callable[P, R]:
    """Make a call that lacks arguments name them all. Errors from inside pass unchanged.

    >>> @checkargs
    ... def glimpse(image, location, *, scale): ...
    >>> glimpse("image")
    Traceback (most recent call last):
    TypeError: glimpse() was not given: location, scale
    """
    signature = inspect.signature(function)
    label = getattr(function, "__qualname__", repr(function))
    required = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            given = signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{label}(): {error}") from None
        if missing := [name for name in required if name not in given]:
            raise TypeError(f"{label}() was not given: {', '.join(missing)}")
        return function(*args, **kwargs)

    return checked


def checked_count(name: str, value: Any, least: int = 1) -> int:
    """Return the argument ``name``, which must count something."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up; got {value!r}.")
    return int(value)


def rebind(method: Callable[..., R]) -> Callable[..., R]:
    """Return a bound method as a callable that pickles, together with its object.

    >>> import pickle
    >>> pickle.loads(pickle.dumps(rebind("/mlp".split)))("/")
    ['', 'mlp']
    """
    if not callable(method) or not hasattr(method, "__self__"):
        raise TypeError(f"rebind takes a bound method, such as brick.apply; got {method!r}.")
    return functools.partial(method)


def extract_args(expected: Sequence[str], *args: Any, **kwargs: Any) -> OrderedDict[str, Any]:
    """Match positional and keyword arguments to the ``expected`` names, in that order."""
    if len(args) > len(expected):
        raise TypeError(f"Got {len(args)} positional arguments for the names {list(expected)}.")
    given = dict(zip(expected, args, strict=False))
    for name, value in kwargs.items():
        if name not in expected:
            raise KeyError(f"Unexpected argument {name!r}; the names are {list(expected)}.")
        if name in given:
            raise TypeError(f"The argument {name!r} was given both by position and by name.")
        given[name] = value
    if missing := [name for name in expected if name not in given]:
        raise ValueError(f"These arguments were not given: {', '.join(missing)}.")
    return OrderedDict((name, given[name]) for name in expected)


def reraise_as(new_exc: str | BaseException) -> NoReturn:
    """In an ``except`` block, raise ``new_exc``, or that message in the caught error's class."""
    caught = sys.exception()
    if caught is None:
        raise RuntimeError("reraise_as works only inside an except block.")
    error = type(caught)(new_exc) if isinstance(new_exc, str) else new_exc
    message, *rest = error.args or ("",)
    error.args = (f"{message}\n\nOriginal exception:\n\t{type(caught).__name__}: {caught}", *rest)
    raise error.with_traceback(caught.__traceback__) from caught


def repr_attrs(instance: object, *attrs: str) -> str:
    """Return the default ``repr`` of ``instance``, with those of ``attrs`` that it has."""
    shown = ", ".join(f"{a}={getattr(instance, a)}" for a in attrs if hasattr(instance, a))
    return object.__repr__(instance)[:-1] + (f": {shown}>" if shown else ">")


def alias(target: str) -> Any:
    """Return a property that reads and writes another attribute, such as ``"linear.dim"``."""
    *owners, name = target.split(".")
    return property(
        operator.attrgetter(target),
        lambda self, value: setattr(functools.reduce(getattr, owners, self), name, value),
        doc=f"The same as ``{target}``.",
    )


@contextmanager
def change_recursion_limit(limit: int) -> Iterator[None]:
    """Raise Python's recursion limit to at least ``limit`` inside the block."""
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, previous))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)


def user_frame() -> tuple[FrameType, int]:
    """Return the nearest frame of the user's code, and how many calls above the caller it is."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def warn(message: str) -> None:
    """Issue a ``UserWarning`` that points at the user's own line."""
    warnings.warn(message, stacklevel=user_frame()[1] + 1)

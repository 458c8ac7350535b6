"""Checking, matching and binding the arguments of a call."""

import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class ArgumentError(TypeError, ValueError):
    """A value is of a kind that cannot be used, so it is at once a wrong type and a wrong value."""


def checkargs(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function, so that a call that lacks arguments names them all.

    Args:
        function: The function to check the calls of. Errors from inside it pass unchanged.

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


def checked_count(name: str, value: object, least: int = 1) -> int:
    """Return the argument ``name``, which must count something."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up; got {value!r}.")
    return int(value)


def rebind(method: Callable[..., R]) -> Callable[..., R]:
    """Return a bound method as a callable that pickles, together with its object.

    Args:
        method: A method together with its object, such as ``brick.apply``.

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

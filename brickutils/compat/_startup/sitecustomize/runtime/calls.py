"""Calls and names that NumPy's old rules reach, and that only the project's own code may see so."""

import builtins
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .arrays import promoted, unless_empty, with_old_dtypes

_BINARY = ("add", "clip", "maximum", "minimum", "mod", "multiply", "power", "subtract")
_GATHERING = ("column_stack", "dstack", "hstack", "stack", "vstack")
# NumPy 1 kept these out of a star import.
_NOT_BY_STAR = ("abs", "bool", "long", "max", "min", "pow", "round")


def _sum(terms: Iterable[Any], /, start: Any = 0) -> Any:
    """Small integers do not wrap around."""
    terms = terms if type(terms) is list else list(terms)
    if {int, float, bool}.issuperset(map(type, terms)):
        return sum(terms, start)
    for term in terms:
        start, term = promoted(start, term)
        start = start + term
    return start


def _over_truths(combine: Callable[[Iterable[object]], bool], items: Iterable[object]) -> bool:
    return combine(map(unless_empty, items))


def _gathering(real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not args or not isinstance(args[0], Iterator):
        return real(*args, **kwargs)
    return _sum(args[0]) if real.__name__ == "sum" else real(list(args[0]), *args[1:], **kwargs)


def _histogram(real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if "normed" in kwargs:
        kwargs.setdefault("density", kwargs.pop("normed"))
    return real(*args, **kwargs)


_OF_PYTHON: dict[str, Callable[..., Any]] = {
    "all": functools.partial(_over_truths, all),
    "any": functools.partial(_over_truths, any),
    "bool": lambda *x: bool(*map(unless_empty, x)),
    "sum": _sum,
}
_OF_NUMPY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_BINARY, functools.partial(with_old_dtypes, 0)),
    **dict.fromkeys([*_GATHERING, "sum"], _gathering),
    "histogram": _histogram,
    "where": functools.partial(with_old_dtypes, 1),
}
CALLED = frozenset([*_OF_PYTHON, *_OF_NUMPY])


def called(name: str, function: Any) -> Any:
    """Return what to call, where a script calls ``function`` by one of the names in `CALLED`."""
    if name in _OF_PYTHON and function is vars(builtins)[name]:
        return _OF_PYTHON[name]
    np = sys.modules.get("numpy")
    if name in _OF_NUMPY and np is not None and function is getattr(np, name):
        return functools.partial(_OF_NUMPY[name], function)
    return function


def after_numpy_star() -> None:
    names, np = sys._getframe(1).f_globals, sys.modules["numpy"]
    for name in _NOT_BY_STAR:
        if name in names and names[name] is vars(np).get(name):
            del names[name]


def unless_added(name: str, found: object) -> object:
    """Answer as Python 3 would, for code that tries a name to learn which version it is in."""
    caller = sys._getframe(1)
    if name not in caller.f_globals and name not in caller.f_locals:
        raise NameError(f"name {name!r} is not defined", name=name)
    return found

"""Functions of lists and dictionaries."""

import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def dedup(xs: Iterable[T], equal: Callable[[T, T], Any] = operator.is_) -> list[T]:
    """Return a list without repeats, which keeps the first of each in its place.

    Args:
        xs: Any iterable. Its items need not be hashable.
        equal: Says whether an item repeats an earlier one, as ``equal(new, kept)``. The default,
            identity, takes linear time; any other compares each pair.

    >>> dedup([1, 2, 1.0, 3], equal=operator.eq)
    [1, 2, 3]
    """
    if equal is operator.is_:
        return list({id(x): x for x in xs}.values())
    kept: list[T] = []
    for x in xs:
        if not any(equal(x, earlier) for earlier in kept):
            kept.append(x)
    return kept


def the(xs: Iterable[T]) -> T:
    """Return the only item of ``xs``.

    Args:
        xs: An iterable, such as the result of `find`. With no item, or several, it is a
            ``ValueError``.

    >>> the(["cost"])
    'cost'
    >>> the([1, 2, 3])
    Traceback (most recent call last):
    ValueError: Expected exactly 1 item, got 3.
    """
    items = list(xs)
    if len(items) != 1:
        raise ValueError(f"Expected exactly 1 item, got {len(items)}.")
    return items[0]


def equizip(a: Iterable[T], b: Iterable[U]) -> list[tuple[T, U]]:
    """Return the list of pairs of two equally long iterables.

    Args:
        a: The first item of each pair.
        b: The second item of each pair. Another length than that of ``a`` is a ``ValueError``.

    >>> equizip("ab", range(2))
    [('a', 0), ('b', 1)]
    >>> equizip("ab", range(3))
    Traceback (most recent call last):
    ValueError: Expected equally long iterables, got 2 and 3 items.
    """
    xs, ys = list(a), list(b)
    if len(xs) != len(ys):
        raise ValueError(f"Expected equally long iterables, got {len(xs)} and {len(ys)} items.")
    return list(zip(xs, ys, strict=True))


def pack(arg: object) -> list[Any]:
    """Return a list or tuple as a new list, and anything else as a list of one."""
    return list(arg) if isinstance(arg, list | tuple) else [arg]


def unpack(arg: Any, singleton: bool = False) -> Any:
    """Undo `pack`: return the item of a list of one. ``singleton`` refuses other lengths."""
    if not isinstance(arg, list | tuple):
        return arg
    return the(arg) if singleton or len(arg) == 1 else list(arg)


def pairs(items: Any) -> list[tuple[Any, Any]]:
    """Return a mapping, an iterable of pairs or ``None`` as a list of pairs."""
    if items is None:
        return []
    return [(key, value) for key, value in (items.items() if hasattr(items, "items") else items)]


def dict_subset(
    dict_: MutableMapping[T, U], keys: Iterable[T], pop: bool = False, must_have: bool = True
) -> OrderedDict[T, U]:
    """Return the entries of ``keys``, in that order. ``pop`` takes them out of ``dict_``."""
    subset = OrderedDict((key, dict_[key]) for key in keys if must_have or key in dict_)
    for key in subset if pop else ():
        del dict_[key]
    return subset

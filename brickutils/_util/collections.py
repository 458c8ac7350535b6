"""Helpers for lists, dictionaries and namespaces."""

import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, MutableSequence
from reprlib import recursive_repr
from typing import Any, Self, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def dedup(xs: Iterable[T], equal: Callable[[T, T], Any] = operator.is_) -> list[T]:
    """Return the first occurrences in ``xs``, in order.

    By identity this takes linear time. Any other is called as ``equal(new, kept)``.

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

    >>> equizip("ab", range(2))
    [('a', 0), ('b', 1)]
    >>> equizip("ab", range(3))
    Traceback (most recent call last):
    ValueError: Expected equally long iterables, got 2 and 3 items.
    """
    left, right = list(a), list(b)
    if len(left) != len(right):
        raise ValueError(
            f"Expected equally long iterables, got {len(left)} and {len(right)} items."
        )
    return list(zip(left, right, strict=True))


def pack(arg: Any) -> list[Any]:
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


def dict_subset(dict_: Any, keys: Iterable[Any], pop: bool = False, must_have: bool = True) -> Any:
    """Return the entries of ``keys``, in that order. ``pop`` takes them out of ``dict_``."""
    subset = OrderedDict((key, dict_[key]) for key in keys if must_have or key in dict_)
    for key in subset if pop else ():
        del dict_[key]
    return subset


def dict_union(*dicts: Mapping[Any, Any], **kwargs: Any) -> Any:
    """Merge dictionaries that share no key."""
    union: dict[Any, Any] = OrderedDict() if dicts and isinstance(dicts[0], OrderedDict) else {}
    for entries in (*dicts, kwargs):
        if shared := [key for key in entries if key in union]:
            raise ValueError(f"These keys are in more than one dictionary: {shared}")
        union.update(entries)
    return union


class Scope:
    """An ordered namespace whose values are both attributes and items.

    An attribute that starts with ``_`` is no item. An item named ``keys`` is read as
    ``scope["keys"]``, since ``dict`` and ``**`` need the method. Scopes compare by identity.

    >>> scope = Scope(x=1)
    >>> scope["y"] = 2
    >>> scope.y, len(scope), list(scope), dict(scope)
    (2, 2, ['x', 'y'], {'x': 1, 'y': 2})
    """

    __items: dict[str, Any]

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        # Unpickling, and a subclass's __init__, may use the items before __init__ has run.
        scope = super().__new__(cls)
        scope.__items = {}
        return scope

    def __init__(self, /, **values: Any) -> None:
        self.__items.update(values)

    def keys(self) -> KeysView[str]:
        """Return the names, in the order in which they were first set."""
        return self.__items.keys()

    def __getattr__(self, name: str) -> Any:
        if name not in self.__items:
            raise AttributeError(f"The scope has no {name!r}; it has {list(self)}.")
        return self.__items[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self.__items[name] = value

    def __delattr__(self, name: str) -> None:
        if name in self.__items and name not in vars(self):
            del self.__items[name]
        else:
            super().__delattr__(name)

    def __getitem__(self, name: str) -> Any:
        return self.__items[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.__items[name] = value

    def __delitem__(self, name: str) -> None:
        del self.__items[name]

    def __contains__(self, name: object) -> bool:
        return name in self.__items

    def __iter__(self) -> Iterator[str]:
        return iter(self.__items)

    def __len__(self) -> int:
        return len(self.__items)

    def __copy__(self) -> Self:
        twin = self.__new__(type(self))
        vars(twin).update(vars(self))
        twin.__items = dict(self.__items)
        return twin

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in self if isinstance(name, str))]

    @recursive_repr()
    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.__items.items())
        return f"{type(self).__name__}({values})"


class AnnotatingList(MutableSequence[Any]):
    """A list that calls ``_setitem`` for each item that enters, and ``_delitem`` as one leaves."""

    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self._items: list[Any] = []
        self.extend(() if items is None else items)

    def _setitem(self, key: int, value: Any) -> None:
        """Called before ``value`` enters at ``key``."""

    def _delitem(self, key: int) -> None:
        """Called before the item at ``key`` leaves."""

    def insert(self, key: int, value: Any) -> None:
        self._setitem(key, value)
        self._items.insert(key, value)

    def __setitem__(self, key: Any, value: Any) -> None:
        items = list(self._items)
        items[key] = value
        previous = list(self._items)
        self.clear()
        try:
            self.extend(items)
        except Exception:
            self.clear()
            self.extend(previous)
            raise

    def __delitem__(self, key: Any) -> None:
        indices = range(len(self))[key]
        for index in sorted(indices, reverse=True) if isinstance(indices, range) else [indices]:
            self._delitem(index)
            del self._items[index]

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == other

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self._items)

"""A list that is told of each item that enters or leaves it."""

from collections.abc import Iterable, MutableSequence
from typing import Any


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

    def __setitem__(self, key: int | slice, value: Any) -> None:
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

    def __delitem__(self, key: int | slice) -> None:
        indices = range(len(self))[key]
        for index in sorted(indices, reverse=True) if isinstance(indices, range) else [indices]:
            self._delitem(index)
            del self._items[index]

    def __getitem__(self, key: int | slice) -> Any:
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

"""A namespace that is also a mapping."""

from collections.abc import Iterator, KeysView
from reprlib import recursive_repr
from typing import Any, Self


class Scope:
    """An ordered namespace whose values are both attributes and items.

    An attribute that starts with ``_`` is no item. An item named ``keys`` is read as
    ``scope["keys"]``, since ``dict`` and ``**`` need the method. Scopes compare by identity.

    Args:
        **values: The first items, by name.

    >>> scope = Scope(x=1)
    >>> scope["y"] = 2
    >>> scope.y, len(scope), list(scope), dict(scope)
    (2, 2, ['x', 'y'], {'x': 1, 'y': 2})
    """

    __items: dict[str, Any]

    def __new__(cls, /, *args: object, **kwargs: object) -> Self:
        # Unpickling, and a subclass's __init__, may use the items before __init__ has run.
        scope = super().__new__(cls)
        scope.__items = {}
        return scope

    def __init__(self, /, **values: object) -> None:
        self.__items.update(values)

    def keys(self) -> KeysView[str]:
        """Return the names, in the order in which they were first set."""
        return self.__items.keys()

    def __getattr__(self, name: str) -> Any:
        if name not in self.__items:
            raise AttributeError(f"The scope has no {name!r}; it has {list(self)}.")
        return self.__items[name]

    def __setattr__(self, name: str, value: object) -> None:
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

    def __setitem__(self, name: str, value: object) -> None:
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

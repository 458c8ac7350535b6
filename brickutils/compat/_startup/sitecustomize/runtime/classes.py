"""Giving Python 2's classes the special methods that Python 3 calls."""

import abc
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

_RENAMED = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
}
HOOKS = frozenset([*_RENAMED, "__cmp__", "__eq__"])


def _calling(old: str) -> Callable[..., Any]:
    def hook(self: object, *others: object) -> object:
        result = getattr(type(self), old)(self, *others)
        return bool(result) if old == "__nonzero__" else result

    return hook


def _comparing(relation: Callable[[int, int], bool]) -> Callable[[Any, object], Any]:
    def hook(self: Any, other: object) -> object:
        sign = type(self).__cmp__(self, other)
        return sign if sign is NotImplemented else relation(sign, 0)

    return hook


def with_new_hooks(cls: type) -> type:
    own = vars(cls)
    added = {
        new: _calling(old)
        for old, new in _RENAMED.items()
        if isinstance(own.get(old), FunctionType) and new not in own
    }
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        if getattr(cls, hook := f"__{name}__") is not getattr(object, hook):
            continue
        if hasattr(cls, "__cmp__"):
            added[hook] = _comparing(getattr(operator, name))
        elif name == "ne" and "__eq__" in own:
            # It did not follow from __eq__.
            added[hook] = lambda self, other: NotImplemented
    for name, method in added.items():
        type.__setattr__(cls, name, method)
    return abc.update_abstractmethods(cls)


def still_hashable(cls: type) -> type:
    """Take back the ``__hash__ = None`` that Python 3 puts beside an ``__eq__``."""
    if vars(cls).get("__hash__", True) is None:
        type.__delattr__(cls, "__hash__")
    return cls


def by_own_metaclass(name: str, bases: tuple[type, ...], body: dict[str, Any]) -> object:
    return body.get("__metaclass__", type)(name, bases, body)


def metaclass_of_module() -> object:
    return sys._getframe(1).f_globals.get("__metaclass__", type)

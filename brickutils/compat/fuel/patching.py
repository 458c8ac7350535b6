"""Ways to add to a native class in place, so that it stays the same object."""

import functools
from collections.abc import Callable
from typing import Any


def wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Have ``wrapper(method, self, ...)`` run in place of a method, under the same signature."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, *args, **kwargs)

    setattr(owner, name, wrapped)


def offer(owner: type, **attributes: Any) -> None:
    """Add attributes to a class."""
    for name, value in attributes.items():
        setattr(owner, name, value)


def rename(kwargs: dict[str, Any], old: str, new: str) -> None:
    """Move a keyword argument from its old name to its new one."""
    if old in kwargs:
        if new in kwargs:
            raise TypeError(f"Give {new}= or its older spelling {old}=, not both.")
        kwargs[new] = kwargs.pop(old)


class Computed:
    """Like a property, except that a subclass may assign an attribute of the same name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self.compute(instance)

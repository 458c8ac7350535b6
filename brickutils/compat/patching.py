"""Ways to add an old spelling to a native class in place, so that it stays the same object."""

import functools
from collections.abc import Callable
from typing import Any


class Computed:
    """Like a property, except that a subclass may keep something of its own under the name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self.compute(instance)


class _Alias:
    """As `Computed`, and it also stands for its target on the class."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return getattr(owner if instance is None else instance, self.target)


def offer(owner: type, **attributes: Any) -> None:
    """Add attributes to a class."""
    for name, value in attributes.items():
        setattr(owner, name, value)


def add_aliases(owner: type, **renames: str) -> None:
    """Give ``owner`` each old name, as another name for the attribute that it is paired with."""
    offer(owner, **{old: _Alias(new) for old, new in renames.items()})


def rename(kwargs: dict[str, Any], old: str, new: str) -> None:
    """Move a keyword argument from its old name to its new one."""
    if old in kwargs:
        if new in kwargs:
            raise TypeError(f"Give {new}= or its older spelling {old}=, not both.")
        kwargs[new] = kwargs.pop(old)


def add_keywords(owner: type, method: str = "__init__", **renames: str) -> None:
    """Have a method of ``owner`` take each old keyword for the one that it is paired with."""

    def translate(native: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for old, new in renames.items():
            rename(kwargs, old, new)
        return native(self, *args, **kwargs)

    wrap(owner, method, translate)


def wrap(owner: type, method: str, wrapper: Callable[..., Any]) -> None:
    """Have a method call ``wrapper(native, self, ...)``. Its signature stays the native one."""
    native = getattr(owner, method)

    @functools.wraps(native)
    def wrapped(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(native, self, *args, **kwargs)

    setattr(owner, method, wrapped)


def on_subclass(owner: Any, hook: Callable[[Any], None]) -> None:
    """Call ``hook`` with each class that is derived from ``owner`` from now on."""

    def __init_subclass__(cls: Any, /, **kwargs: Any) -> None:
        super(owner, cls).__init_subclass__(**kwargs)
        hook(cls)

    owner.__init_subclass__ = classmethod(__init_subclass__)

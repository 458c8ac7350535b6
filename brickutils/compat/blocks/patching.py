"""Ways to add an old spelling to a native class."""

import functools
from collections.abc import Callable
from typing import Any


def add_aliases(owner: type, **renames: str) -> None:
    """Give ``owner`` each old name, as another name for the attribute that it is paired with."""
    for old, new in renames.items():
        setattr(owner, old, _Alias(new))


class _Alias:
    """Not a property, so that a subclass can keep something of its own under the old name."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return getattr(owner if instance is None else instance, self.target)


def add_keywords(owner: type, method: str = "__init__", **renames: str) -> None:
    """Have a method of ``owner`` take each old keyword for the one that it is paired with."""

    def translate(native: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for old in renames.keys() & kwargs.keys():
            if renames[old] in kwargs:
                raise TypeError(f"{type(self).__name__} got both {old}= and {renames[old]}=.")
            kwargs[renames[old]] = kwargs.pop(old)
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

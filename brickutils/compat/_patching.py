"""The two ways to be old: a spelling is added to the native class, and a meaning is a subclass.

What is added in place may only accept what was an error, and was no mistake, before.
"""

import functools
from abc import ABCMeta
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
Method = Callable[..., Any]


class StandsForNative(ABCMeta):
    """For a subclass here that has its first base's name, and so takes its place in the facade.

    Native objects count as its instances, since native code makes many that a script meets.
    """

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance)) or super().__instancecheck__(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        native = native_of(cls)
        return super().__subclasscheck__(subclass) if native is None else native in subclass.__mro__


def native_of(older: object) -> type | None:
    """Return the native class that ``older`` stands for, if it does."""
    if not isinstance(older, StandsForNative) or not older.__module__.startswith(__package__):
        return None
    return older.__bases__[0] if older.__bases__[0].__name__ == older.__name__ else None


def with_descendants(namespace: dict[str, Any], *packages: ModuleType) -> list[str]:
    """Give the public classes of ``packages`` the old meanings of their bases in ``namespace``.

    Each gets a subclass there, in which every old base comes just before its native one. Return
    the names of all classes in ``namespace`` that stand for native ones.
    """
    older = {native_of(x): x for x in namespace.values() if native_of(x)}

    def facade(native: type) -> type | None:
        if native not in older:
            if not (bases := list(filter(None, map(facade, native.__bases__)))):
                return None
            body = {"__module__": namespace["__name__"]}
            older[native] = StandsForNative(native.__name__, (native, *bases), body)
            namespace[native.__name__] = older[native]
        return older[native]

    for package in packages:
        for name in package.__all__:
            if isinstance(found := getattr(package, name), type):
                facade(found)
    return [x.__name__ for x in older.values()]


def same_signature(native: Method) -> Callable[[Any], Any]:
    """Have a method that passes its arguments on show those of ``native``."""
    return functools.wraps(native, assigned=())


class Computed:
    """Like a property, except that a subclass may keep something of its own under the name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else self.compute(instance)


class _Alias:
    """As `Computed`, and it also stands for its target on the class."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return getattr(owner if instance is None else instance, self.target)


def offer(owner: type, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def add_aliases(owner: type, **renames: str) -> None:
    """Give ``owner`` each old name, as another name for the attribute that it is paired with."""
    offer(owner, **{old: _Alias(new) for old, new in renames.items()})


def either(**spellings: T) -> T | None:
    """Return the one that is given of several arguments that mean the same."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Give {' or '.join(spellings)}, which mean the same, and not both.")
    return given[0] if given else None


def rename(kwargs: dict[str, Any], old: str, new: str) -> None:
    if old in kwargs:
        if new in kwargs:
            raise TypeError(f"Give {new}= or its older spelling {old}=, not both.")
        kwargs[new] = kwargs.pop(old)


def add_keywords(owner: type, method: str = "__init__", **renames: str) -> None:
    """Have a method of ``owner`` take each old keyword for the one that it is paired with."""

    def translate(native: Method, self: object, /, *args: Any, **kwargs: Any) -> object:
        for old, new in renames.items():
            rename(kwargs, old, new)
        return native(self, *args, **kwargs)

    wrap(owner, method, translate)


def wrap(owner: Any, method: str, wrapper: Method) -> None:
    """Have a method call ``wrapper(native, self, ...)``. Its signature stays the native one."""
    own = getattr(owner, method) if method in vars(owner) else None

    @functools.wraps(getattr(owner, method))
    def wrapped(self: object, /, *args: Any, **kwargs: Any) -> object:
        # A base may get its old spellings only later.
        native = own or getattr(super(owner, owner), method)
        return wrapper(native, self, *args, **kwargs)

    setattr(owner, method, wrapped)


def on_subclass(owner: Any, hook: Callable[[Any], None]) -> None:
    """Call ``hook`` with each class that is derived from ``owner`` from now on."""

    def __init_subclass__(cls: type, /, **kwargs: Any) -> None:
        super(owner, cls).__init_subclass__(**kwargs)
        hook(cls)

    owner.__init_subclass__ = classmethod(__init_subclass__)

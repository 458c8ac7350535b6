"""Attributes that a dataset loads on first use, and leaves out of its pickle."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


def lazy_property_factory(lazy_property: str) -> tuple[Callable[..., Any], Callable[..., None]]:
    """Return the getter and the setter of an attribute that its object's ``load()`` sets."""
    stored = f"_{lazy_property}"

    def get(self: Any) -> object:
        if stored not in vars(self):
            self.load()
        if stored not in vars(self):
            raise ValueError(f"{type(self).__name__}.load() must set {lazy_property}.")
        return vars(self)[stored]

    def set_(self: object, value: object) -> None:
        vars(self)[stored] = value

    return get, set_


def do_not_pickle_attributes(*lazy_properties: str) -> Callable[[T], T]:
    """Decorate a class whose ``load()`` sets these attributes: on first use, and after unpickling.

    >>> @do_not_pickle_attributes("table")
    ... class Squares:
    ...     def load(self):
    ...         self.table = [i * i for i in range(4)]
    >>> squares = Squares()
    >>> squares.table, squares.__getstate__()
    ([0, 1, 4, 9], {})
    """
    left_out = {f"_{name}" for name in lazy_properties}

    def decorate(cls: Any) -> Any:
        if not hasattr(cls, "load"):
            raise ValueError(f"{cls.__name__} needs a method load() that sets {lazy_properties}.")
        whole_state = cls.__getstate__

        def get_state(self: object) -> dict[str, Any]:
            return {k: v for k, v in (whole_state(self) or {}).items() if k not in left_out}

        for name in lazy_properties:
            setattr(cls, name, property(*lazy_property_factory(name)))
        cls.__getstate__ = get_state
        cls.lazy_attributes = (*getattr(cls, "lazy_attributes", ()), *lazy_properties)
        return cls

    return decorate

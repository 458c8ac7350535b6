"""Showing and forwarding the attributes of an object."""

import functools
import operator
from typing import Any


def repr_attrs(instance: object, *attrs: str) -> str:
    """Return the default ``repr`` of ``instance``, with those of ``attrs`` that it has."""
    shown = ", ".join(f"{a}={getattr(instance, a)}" for a in attrs if hasattr(instance, a))
    return object.__repr__(instance)[:-1] + (f": {shown}>" if shown else ">")


def alias(target: str) -> Any:
    """Return a property that reads and writes another attribute, such as ``"linear.dim"``."""
    *owners, name = target.split(".")
    return property(
        operator.attrgetter(target),
        lambda self, value: setattr(functools.reduce(getattr, owners, self), name, value),
        doc=f"The same as ``{target}``.",
    )

"""Checks that a compiled function makes on what it is given, on every back end."""

from collections.abc import Mapping

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

# Resizing an image can leave its pixels just outside their range.
_ROUNDING = 1e-4


def not_negative(indices: Variable, message: str) -> Variable:
    """Return ``indices``, or raise an ``IndexError`` where NumPy would count from the end."""
    if indices.dtype.startswith(("uint", "bool")):
        return indices
    return CheckAndRaise(IndexError, message)(indices, (indices >= 0).all())


def within_unit_range(values: Variable, message: str) -> Variable:
    """Return ``values``, or raise a ``ValueError`` unless they lie from 0 to 1. NaN passes."""
    outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
    return CheckAndRaise(ValueError, message)(values, (~outside).all())


def same_sizes(variables: Mapping[str, Variable], ndim: int, message: str) -> list[Variable]:
    """Return ``variables``, or raise a ``ValueError`` unless their first ``ndim`` axes agree.

    Each result carries the check, which so is made whichever of them is used.
    """
    first, *others = values = list(variables.values())
    if any(len({x.type.shape[axis] for x in values} - {None}) > 1 for axis in range(ndim)):
        raise ValueError(f"{message}. Got {shapes_of(variables)}.")
    agree = [pt.eq(x.shape[axis], first.shape[axis]) for x in others for axis in range(ndim)]
    return [CheckAndRaise(ValueError, message)(x, *agree) for x in values] if agree else values


def shapes_of(variables: Mapping[str, Variable]) -> str:
    """Spell what is known of the shapes before there are values."""
    shapes = {name: str(x.type.shape).replace("None", "?") for name, x in variables.items()}
    return " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())

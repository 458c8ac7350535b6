"""Exponentials, and their sums in a form that cannot overflow."""

import functools
from typing import NamedTuple

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum

from brickutils.engine._dtypes import is_real
from brickutils.engine._passes.matching import kind_of, operands

_MAX_TERMS = 32


def exponent_of(x: Variable | None) -> Variable | None:
    """Return ``y`` if ``x`` is ``exp(y)``."""
    found = [] if x is None else operands(x, ps.Exp)
    return found[0] if found and is_real(found[0]) else None


def axes_of(node: Apply) -> tuple[int, ...]:
    return tuple(range(node.inputs[0].ndim) if node.op.axis is None else node.op.axis)


class Scaled(NamedTuple):
    """A sum of the exponentials ``terms``, as ``exp(shift) · rest``."""

    terms: list[Variable]
    shift: Variable
    rest: Variable


def as_scaled(x: Variable) -> Scaled | None:
    """Return ``x`` in that form, if it is a sum of exponentials."""
    kind, inputs = kind_of(x), x.owner.inputs if x.owner else []
    if kind is DimShuffle and (inner := as_scaled(inputs[0])) is not None:
        return Scaled(inner.terms, x.owner.op(inner.shift), x.owner.op(inner.rest))
    while kind is ps.Add and kind_of(inputs[0]) is ps.Add and len(inputs) < _MAX_TERMS:
        inputs = [*inputs[0].owner.inputs, *inputs[1:]]
    exponents = [exponent_of(term) for term in inputs] if kind in (Sum, ps.Add) else [None]
    if None in exponents:
        return None
    if kind is Sum:
        shift = _finite(pt.max(exponents[0], axes_of(x.owner)))
        rest = x.owner.op(pt.exp(exponents[0] - pt.expand_dims(shift, axes_of(x.owner))))
    else:
        shift = _finite(functools.reduce(pt.maximum, exponents))
        rest = pt.add(*(pt.exp(exponent - shift) for exponent in exponents))
    return Scaled(inputs, shift, rest)


def _finite(x: Variable) -> Variable:
    return pt.switch(pt.isinf(x), pt.constant(0, dtype=x.dtype), x)

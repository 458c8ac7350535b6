"""Rules for elementwise operations. Each is exact, but that it may keep out a NaN."""

import functools
from collections import Counter

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc

from brickutils.engine._passes.exponentials import is_real
from brickutils.engine._passes.matching import (
    is_plain_addition,
    is_zero,
    kind_of,
    number_of,
    operands,
)
from brickutils.engine._passes.rewriting import rebuilt
from brickutils.engine._passes.sizes import Origins, size_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import WRITES

_POWERS = {
    0: pt.ones_like,
    1: lambda x: x,
    2: pt.sqr,
    3: lambda x: pt.sqr(x) * x,
    4: lambda x: pt.sqr(pt.sqr(x)),
    0.5: pt.sqrt,
    -1: pt.reciprocal,
    -2: lambda x: pt.reciprocal(pt.sqr(x)),
    -0.5: lambda x: pt.reciprocal(pt.sqrt(x)),
}
_MAX_FACTORS = 8
_MISFIT = CheckAndRaise(
    ValueError,
    "An elementwise operation got operands of different shapes, one of them made by zeros, ones "
    "or alloc. They must be equal, but for axes whose type has the size 1",
)


def elementwise(node: Apply, origins: Origins) -> Variable | None:
    """Return a simpler form of an ``Elemwise`` with one result."""
    (x,), inputs = node.outputs, node.inputs
    if (kind := kind_of(x)) is ps.Second:
        like, value = inputs
        if value.type.broadcastable == x.type.broadcastable:
            return value
        return pt.second(like.owner.inputs[0], value) if _is_filled_like(like) else None
    if kind in (ps.Add, ps.Sub, ps.Mul, ps.Neg) and (sparse := _with_sparse(x)) is not None:
        return sparse
    if (outside := _outside_fills(node, origins)) is not None:
        return outside
    numbers = [number_of(y) for y in inputs]
    if kind is ps.Cast and inputs[0].dtype == x.dtype:
        return inputs[0]
    if kind is ps.Neg and (inner := operands(inputs[0], ps.Neg)):
        return inner[0]
    if kind is ps.Switch and numbers[0] is not None:
        return _spread(inputs[1 if numbers[0] else 2], inputs[1:])
    if kind in (ps.EQ, ps.Minimum, ps.Maximum) and inputs[0] is inputs[1]:
        return (
            inputs[0]
            if kind is not ps.EQ
            else None
            if is_real(inputs[0])
            else pt.ones_like(inputs[0], "bool")
        )
    if kind is ps.Mul and 0 in numbers:
        return _spread(inputs[numbers.index(0)], inputs)
    if kind in (ps.Add, ps.Mul, ps.Sub, ps.TrueDiv):
        neutral, is_ordered = kind in (ps.Mul, ps.TrueDiv), kind in (ps.Sub, ps.TrueDiv)
        kept = [y for i, y in enumerate(inputs) if numbers[i] != neutral or (is_ordered and not i)]
        if 0 < len(kept) < len(inputs):
            kept = [pt.cast(y, x.dtype) for y in kept]
            return node.op(*kept) if kept[1:] else kept[0]
    if not is_real(x):
        return None
    if kind is ps.Pow and numbers[1] in _POWERS:
        return _POWERS[numbers[1]](pt.cast(inputs[0], x.dtype))
    if kind in (ps.Mul, ps.TrueDiv) and (switched := _inside_switch(node)) is not None:
        return switched
    return _without_common_factor(x) if kind is ps.TrueDiv else None


def _is_filled_like(x: Variable) -> bool:
    return kind_of(x) is ps.Second and x.owner.inputs[0].broadcastable == x.broadcastable


def _spread(value: Variable, likes: Variables) -> Variable:
    """Return ``value``, broadcast against all of ``likes``."""
    for like in likes:
        if any(map(np.greater, value.type.broadcastable, like.type.broadcastable)):
            value = pt.second(like, value)
    return value


def _outside_fills(node: Apply, origins: Origins) -> Variable | None:
    """Compute on what an operand is filled with, and fill with the result if need be."""
    inputs = list(node.inputs)
    for i, x in enumerate(inputs):
        if kind_of(x) is ps.Second:
            like, inputs[i] = x.owner.inputs
            return _spread(node.op(*inputs), [like])
        if kind_of(x) is not Alloc:
            continue
        value, *sizes = x.owner.inputs
        inputs[i] = pt.atleast_Nd(value, n=x.ndim)
        if all(all(y.broadcastable) for j, y in enumerate(inputs) if j != i):
            return pt.alloc(node.op(*inputs), *sizes)
        filled = [k for k in range(x.ndim) if inputs[i].broadcastable[k] > x.broadcastable[k]]
        bearers = [next((y for y in inputs if not y.broadcastable[k]), None) for k in filled]
        if None not in bearers:
            pairs = zip(filled, bearers, strict=True)
            doubts = [
                pt.eq(sizes[k], size_of(y, k))
                for k, y in pairs
                if not origins.is_size(sizes[k], y, k)
            ]
            result = node.op(*inputs)
            return _MISFIT(result, *doubts) if doubts else result
        inputs[i] = x
    return None


def _is_sparse(x: Variable) -> bool:
    """Whether ``x`` is zero but for what has been added to some entries, as a slice's gradient."""
    return kind_of(x) in WRITES and is_plain_addition(x.owner.op) and is_zero(x.owner.inputs[0])


def _with_sparse(x: Variable) -> Variable | None:
    """Work on the entries that were added, and not on all the zeros around them."""
    kind, inputs = kind_of(x), x.owner.inputs
    for i, y in enumerate(inputs):
        if not _is_sparse(y) or (y.dtype, y.broadcastable) != (x.dtype, x.broadcastable):
            continue
        others, (zeros, values, *index) = [*inputs[:i], *inputs[i + 1 :]], y.owner.inputs
        values = pt.cast(values, x.dtype)
        if kind is ps.Neg or (kind is ps.Mul and all(all(z.broadcastable) for z in others)):
            scaled = x.owner.op(values, *(z.dimshuffle(()) for z in others))
            return rebuilt(y.owner, [zeros, scaled, *index])[0]
        if kind is ps.Add or (kind is ps.Sub and i):
            # Adding the zeros keeps the check of the shapes.
            total = functools.reduce(pt.add, [*others, zeros])
            return rebuilt(y.owner, [total, -values if kind is ps.Sub else values, *index])[0]
    return None


def _inside_switch(node: Apply) -> Variable | None:
    """Leave zero what a switch has made so, as in its gradient, whatever then multiplies it."""
    is_product = kind_of(node.outputs[0]) is ps.Mul
    for i, x in enumerate(node.inputs if is_product else node.inputs[:1]):
        if kind_of(x) is not ps.Switch:
            continue
        condition, *sides = x.owner.inputs
        if 0 in (numbers := [number_of(side) for side in sides]):
            other = 1 - numbers.index(0)
            sides[other] = node.op(*node.inputs[:i], sides[other], *node.inputs[i + 1 :])
            return pt.switch(condition, *sides)
    return None


def _factors(x: Variable) -> Variables:
    found: Variables = []
    todo = [x]
    while todo:
        if kind_of(y := todo.pop()) is ps.Mul and len(found) + len(todo) < _MAX_FACTORS:
            todo += reversed(y.owner.inputs)
        else:
            found.append(y)
    return found


def _without_common_factor(x: Variable) -> Variable | None:
    """Cancel, as the gradient of a squared norm needs where that is zero."""
    above, below = (Counter(_factors(y)) for y in x.owner.inputs)
    if not (common := Counter({y: n for y, n in (above & below).items() if number_of(y) is None})):
        return None
    one = pt.constant(1, dtype=x.dtype)
    top, bottom = (
        functools.reduce(pt.mul, (side - common).elements(), one) for side in (above, below)
    )
    return _spread(pt.atleast_Nd(top / bottom, n=x.ndim), list(common))

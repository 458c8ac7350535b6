"""Keeping logarithms of exponentials finite, and their gradients."""

import functools

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Max, Sum
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._dtypes import is_real
from brickutils.engine._passes.cancelling import cancelled
from brickutils.engine._passes.exponentials import as_scaled, axes_of, exponent_of
from brickutils.engine._passes.matching import (
    behind_views,
    beside_one,
    filling_of,
    kind_of,
    number_of,
    operands,
)
from brickutils.engine._passes.rewriting import of_arrays, rewritten
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Variables


def stabilized(outputs: Variables) -> Variables:
    """Serve the softmax, the logistic and one minus it, ``log(1 + x)`` and log-sum-exp."""
    kinds = {kind_of(node.outputs[0]) for node in nodes_of(outputs)}
    if kinds.isdisjoint({ps.Log, ps.Log1p, ps.Exp, ps.Sigmoid, Softmax}):
        return outputs
    # The second cancelling is for the logistics that the first has made.
    for rule in (_named, cancelled, cancelled, _logarithm):
        outputs = rewritten(outputs, of_arrays(rule))
    return outputs


def _negated(x: Variable) -> Variable:
    return x.owner.inputs[0] if kind_of(x) is ps.Neg else -x


def _complement(x: Variable) -> Variable | None:
    """Return ``1 - x``, for a logistic."""
    logits = operands(x, ps.Sigmoid)
    return pt.sigmoid(_negated(logits[0])) if logits and is_real(logits[0]) else None


def _named(x: Variable) -> Variable | None:
    """Return the function that ``x`` spells out."""
    if terms := operands(x, ps.Sub):
        if number_of(terms[0]) == 1:
            return behind_views(terms[1], _complement)
        if filling_of(ones := terms[0]) == 1 and terms[1].broadcastable == x.broadcastable:
            complement = behind_views(terms[1], _complement)
            sizes = [None if one else ones.shape[i] for i, one in enumerate(ones.broadcastable)]
            return None if complement is None else pt.specify_shape(complement, sizes)
        if number_of(terms[1]) == 1 and (exponent := exponent_of(terms[0])) is not None:
            return pt.expm1(exponent)
    if (other := beside_one(x)) is not None and kind_of(other) is ps.Neg:
        return behind_views(other.owner.inputs[0], _complement)
    if kind_of(x) not in (ps.TrueDiv, ps.Reciprocal):
        return None
    *above, below = x.owner.inputs
    exponents = [exponent_of(beside_one(factor)) for factor in operands(below, ps.Mul) or [below]]
    if None not in exponents:
        factors = [y for y in above if number_of(y) != 1]
        return functools.reduce(pt.mul, [*factors, *(pt.sigmoid(_negated(z)) for z in exponents)])
    # Shifted already, it may be the inside of a softmax, which must not become one again.
    return None if _is_shifted(exponent_of(x.owner.inputs[0])) else _as_softmax(x)


def _is_shifted(logits: Variable | None) -> bool:
    terms = [] if logits is None else operands(logits, ps.Sub)
    return any(operands(top, Max) for term in terms[1:] for top in operands(term, DimShuffle))


def _as_softmax(x: Variable) -> Variable | None:
    if kind_of(x) is not ps.TrueDiv:
        return None
    above, below = x.owner.inputs
    if (logits := exponent_of(above)) is None or kind_of(below) is not DimShuffle:
        return None
    total = below.owner.inputs[0]
    if operands(total, Sum) != [above] or not (axes := axes_of(total.owner)):
        return None
    kept = iter(range(total.ndim))
    order = ["x" if axis in axes else next(kept) for axis in range(logits.ndim)]
    is_aligned = list(below.owner.op.new_order) == order
    return pt.special.softmax(logits, axis=axes) if is_aligned else None


def _logarithm(x: Variable) -> Variable | None:
    if kind_of(x) not in (ps.Log, ps.Log1p) or not is_real(inner := x.owner.inputs[0]):
        return None
    if kind_of(x) is ps.Log:
        return behind_views(inner, _log_of)
    if (exponent := exponent_of(inner)) is not None:
        return pt.softplus(exponent)
    if kind_of(inner) is ps.Neg:
        if (exponent := exponent_of(inner.owner.inputs[0])) is not None:
            return pt.log1mexp(exponent)
        complement = behind_views(inner.owner.inputs[0], _complement)
        return None if complement is None else behind_views(complement, _log_of)
    return None


def _log_of(x: Variable) -> Variable | None:
    if (softmax := _as_softmax(x)) is not None:
        x = softmax
    if kind_of(x) is Softmax:
        return LogSoftmax(axis=x.owner.op.axis)(x.owner.inputs[0])
    if (logits := operands(x, ps.Sigmoid)) and is_real(logits[0]):
        return -pt.softplus(_negated(logits[0]))
    if (other := beside_one(x)) is not None:
        exponent = exponent_of(other)
        return pt.log1p(pt.cast(other, x.dtype)) if exponent is None else pt.softplus(exponent)
    if (exponent := exponent_of(x)) is not None:
        return exponent
    if (exponent := _exponent_of_one_minus(x)) is not None:
        return pt.log1mexp(exponent)
    if (scaled := as_scaled(x)) is not None:
        return scaled.shift + pt.log(scaled.rest)
    return None


def _exponent_of_one_minus(x: Variable) -> Variable | None:
    """Return ``y`` if ``x`` is ``1 - exp(y)``."""
    if (terms := operands(x, ps.Sub)) and number_of(terms[0]) == 1:
        return exponent_of(terms[1])
    inner = [y for negated in operands(x, ps.Neg) for y in operands(negated, ps.Expm1)]
    return inner[0] if inner else None

"""Writing out what an operation means for integers and booleans, where back ends would differ."""

import functools

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp

from brickutils.engine._passes.matching import kind_of, number_of

_ARITHMETIC = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Abs, ps.Sqr, ps.Pow)
_PROMOTING = (*_ARITHMETIC, ps.TrueDiv, ps.IntDiv, ps.Mod, ps.Maximum, ps.Minimum, ps.Clip)
_LOGIC = {ps.Add: pt.or_, ps.Mul: pt.and_}


def _is_discrete(x: Variable) -> bool:
    return x.dtype.startswith(("bool", "int", "uint"))


def explicit(x: Variable) -> Variable | None:
    """Return ``x`` with its operands in the dtype that it computes in."""
    kind, op, inputs = kind_of(x), x.owner.op, x.owner.inputs
    if kind is CumOp:
        # NumPy would keep a float32 total, which drifts, and return integers of another dtype.
        wide = "int64" if _is_discrete(x) else ps.upcast(x.dtype, "float64")
        return None if x.dtype in (wide, "uint64") else op(pt.cast(inputs[0], wide))
    if type(op) is not Elemwise:
        return None
    if x.dtype == "bool":
        return functools.reduce(_LOGIC[kind], inputs) if kind in _LOGIC and inputs[1:] else None
    is_function = isinstance(op.scalar_op, ps.UnaryScalarOp) and kind is not ps.Cast
    if kind in _PROMOTING or (is_function and kind.__module__.startswith("pytensor.")):
        promoted = [_promoted(y, x.dtype) if _is_discrete(y) else y for y in inputs]
        return None if promoted == inputs else op(*promoted)
    return None


def _promoted(x: Variable, dtype: str) -> Variable:
    # A number stays one, for rewrites to recognize.
    if x.dtype == dtype or (number := number_of(x)) is None:
        return pt.cast(x, dtype)
    return pt.constant(np.full(x.type.shape, number, dtype))

"""Running an operation's own Python code on whole arrays."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._dtypes import is_real
from brickutils.engine._types import Array, Storage

# For these, PyTensor would call Python once for each entry of an array. It casts the result.
_FORMS: dict[type, Callable[..., Any]] = {
    ps.Add: lambda *terms: functools.reduce(np.add, terms),
    ps.Mul: lambda *factors: functools.reduce(np.multiply, factors),
    ps.Cast: np.array,
    ps.Identity: np.array,
    ps.Second: lambda like, value: np.broadcast_arrays(like, value)[1].copy(),
    # Not numpy.clip, which differs where the bounds cross.
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Softplus: lambda x: np.logaddexp(0, x),
}


class _WholeArrays:
    """A NumPy function where ``Elemwise`` expects a ufunc."""

    nout = 1

    def __init__(self, function: Callable[..., Any], dtype: str | None) -> None:
        self.function, self.dtype = function, dtype

    def __call__(self, *arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(*(np.asarray(x, self.dtype) for x in arrays))


def on_whole_arrays(node: Apply) -> Op:
    """Return the Op, or a copy that needs no Python loop over entries."""
    if not isinstance(op := node.op, Elemwise) or (kind := type(op.scalar_op)) not in _FORMS:
        return op
    op = copy.copy(op)
    op.ufunc = _WholeArrays(
        _FORMS[kind], None if kind in (ps.Cast, ps.Second) else node.outputs[0].dtype
    )
    return op


def direct_call(node: Apply) -> Callable[..., Any] | None:
    """Return the function that a prepared ``Elemwise`` calls, if that needs no more than arrays."""
    op = node.op
    if type(op) is not Elemwise or node.nout > 1 or op.inplace_pattern:
        return None
    if op.nfunc and node.nin == op.nfunc_spec[1]:
        # PyTensor has a signature for these, which keeps NumPy from float16.
        widens = not is_real(node.inputs[0]) and is_real(node.out)
        return None if widens and isinstance(op.nfunc, np.ufunc) else op.nfunc
    return op.ufunc if isinstance(op.ufunc, _WholeArrays) else None


def performed(node: Apply, inputs: list[Any]) -> list[Any]:
    """Return the outputs of a node that has no graph inside."""
    node = Apply(on_whole_arrays(node), node.inputs, [x.type() for x in node.outputs])
    outputs: list[Storage] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, inputs, outputs)
    return [value for (value,) in outputs]

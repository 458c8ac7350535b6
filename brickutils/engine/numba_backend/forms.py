"""How each Op is computed: by an expression in place, by a kernel, or else by its ``perform``."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import DeepCopyOp
from pytensor.graph.basic import Apply, Constant
from pytensor.ifelse import IfElse
from pytensor.raise_op import Assert, CheckAndRaise
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot, Max, Min, Sum
from pytensor.tensor.shape import Reshape, Shape_i
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.subtensor import Subtensor, unflatten_index_variables

from brickutils.engine.backends import fitted_to_numpy
from brickutils.engine.convolution import (
    Convolution,
    ConvolutionFilterGradient,
    ConvolutionInputGradient,
)
from brickutils.engine.numba_backend import convolution, pooling, products, reductions
from brickutils.engine.numba_backend.elementwise import elementwise
from brickutils.engine.pooling import Pool, Unpool

# An expression with a field for each input, in which `np` is NumPy; or a function of the inputs.
Form = str | Callable[..., Any]
_REALS = ("float32", "float64")


def _dimshuffle(node: Apply) -> Form:
    op, ndim = node.op, node.inputs[0].ndim
    order = [*op.shuffle, *op.drop]
    transposed = "{0}" if order == list(range(ndim)) else f"{{0}}.transpose{tuple(order)}"
    index = ["None" if axis == "x" else ":" for axis in op.new_order] + ["0"] * len(op.drop)
    return f"{transposed}[{', '.join([*index, '...'])}]" if op.augment or op.drop else transposed


def _subtensor(node: Apply) -> Form:
    def written(entry: Any) -> str:
        if not isinstance(entry, slice):
            return entry
        return ":".join(part or "" for part in (entry.start, entry.stop, entry.step))

    fields = [
        str(int(x.data)) if isinstance(x, Constant) else f"{{{i}}}"
        for i, x in enumerate(node.inputs[1:], 1)
    ]
    entries = map(written, unflatten_index_variables(fields, node.op.idx_list))
    return f"{{0}}[{', '.join([*entries, '...'])}]"


def _make_vector(node: Apply) -> Form:
    fields = ", ".join(f"{{{i}}}" for i in range(len(node.inputs)))
    return f"np.array([{fields}], {node.op.dtype!r})"


def _check(node: Apply) -> Form:
    def checked(value: Any, *conditions: Any) -> Any:
        if not all(conditions):
            raise node.op.exc_type(node.op.msg)
        return value

    return checked


def _choice(node: Apply) -> Form:
    count = len(node.outputs)

    def choose(condition: Any, *values: Any) -> Any:
        chosen = values[:count] if condition else values[count:]
        # Only the first branch may be returned as a view.
        chosen = chosen if condition and node.op.view_map else tuple(map(copy.deepcopy, chosen))
        return chosen if count > 1 else chosen[0]

    return choose


def _reduction(node: Apply) -> Form | None:
    op, (x,), (result,) = node.op, node.inputs, node.outputs
    axes = tuple(range(x.ndim) if op.axis is None else op.axis)
    if isinstance(op, Sum) and x.dtype == result.dtype in _REALS:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        first = min(kept, default=0)
        if kept == list(range(first, first + len(kept))):
            return reductions.sum_keeping(first, first + len(kept))
    reduce, accumulator = op.ufunc.reduce, op.acc_dtype or result.dtype
    return lambda x: np.asarray(reduce(x, axes, accumulator), result.dtype)


def _softmax(node: Apply) -> Form | None:
    (x,) = node.inputs
    if node.op.axis != (x.ndim - 1,) or x.dtype not in _REALS:
        return None
    return functools.partial(reductions.softmax, logarithm=isinstance(node.op, LogSoftmax))


def _product(node: Apply) -> Form | None:
    a, b = node.inputs if isinstance(getattr(node.op, "core_op", node.op), Dot) else (None, None)
    if a is None or b is None or not a.dtype == b.dtype == node.outputs[0].dtype:
        return None
    return products.dot if a.ndim == 2 else products.matmul


def _method(kernel: Callable[..., Any]) -> Callable[[Apply], Form]:
    return lambda node: functools.partial(kernel, node.op)


# By exact type, since a subclass may compute something else.
_FORMS: dict[type, Callable[[Apply], Form | None]] = {
    Elemwise: elementwise,
    DimShuffle: _dimshuffle,
    Subtensor: _subtensor,
    MakeVector: _make_vector,
    IfElse: _choice,
    Shape_i: lambda node: f"np.array({{0}}.shape[{node.op.i}])",
    Reshape: lambda node: "{0}.reshape({1})",
    ScalarFromTensor: lambda node: "{0}[()]",
    DeepCopyOp: lambda node: "{0}.copy()" if _is_tensor(node.inputs[0]) else None,
    **dict.fromkeys([Assert, CheckAndRaise], _check),
    **dict.fromkeys([Sum, Max, Min, All], _reduction),
    **dict.fromkeys([Softmax, LogSoftmax], _softmax),
    **dict.fromkeys([Dot, Blockwise], _product),
    Convolution: _method(convolution.convolve),
    ConvolutionInputGradient: _method(convolution.input_gradient),
    ConvolutionFilterGradient: _method(convolution.filter_gradient),
    Pool: _method(pooling.pool),
    Unpool: _method(pooling.unpool),
}


def fast_form(node: Apply) -> Form | None:
    """Return this back end's own way to compute ``node``, if it has one."""
    return make(node) if (make := _FORMS.get(type(node.op))) else None


def performed(node: Apply) -> Form:
    """Return a function that computes ``node`` by the Op's own Python code."""
    node = Apply(fitted_to_numpy(node.op), node.inputs, [x.type() for x in node.outputs])
    storage: dict[Any, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
    thunk = node.op.make_thunk(node, storage, {x: [True] for x in storage}, [], impl="py")
    inputs = [storage[x] for x in node.inputs]
    # Kernels take arrays of the declared dtype, which a user's Op may not hold to.
    outputs = [(storage[x], x.type.numpy_dtype if _is_tensor(x) else None) for x in node.outputs]

    def perform(*values: Any) -> Any:
        try:
            for cell, value in zip(inputs, values, strict=True):
                cell[0] = value
            thunk()
            results = [x[0] if dtype is None else np.asarray(x[0], dtype) for x, dtype in outputs]
        finally:
            for cell in storage.values():
                cell[0] = None
        return results if len(results) > 1 else results[0]

    return perform


def _is_tensor(variable: Any) -> bool:
    return type(variable.type) is pt.TensorType

"""Single operations on arrays, forward and backward, with nothing to compile."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
import scipy.special
from pytensor.graph.basic import Apply
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._interpreter import runner_of
from brickutils.engine._ops.whole_arrays import on_whole_arrays
from brickutils.engine._versions import READS

Forward = Callable[[Sequence[Any]], Sequence[Any]]
# From the inputs, the output and its gradient, to the gradient of the input with this number.
Backward = Callable[[Sequence[Any], Any, Any, int], Any]

_ENTRYWISE: dict[type, Backward] = {
    ps.Add: lambda xs, y, slope, i: slope,
    ps.Sub: lambda xs, y, slope, i: -slope if i else slope,
    ps.Neg: lambda xs, y, slope, i: -slope,
    ps.Mul: lambda xs, y, slope, i: functools.reduce(np.multiply, [*xs[:i], *xs[i + 1 :]], slope),
    ps.TrueDiv: lambda xs, y, slope, i: (-y if i else 1) * slope / xs[1],
    ps.Switch: lambda xs, y, slope, i: slope * ((xs[0] != 0) == (i == 1)) * bool(i),
    ps.Cast: lambda xs, y, slope, i: slope.astype(xs[0].dtype),
    ps.Sqr: lambda xs, y, slope, i: 2 * slope * xs[0],
    ps.Sqrt: lambda xs, y, slope, i: slope / (2 * y),
    ps.Tanh: lambda xs, y, slope, i: slope * (1 - y * y),
    ps.math.Sigmoid: lambda xs, y, slope, i: slope * y * (1 - y),
}


def is_copy(node: Apply) -> bool:
    """Whether ``node`` only passes its input on. Printing it is left to the training step."""
    return node.op == pt.basic.tensor_copy or isinstance(node.op, Print)


def forward_of(node: Apply) -> Forward:
    """Return the function from the values of the inputs to those of the outputs."""
    op = node.op
    if isinstance(op, Softmax | LogSoftmax):
        softmax = scipy.special.softmax if isinstance(op, Softmax) else scipy.special.log_softmax
        return lambda xs: [softmax(xs[0], op.axis)]
    if _is_product(node):
        return lambda xs: [xs[0] @ xs[1]]
    if isinstance(op, Reshape):
        return lambda xs: [np.reshape(xs[0], xs[1])]
    if isinstance(op, Shape):
        return lambda xs: [np.array(np.shape(xs[0]), "int64")]
    if isinstance(op, Elemwise) and node.nout == 1 and (ufunc := _ufunc_of(node)):
        dtype = node.outputs[0].dtype
        return lambda xs: [np.asarray(ufunc(*xs), dtype)]
    return runner_of(node)


def _is_product(node: Apply) -> bool:
    """Whether it multiplies matrices, or stacks of them."""
    is_dot = isinstance(getattr(node.op, "core_op", node.op), Dot)
    return is_dot and all(x.ndim > 1 and isinstance(x.type, pt.TensorType) for x in node.inputs)


def _ufunc_of(node: Apply) -> Callable[..., Any] | None:
    if (op := on_whole_arrays(node)) is not node.op:
        return op.ufunc
    name, inputs, _ = op.nfunc_spec or getattr(op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    home = scipy.special if name.startswith("scipy.special.") else np
    return getattr(home, name.rpartition(".")[2], None) if inputs == node.nin else None


def known_backward(node: Apply) -> Backward | None:
    """Return the gradient of one of the commonest operations, which PyTensor is slow to derive."""
    op = node.op
    if isinstance(op, Elemwise) and (entrywise := _ENTRYWISE.get(type(op.scalar_op))):
        return lambda xs, y, slope, i: _summed_to(entrywise(xs, y, slope, i), np.shape(xs[i]))
    if _is_product(node):
        return _of_a_product
    if isinstance(op, Reshape | SpecifyShape | CheckAndRaise):
        return lambda xs, y, slope, i: np.reshape(slope, np.shape(xs[0]))
    if isinstance(op, DimShuffle):
        order = np.argsort([-1 if axis == "x" else axis for axis in op.new_order])
        return lambda xs, y, slope, i: np.transpose(slope, order).reshape(np.shape(xs[0]))
    if isinstance(op, READS[0]):
        return functools.partial(_of_a_slice, runner_of(node))
    if isinstance(op, Sum):
        axes = () if op.axis is None else op.axis
        return lambda xs, y, slope, i: np.broadcast_to(np.expand_dims(slope, axes), xs[0].shape)
    if isinstance(op, Softmax):
        return lambda xs, y, slope, i: y * (slope - (slope * y).sum(op.axis, keepdims=True))
    if isinstance(op, LogSoftmax):
        return lambda xs, y, slope, i: slope - np.exp(y) * slope.sum(op.axis, keepdims=True)
    return None


def _of_a_product(xs: Sequence[Any], y: Any, slope: Any, i: int) -> Any:
    whole = xs[0].swapaxes(-1, -2) @ slope if i else slope @ xs[1].swapaxes(-1, -2)
    return _summed_to(whole, xs[i].shape)


def _of_a_slice(take: Forward, xs: Sequence[Any], y: Any, slope: Any, i: int) -> Any:
    whole = np.zeros(xs[0].shape, xs[0].dtype)
    places = take([np.arange(whole.size).reshape(whole.shape), *xs[1:]])[0]
    whole.reshape(-1)[places] = slope
    return whole


def _summed_to(slope: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(slope) == shape:
        return slope
    return np.sum(slope, tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def derived_backward(node: Apply, cotangents: list[Any]) -> list[Any]:
    """Return PyTensor's symbolic gradient for each input of ``node``."""
    with warnings.catch_warnings():
        # An Op from before `pullback` has warned already, when the real gradient was taken.
        warnings.simplefilter("ignore", FutureWarning)
        return list(node.op.pullback(node.inputs, node.outputs, cotangents))

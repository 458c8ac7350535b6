"""The forms of the Ops that combine or order the entries along axes."""

from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import All, Any, Argmax, Dot, Max, Min, Prod, Sum
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._passes.inlining import inlined
from brickutils.engine._versions import with_axis_apart
from brickutils.interchange._onnx.forms.arrays import fixed_axis
from brickutils.interchange._onnx.writer import Unsupported, Value, Writer, lower, working_dtype


def _axes(node: Apply) -> list[int]:
    ndim = node.inputs[0].ndim
    return list(range(ndim)) if node.op.axis is None else sorted(i % ndim for i in node.op.axis)


def _reduced(kind: str, x: Value, axes: Sequence[int]) -> Value:
    return x.then(kind, axes, keepdims=0) if axes else x


def _any(x: Value, axes: Sequence[int]) -> Value:
    return _reduced("ReduceSum", x.cast("bool").cast("int64"), axes) > 0


@lower.register(Sum)
@lower.register(Prod)
def _total(op: Op, node: Apply, writer: Writer, x: Value) -> Value:
    kind = "ReduceSum" if isinstance(op, Sum) else "ReduceProd"
    return _reduced(kind, x.cast(node.outputs[0].dtype), _axes(node))


@lower.register(Any)
@lower.register(All)
def _truth(op: Op, node: Apply, writer: Writer, x: Value) -> Value:
    return _any(x, _axes(node)) if isinstance(op, Any) else ~_any(~x.cast("bool"), _axes(node))


@lower.register(Max)
@lower.register(Min)
def _extreme(op: Op, node: Apply, writer: Writer, x: Value) -> Value:
    found = _reduced("ReduceMax" if isinstance(op, Max) else "ReduceMin", x, _axes(node))
    # ONNX leaves open what a NaN does here.
    return _any(x.then("IsNaN"), _axes(node)).where(np.nan, found) if x.dtype.kind == "f" else found


@lower.register(Argmax)
def _argmax(op: Argmax, node: Apply, writer: Writer, x: Value) -> Value:
    axes, source = _axes(node), node.inputs[0]
    if len(axes) != 1:
        kept = [i for i in range(source.ndim) if i not in axes]
        shape = [
            *(source.shape[i] for i in kept),
            pt.prod([source.shape[i] for i in axes], dtype="int64"),
        ]
        (x,) = writer.compute([source.transpose([*kept, *axes]).reshape(shape)])
        axes = [len(kept)]
    found = x.then("ArgMax", axis=axes[0], keepdims=0)
    if x.dtype.kind != "f":
        return found
    is_nan = x.then("IsNaN")
    first_nan = is_nan.cast("int32").then("ArgMax", axis=axes[0], keepdims=0)
    return _any(is_nan, axes).where(first_nan, found)


def is_plain_softmax(node: Apply) -> bool:
    """Whether it is over one axis. ONNX Runtime takes the logarithm of any in float32."""
    if not isinstance(node.op, Softmax | LogSoftmax) or len(_axes(node)) != 1:
        return False
    dtype = node.inputs[0].dtype
    return dtype == "float32" or (dtype == "float64" and isinstance(node.op, Softmax))


@lower.register(Softmax)
@lower.register(LogSoftmax)
def _softmax(op: Op, node: Apply, writer: Writer, x: Value) -> Value | list[Value]:
    if not is_plain_softmax(node):
        return writer.compute(inlined(node))
    return x.then("Softmax" if isinstance(op, Softmax) else "LogSoftmax", axis=_axes(node)[0])


@lower.register(Dot)
@lower.register(Blockwise)
def _product(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    if not isinstance(getattr(op, "core_op", op), Dot):
        raise Unsupported(f"the Op {op.core_op} has no form in ONNX")
    return writer.add("MatMul", *(x.cast(node.outputs[0].dtype) for x in inputs))


@lower.register(CumOp)
def _running(op: CumOp, node: Apply, writer: Writer, x: Value) -> Value | list[Value]:
    if op.mode == "add":
        return x.then("CumSum", op.axis)
    rows = pt.moveaxis(node.inputs[0], op.axis, 0)
    ones = pt.ones([rows.shape[i] for i in range(1, rows.ndim)], rows.dtype)
    products = pytensor.scan(
        pt.mul, rows, pt.specify_shape(ones, rows.type.shape[1:]), return_updates=False
    )
    return writer.compute([pt.moveaxis(products, 0, op.axis)])


@lower.register(SortOp)
@lower.register(ArgSortOp)
def _sort(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    given, (x,) = with_axis_apart(op, inputs)
    axis = fixed_axis(given, node)

    def order_of(keys: Value) -> Value:
        operands = [keys.cast(working_dtype(keys.dtype)), writer.vector([x.size(axis)])]
        return writer.several("TopK", operands, [operands[0].dtype, "int64"], axis=axis, largest=0)[
            1
        ]

    if x.dtype.kind == "f":
        # Equal entries keep their order, so a second sort puts each NaN last.
        is_nan = x.then("IsNaN")
        order = order_of(is_nan.where(np.inf, x))
        again = order_of(is_nan.then("GatherElements", order, axis=axis))
        order = order.then("GatherElements", again, axis=axis)
    else:
        order = order_of(x)
    return x.then("GatherElements", order, axis=axis) if isinstance(op, SortOp) else order

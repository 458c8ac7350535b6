"""The forms of the Ops that make, shape and join arrays, and of those that check them."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._passes.inlining import inlined
from brickutils.engine._passes.rewriting import Retype
from brickutils.engine._random import StepGenerator
from brickutils.engine._versions import with_axis_apart
from brickutils.interchange._onnx.writer import Unsupported, Value, Writer, lower


@lower.register(Shortcut)
@lower.register(OpFromGraph)
def _by_definition(op: Op, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    return writer.compute(inlined(node))


@lower.register(RNGConsumerOp)
def _draw(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    raise Unsupported("a random draw cannot be exported, since no runtime would give its numbers")


@lower.register(StepGenerator)
def _generator(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    """The draw that uses it is reported."""
    return Value(writer, "", np.dtype(object))


@lower.register(basic.ScalarFromTensor)
@lower.register(basic.TensorFromScalar)
@lower.register(DeepCopyOp)
@lower.register(ViewOp)
@lower.register(Print)
@lower.register(Retype)
def _same(op: Op, node: Apply, writer: Writer, x: Value) -> Value:
    return x


def _checked(x: Value, conditions: Sequence[Value]) -> Value:
    """ONNX cannot raise. So ``x`` is read at an index that is out of range if a condition fails."""
    if not conditions:
        return x
    fails = ~functools.reduce(operator.and_, (y.cast("bool") for y in conditions))
    operands = [x.then("Unsqueeze", [0]), fails.cast("int64")]
    return x.writer.several("Gather", operands, [x.dtype], "Check")[0]


@lower.register(CheckAndRaise)
def _check(op: Op, node: Apply, writer: Writer, x: Value, *conditions: Value) -> Value:
    return _checked(x, conditions)


@lower.register(SpecifyShape)
def _specify_shape(op: Op, node: Apply, writer: Writer, x: Value, *sizes: Value) -> Value:
    pairs = [(x.size(axis), n.cast("int64")) for axis, n in enumerate(sizes) if n.dtype != object]
    # Equal constants are one value.
    return _checked(x, [size.equals(wanted) for size, wanted in pairs if size is not wanted])


@lower.register(Shape)
def _shape(op: Op, node: Apply, writer: Writer, x: Value) -> Value:
    return x.then("Shape")


@lower.register(Shape_i)
def _size(op: Shape_i, node: Apply, writer: Writer, x: Value) -> Value:
    return x.size(op.i)


@lower.register(Reshape)
def _reshape(op: Op, node: Apply, writer: Writer, x: Value, shape: Value) -> Value:
    return x.reshape(shape.cast("int64"))


@lower.register(JoinDims)
def _join_dims(op: JoinDims, node: Apply, writer: Writer, x: Value) -> Value:
    sizes = [x.size(axis) for axis in range(node.inputs[0].ndim)]
    start, stop = op.start_axis, op.start_axis + op.n_axes
    joined = functools.reduce(operator.mul, sizes[start:stop], writer.value(1))
    return x.reshape(writer.vector([*sizes[:start], joined, *sizes[stop:]]))


@lower.register(SplitDims)
def _split_dims(op: SplitDims, node: Apply, writer: Writer, x: Value, shape: Value) -> Value:
    before, after = x.then("Shape", end=op.axis), x.then("Shape", start=op.axis + 1)
    return x.reshape(writer.add("Concat", before, shape.cast("int64"), after, axis=0))


@lower.register(DimShuffle)
def _dimshuffle(op: DimShuffle, node: Apply, writer: Writer, x: Value) -> Value:
    if op.drop:
        x = x.then("Squeeze", list(op.drop))
    x = x.transpose(sorted(op.shuffle).index(axis) for axis in op.shuffle)
    return x.then("Unsqueeze", list(op.augment)) if op.augment else x


@lower.register(basic.MakeVector)
def _make_vector(op: Op, node: Apply, writer: Writer, *entries: Value) -> Value:
    return writer.vector(entries, op.dtype)


@lower.register(basic.Alloc)
def _alloc(op: Op, node: Apply, writer: Writer, x: Value, *sizes: Value) -> Value:
    return x.then("Expand", writer.vector(sizes))


@lower.register(basic.AllocEmpty)
def _alloc_empty(op: Op, node: Apply, writer: Writer, *sizes: Value) -> Value:
    return writer.value(0, op.dtype).then("Expand", writer.vector(sizes))


@lower.register(basic.ARange)
def _arange(op: Op, node: Apply, writer: Writer, *bounds: Value) -> Value:
    if not any(x.dtype.kind == "f" for x in bounds):
        return writer.add("Range", *(x.cast("int64") for x in bounds))
    # A runtime would add the step again and again, which drifts.
    start, stop, step = (x.cast("float64") for x in bounds)
    count = ((stop - start) / step).then("Ceil").cast("int64")
    return start + writer.add("Range", 0, count, 1).cast("float64") * step


@lower.register(basic.Eye)
def _eye(op: Op, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    rows, columns, offset = (x.astype("int64") for x in node.inputs)
    return writer.compute([pt.eq(pt.arange(rows)[:, None] + offset, pt.arange(columns))])


@lower.register(basic.ExtractDiag)
def _diagonal(op: Op, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    x = pt.moveaxis(node.inputs[0], (op.axis1, op.axis2), (-2, -1))
    down, right = max(-op.offset, 0), max(op.offset, 0)
    places = pt.arange(pt.minimum(x.shape[-2] - down, x.shape[-1] - right))
    return writer.compute([x[..., places + down, places + right]])


def fixed_axis(axis: Value | int, node: Apply) -> int:
    """Return the axis of a join, a split or a sort as a number."""
    if (known := axis.data if isinstance(axis, Value) else axis) is None:
        raise Unsupported(f"the axis of {node.op} is computed, and ONNX needs a fixed one")
    return int(known) % node.outputs[0].ndim


@lower.register(basic.Join)
def _join(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    axis, parts = with_axis_apart(op, inputs)
    parts = [x.cast(node.outputs[0].dtype) for x in parts]
    return writer.add("Concat", *parts, axis=fixed_axis(axis, node))


@lower.register(basic.Split)
def _split(op: Op, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    axis, (x, sizes) = with_axis_apart(op, inputs)
    dtypes = [x.dtype] * len(node.outputs)
    return writer.several("Split", [x, sizes.cast("int64")], dtypes, axis=fixed_axis(axis, node))


@lower.register(Repeat)
def _repeat(op: Repeat, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    x, counts = node.inputs
    ends = pt.cumsum(counts.astype("int64"))
    # The entry to read moves on by one wherever a run ends.
    moves = pt.zeros([counts.sum(dtype="int64") + 1], "int64")[ends].inc(1)
    return writer.compute([pt.take(x, pt.cumsum(moves)[:-1], op.axis)])

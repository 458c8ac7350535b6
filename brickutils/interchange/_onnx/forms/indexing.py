"""The forms of reading and writing at indices."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.basic import Nonzero
from pytensor.tensor.subtensor import indices_from_subtensor

from brickutils.engine._passes.matching import is_plain_addition
from brickutils.engine._versions import READS, WRITES, index_pattern
from brickutils.interchange._onnx.writer import Value, Writer, lower, working_dtype

FIRST, LAST = np.iinfo("int64").min, np.iinfo("int64").max


def _positions(mask: Value, ndim: int) -> list[Value]:
    found = mask.cast("bool").then("NonZero")
    return [found.then("Gather", axis) for axis in range(ndim)]


@lower.register(Nonzero)
def _nonzero(op: Op, node: Apply, writer: Writer, x: Value) -> list[Value]:
    return _positions(x, node.inputs[0].ndim)


def _sliced(x: Value, axis: int, index: slice) -> Value:
    writer = x.writer
    start, stop, step = (
        None if y is None else writer.compute([y])[0].cast("int64")
        for y in (index.start, index.stop, index.step)
    )
    step = step or writer.value(1)
    if step.data is not None and step.data > 0:
        bounds = [start or 0, stop or LAST]
    elif step.data is not None and start is None:
        bounds = [LAST, stop or FIRST]
    else:
        is_back = step < 0
        start = start or is_back.where(LAST, 0)
        # Going back from before the first entry, ONNX would take that entry, and Python none.
        is_empty = is_back & (start < -x.size(axis))
        bounds = [start, is_empty.where(0, stop or is_back.where(FIRST, LAST))]
    first, last, stride = (writer.vector([y]) for y in (*bounds, step))
    return x.then("Slice", first, last, [axis], stride)


def _picked(x: Value, ndim: int, op: Op, operands: Sequence[Variable]) -> Value:
    """Return ``x`` at the indices of one of the `READS` or `WRITES`."""
    writer, axis, rank = x.writer, 0, 0
    arrays: dict[int, Value] = {}
    for index in indices_from_subtensor(operands, index_pattern(op)):
        if isinstance(index, slice):
            x = x if index == slice(None) else _sliced(x, axis, index)
            axis += 1
            continue
        (value,), own_rank = writer.compute([index]), getattr(index.type, "ndim", 0)
        is_mask = value.dtype == bool and own_rank > 0
        for positions in _positions(value, own_rank) if is_mask else [value.cast("int64")]:
            arrays[axis], axis = positions, axis + 1
        rank = max(rank, 1 if is_mask else own_rank)
    if rank == 0 or len(arrays) == 1:
        for axis in reversed(arrays):
            x = x.then("Gather", arrays[axis], axis=axis)
        return x
    # The indexed axes become one, so that a single index reads them.
    others = [axis for axis in range(ndim) if axis not in arrays]
    sizes = [x.size(axis) for axis in range(ndim)]
    flat = writer.value(0)
    for axis, index in arrays.items():
        # Read from a range, an index is checked and counted from the front.
        flat = flat * sizes[axis] + writer.add("Range", 0, sizes[axis], 1).then("Gather", index)
    place = min(arrays) if max(arrays) - min(arrays) == len(arrays) - 1 else 0
    shape = [sizes[axis] for axis in others]
    shape.insert(place, functools.reduce(operator.mul, (sizes[axis] for axis in arrays)))
    x = x.transpose([*others[:place], *arrays, *others[place:]])
    return x.reshape(writer.vector(shape)).then("Gather", flat, axis=place)


def _read(op: Op, node: Apply, writer: Writer, x: Value, *indices: Value) -> Value:
    return _picked(x, node.inputs[0].ndim, op, node.inputs[1:])


def _write(op: Op, node: Apply, writer: Writer, x: Value, y: Value, *indices: Value) -> Value:
    """Index an array of positions in the same way, and scatter to those."""
    shape, dtype = x.then("Shape"), working_dtype(x.dtype)
    everywhere = writer.add("Range", 0, x.then("Size"), 1).reshape(shape)
    chosen = _picked(everywhere, node.inputs[0].ndim, op, node.inputs[2:])
    values = y.cast(x.dtype).cast(dtype).then("Expand", chosen.then("Shape")).reshape([-1])
    flat, chosen = x.cast(dtype).reshape([-1]), chosen.reshape([-1])
    if not (op.set_instead_of_inc or is_plain_addition(op)):
        values = values + flat.then("Gather", chosen)
    reduction = "add" if is_plain_addition(op) else "none"
    return flat.then("ScatterElements", chosen, values, reduction=reduction).reshape(shape)


for _reads, _writes in zip(READS, WRITES, strict=True):
    lower.register(_reads, _read)
    lower.register(_writes, _write)

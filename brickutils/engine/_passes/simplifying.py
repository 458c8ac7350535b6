"""Taking out what computes nothing, and computing now what is constant."""

import functools

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import (
    Alloc,
    Join,
    MakeVector,
    ScalarFromTensor,
    TensorFromScalar,
)
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Prod, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor, indices_from_subtensor

from brickutils.engine._ops.layers.affine import WeightGradient
from brickutils.engine._ops.whole_arrays import performed
from brickutils.engine._passes import arithmetic
from brickutils.engine._passes.matching import (
    is_library,
    is_plain_addition,
    is_zero,
    kind_of,
    number_of,
    operands,
)
from brickutils.engine._passes.promotions import explicit
from brickutils.engine._passes.rewriting import (
    Rewriter,
    Rule,
    is_tensor,
    of_arrays,
    rebuilt,
    rewritten,
)
from brickutils.engine._passes.sizes import Origins, size_of, sizes_of, without_idle_arrays
from brickutils.engine._types import Variables
from brickutils.engine._versions import READS, WRITES, IfElse, with_axis_apart

_FOLDED = (
    *READS,
    Elemwise,
    DimShuffle,
    CAReduce,
    Reshape,
    MakeVector,
    Join,
    ScalarFromTensor,
    TensorFromScalar,
)


def simplified(outputs: Variables, opening: Rule) -> Variables:
    """Return the graph without needless operations, and with each size from its origin."""
    outputs = Rewriter(_Rules(), opening, again=True)(outputs)
    # Only now, since a fill is easier to see through while it names what it is like.
    outputs = without_idle_arrays(rewritten(outputs, of_arrays(_allocated)))
    return Rewriter(_Rules(), opening, again=True)(outputs)


def _allocated(x: Variable) -> Variable | None:
    if not (inputs := operands(x, ps.Second)):
        return None
    sizes = [size_of(inputs[inputs[0].broadcastable[axis]], axis) for axis in range(x.ndim)]
    return Apply(pt.alloc, [inputs[1], *sizes], [x.type()]).outputs[0]


class _Rules:
    def __init__(self) -> None:
        self.origins = Origins()

    def __call__(self, node: Apply) -> Variables | None:
        op, inputs = node.op, node.inputs
        if (constant := _folded(node)) is not None:
            return [constant]
        if isinstance(op, IfElse) and (holds := number_of(inputs[0])) is not None:
            return inputs[1 : 1 + len(node.outputs)] if holds else inputs[1 + len(node.outputs) :]
        if type(op) is Blockwise and not op.batch_ndim(node):
            return op.core_op.make_node(*inputs).outputs
        found = self._simpler(node) if len(node.outputs) == 1 else None
        return None if found is None else [found]

    def _simpler(self, node: Apply) -> Variable | None:
        op, (x,), inputs = node.op, node.outputs, node.inputs
        kind, first = type(op), inputs[0] if inputs else x
        if kind is ScalarFromTensor or kind is TensorFromScalar:
            opposite = TensorFromScalar if kind is ScalarFromTensor else ScalarFromTensor
            return next(iter(operands(first, opposite)), None)
        if not (is_tensor(x) and is_tensor(first)):
            return None
        if (written_out := explicit(x)) is not None:
            return written_out
        if kind is Elemwise:
            return arithmetic.elementwise(node, self.origins)
        if kind is DimShuffle:
            return _shuffled(node)
        if kind is Shape:
            return MakeVector()(*sizes_of(first))
        if kind is Shape_i:
            origin = self.origins.of(first, op.i)
            return (
                origin
                if isinstance(origin, Variable)
                else None
                if origin == (first, op.i)
                else size_of(*origin)
            )
        if kind is Reshape:
            if self._has_shape(first, _entries(inputs[1])) or first.ndim == x.ndim == 1 == -(
                number_of(inputs[1]) or 0
            ):
                return first
            return (
                rebuilt(node, [first.owner.inputs[0], inputs[1]])[0]
                if kind_of(first) is Reshape
                else None
            )
        if kind is SpecifyShape:
            given = [(axis, size) for axis, size in enumerate(inputs[1:]) if is_tensor(size)]
            is_idle = first.broadcastable == x.broadcastable and all(
                self.origins.is_size(size, first, axis) for axis, size in given
            )
            return first if is_idle else None
        if kind is Alloc:
            return first if self._has_shape(first, inputs[1:]) else None
        if kind is Subtensor:
            return _sliced(node)
        if kind in WRITES:
            return (
                first
                if is_plain_addition(op) and kind is WRITES[0] and is_zero(inputs[1])
                else None
            )
        if isinstance(op, CheckAndRaise):
            doubts = [y for y in inputs[1:] if not (isinstance(y, Constant) and y.data)]
            return (
                None
                if doubts == inputs[1:]
                else rebuilt(node, [first, *doubts])[0]
                if doubts
                else first
            )
        if kind is Join and x.ndim == 1 and x.dtype == "int64":
            parts = [_entries(y) for y in with_axis_apart(op, inputs)[1]]
            return (
                None if None in parts else MakeVector()(*(y for part in parts for y in part or ()))
            )
        if kind is Prod and x.dtype == "int64" and not x.ndim and (factors := _entries(first)):
            return functools.reduce(pt.mul, factors)
        if kind is Sum:
            axes = range(first.ndim) if op.axis is None else op.axis
            if all(first.broadcastable[axis] for axis in axes):
                return first.dimshuffle([axis for axis in range(first.ndim) if axis not in axes])
        return None

    def _has_shape(self, x: Variable, sizes: Variables | None) -> bool:
        if sizes is None or len(sizes) != x.ndim:
            return False
        return all(self.origins.is_size(size, x, axis) for axis, size in enumerate(sizes))


def _folded(node: Apply) -> Variable | None:
    """Compute what follows from constants, unless the result is much larger than those."""
    op, x = node.op, node.outputs[0]
    if not all(isinstance(y, Constant) for y in node.inputs) or len(node.outputs) > 1:
        return None
    if not (isinstance(op, _FOLDED) and is_library(op)):
        return None
    if isinstance(op, Elemwise) and len({y.data.shape for y in node.inputs if y.data.size > 1}) > 1:
        return None
    try:
        (value,) = performed(node, [y.data for y in node.inputs])
    except (ValueError, IndexError, ArithmeticError):
        # It is for the call to say so, and only if it gets there.
        return None
    if not is_tensor(x):
        return x.type.make_constant(value)
    constant = pt.constant(np.array(value, x.dtype), dtype=x.dtype)
    return constant if constant.broadcastable == x.broadcastable else None


def _entries(vector: Variable) -> Variables | None:
    """Return the entries of a short vector, such as a shape, if they are at hand."""
    if kind_of(vector) is MakeVector:
        return [pt.cast(y, vector.dtype) for y in vector.owner.inputs]
    if isinstance(vector, Constant) and vector.ndim == 1 and len(vector.data) <= 32:
        return [pt.constant(y, dtype=vector.dtype) for y in vector.data]
    if kind_of(vector) is DimShuffle and vector.owner.op.new_order == ("x",):
        return [vector.owner.inputs[0].dimshuffle(())]
    return None


def _shuffled(node: Apply) -> Variable | None:
    (x,), order = node.inputs, list(node.op.new_order)
    if order == list(range(x.ndim)):
        return x
    if not all(x.broadcastable[axis] for axis in node.op.drop):
        return None
    if kind_of(x) is DimShuffle:
        inner = x.owner.op.new_order
        return x.owner.inputs[0].dimshuffle([i if i == "x" else inner[i] for i in order])
    if kind_of(x) is WeightGradient and order == [1, 0]:
        # Of weights that are tied as a transpose. What follows is far quicker on the right layout.
        return x.owner.op(*reversed(x.owner.inputs))
    if filled := operands(x, ps.Second):
        return pt.second(*map(node.op, filled))
    return None


def _sliced(node: Apply) -> Variable | None:
    x, *indices = node.inputs
    if all(entry == slice(None) for entry in node.op.idx_list):
        return x
    if kind_of(x) is ps.Cast and kind_of(x.owner.inputs[0]) is MakeVector:
        return x.owner.op(node.op(x.owner.inputs[0], *indices))
    if (
        x.ndim != 1
        or kind_of(x) is not MakeVector
        or not all(isinstance(y, Constant) for y in indices)
    ):
        return None
    (index,) = indices_from_subtensor([int(y.data) for y in indices], node.op.idx_list)
    entries = x.owner.inputs
    if isinstance(index, slice):
        return x.owner.op(*entries[index]) if index.step != 0 else None
    return entries[index] if -len(entries) <= index < len(entries) else None

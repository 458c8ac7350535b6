"""Sizes, read off the earliest variable that has them.

Then equal sizes are one variable, and no array is kept, or even computed, for its shape alone.
"""

from collections.abc import Sequence

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.raise_op import Assert, CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, AllocEmpty, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.exceptions import ShapeError
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._passes.branches import unconditional
from brickutils.engine._passes.matching import kind_of, number_of
from brickutils.engine._passes.rewriting import Retype, Rewriter, is_tensor, of_arrays, rebuilt
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Sizes, Variables
from brickutils.engine._versions import WRITES, IfElse, inferred_shapes

Axis = tuple[Variable, int]
# Their results have the shape of their first input.
_SHAPE_KEEPING = (*WRITES, Assert, CheckAndRaise, SpecifyShape, Retype, Softmax, LogSoftmax)


def size_of(x: Variable, axis: int) -> Variable:
    """Return the size of one axis."""
    if (size := x.type.shape[axis]) is not None:
        return pt.constant(size, dtype="int64")
    return Apply(Shape_i(axis), [x], [pt.lscalar()]).outputs[0]


def sizes_of(x: Variable) -> Variables:
    return [size_of(x, axis) for axis in range(x.type.ndim)]


class Origins:
    """Follows axes back to where their sizes come from, and remembers the way."""

    def __init__(self) -> None:
        self._found: dict[Axis, Axis | Variable] = {}

    def of(self, x: Variable, axis: int) -> Axis | Variable:
        """Return the earliest axis of this size, or else the variable that gives the size."""
        way: list[Axis] = []
        place: Axis | Variable = x, axis
        while isinstance(place, tuple) and place not in self._found:
            way.append(place)
            if (earlier := _earlier(*place)) is None:
                break
            place = earlier
        else:
            place = self._found.get(place, place) if isinstance(place, tuple) else place
        self._found.update(dict.fromkeys(way, place))
        return place

    def is_size(self, size: Variable, x: Variable, axis: int) -> bool:
        """Whether ``size`` is known to be that of an axis."""
        origin = self.of(x, axis)
        if isinstance(origin, tuple):
            return kind_of(size) is Shape_i and (size.owner.inputs[0], size.owner.op.i) == origin
        return size is origin or (
            number_of(size) is not None and number_of(size) == number_of(origin)
        )


def _earlier(x: Variable, axis: int) -> Axis | Variable | None:
    if x.type.shape[axis] is not None:
        return size_of(x, axis)
    if x.owner is None:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    if type(op) is Elemwise:
        return next(((y, axis) for y in inputs if y.type.shape[axis] != 1), None)
    if isinstance(op, _SHAPE_KEEPING):
        return inputs[0], axis
    if isinstance(op, DimShuffle):
        return None if op.new_order[axis] == "x" else (inputs[0], op.new_order[axis])
    if isinstance(op, CAReduce):
        return inputs[0], [i for i in range(inputs[0].ndim) if i not in op.axis][axis]
    if type(op.core_op if type(op) is Blockwise else op) is Dot:
        if axis >= x.ndim - 2:
            return inputs[axis - (x.ndim - 2)], axis
        return next(((y, axis) for y in inputs if y.type.shape[axis] != 1), None)
    if isinstance(op, Alloc | AllocEmpty):
        return _if_a_size(inputs[axis - x.ndim])
    if isinstance(op, Reshape) and kind_of(inputs[1]) is MakeVector:
        return _if_a_size(inputs[1].owner.inputs[axis])
    if type(op) is Subtensor:
        entries = [*op.idx_list, *[slice(None)] * (inputs[0].ndim - len(op.idx_list))]
        source, entry = [(i, e) for i, e in enumerate(entries) if isinstance(e, slice)][axis]
        return (inputs[0], source) if entry == slice(None) else None
    if isinstance(op, Scan) and x.index < op.n_tap_outs and (axis or not op.info.as_while):
        return inputs[1 + op.info.n_seqs + x.index], axis
    return op.source_of_size(x.owner, x.index, axis) if isinstance(op, Shortcut) else None


def _if_a_size(x: Variable) -> Variable | None:
    """Return ``x`` unless it may be negative, as a size that a reshape is to work out is."""
    factors = x.owner.inputs if kind_of(x) in (ps.Mul, ps.Add) else [x]
    is_size = all(kind_of(y) is Shape_i or (number_of(y) or -1) > 0 for y in factors)
    return x if is_size and x.dtype == "int64" else None


def without_idle_arrays(outputs: Variables) -> Variables:
    """Work out the sizes of the arrays that nothing else needs, or that only a branch does."""
    busy = set(unconditional(nodes_of(outputs), outputs, with_shapes=False))
    origins = Origins()
    shapes: dict[Apply, Sequence[Sizes | None] | None] = {}

    def inferred(size: Variable) -> Variable | None:
        if kind_of(size) is Shape:
            return MakeVector()(*sizes_of(size.owner.inputs[0]))
        if kind_of(size) is not Shape_i:
            return None
        place = size.owner.inputs[0], size.owner.op.i
        if (origin := origins.of(*place)) != place:
            return size_of(*origin) if isinstance(origin, tuple) else origin
        if (node := place[0].owner) is None or node in busy:
            return None
        if node not in shapes:
            shapes[node] = _shapes_by_op(node)
        shape = found[place[0].index] if (found := shapes[node]) else None
        return pt.as_tensor_variable(shape[place[1]]) if shape else None

    return Rewriter(opening=of_arrays(inferred))(outputs)


def _shapes_by_op(node: Apply) -> Sequence[Sizes | None] | None:
    """Return the shapes that the Op gives for its results, unless it needs those results."""
    if isinstance(node.op, HasInnerGraph | IfElse) or not hasattr(node.op, "infer_shape"):
        return None
    # On stand-ins, so that a shape can never be given in terms of itself.
    twin = rebuilt(node, node.inputs)[0].owner
    try:
        shapes = inferred_shapes(
            twin, [tuple(sizes_of(x)) if is_tensor(x) else None for x in node.inputs]
        )
    except (ShapeError, NotImplementedError):
        return None
    sizes = [x for shape in shapes for x in shape or () if isinstance(x, Variable)]
    return None if twin in nodes_of(sizes, set(node.inputs)) else shapes

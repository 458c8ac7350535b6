"""Where the entries of a site's value meet each other, as in ``z.sum()`` or ``z[::-1]``."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ARange, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from brickutils.prob._structure.dependence import read_by, shaping_inputs

# Axes count from the right, so 0 is none.
_MIXED = 0
_ALIGNED = (Elemwise, Join, RandomVariable, SpecifyShape, CheckAndRaise, TypeCastingOp, Alloc)


def mixed_from(value: Variable, axis: int, nodes: Sequence[Apply]) -> set[Variable]:
    """Return the outputs of ``nodes`` in which entries along ``axis`` of ``value`` have met.

    ``axis`` is negative. Past an operation that is not known here, nothing is found.
    """
    places = {value: axis}
    resized: set[Variable] = set()
    for node in nodes:
        if any(x in places for x in shaping_inputs(node)) or not resized.isdisjoint(node.inputs):
            resized.update(node.outputs)
            continue
        if not (reached := [x for x in read_by(node) if x in places]):
            continue
        found = {_MIXED} if any(places[x] == _MIXED for x in reached) else set()
        for position, x in enumerate(node.inputs if not found else ()):
            if x in reached:
                found.update(_moved(node, position, places[x]))
        if found:
            places.update(dict.fromkeys(node.outputs, found.pop() if len(found) == 1 else _MIXED))
    return resized | {x for x, place in places.items() if place == _MIXED}


def _moved(node: Apply, position: int, place: int) -> Iterator[int]:
    """Yield the axis of the result that the axis ``place`` of an input becomes, if known."""
    op, operand = getattr(node.op, "core_op", node.op), node.inputs[position]
    if isinstance(op, _ALIGNED):
        yield place
    elif isinstance(op, Dot):
        other = node.inputs[1 - position]
        if place == (-2 if position and operand.ndim > 1 else -1):
            yield _MIXED
        else:
            yield place + (other.ndim == 1 and place < -1)
    elif op is not node.op:
        return
    elif isinstance(op, DimShuffle):
        if (axis := operand.ndim + place) in op.new_order:
            yield op.new_order.index(axis) - len(op.new_order)
    elif isinstance(op, CAReduce | Argmax | CumOp | Softmax | LogSoftmax):
        axes = range(operand.ndim) if op.axis is None else np.ravel(op.axis)
        used = {int(axis) % operand.ndim - operand.ndim for axis in axes}
        gone = sum(axis > place for axis in used) if node.outputs[0].ndim < operand.ndim else 0
        yield _MIXED if place in used else place + gone
    elif isinstance(op, Subtensor | AdvancedSubtensor):
        yield from _indexed(node, position, place)


def _indexed(node: Apply, position: int, place: int) -> Iterator[int]:
    table, *indices = node.inputs
    if any(x.type.dtype == "bool" for x in indices):
        return
    entries: list[Any] = [*node.op.idx_list, *[slice(None)] * (table.ndim - len(node.op.idx_list))]
    picks = [axis for axis, entry in enumerate(entries) if not isinstance(entry, slice)]
    if position:
        if picks and picks[-1] - picks[0] < len(picks):
            yield place - (table.ndim - 1 - picks[-1])
    elif isinstance(entry := entries[place], slice):
        later = sum(axis > table.ndim + place for axis in picks)
        if entry != slice(None):
            yield _MIXED
        elif not later or isinstance(node.op, Subtensor):
            yield place + later
    elif not _is_range(indices[entry]):
        yield _MIXED


def _is_range(index: Variable) -> bool:
    while index.owner and isinstance(index.owner.op, DimShuffle):
        index = index.owner.inputs[0]
    return bool(index.owner) and isinstance(index.owner.op, ARange)

"""Moving work out of a loop: what needs no earlier step, and the sums of products."""

import functools

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._passes.branches import unconditional
from brickutils.engine._passes.matching import is_library, kind_of
from brickutils.engine._passes.rewriting import Retype, Rewriter, is_tensor, rebuilt
from brickutils.engine._passes.sizes import size_of, sizes_of
from brickutils.engine._passes.steps import CARRIED, STACK, Lane, Steps
from brickutils.engine._traversal import nodes_of, users_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import WRITES, IfElse

# The shapes of their results follow from those of their inputs.
_BY_SHAPES = (Elemwise, DimShuffle, Dot, CAReduce, Softmax, LogSoftmax, Retype, Shortcut)
# The same, but that of the first input alone.
_BY_FIRST = (*WRITES, CheckAndRaise, SpecifyShape)


def products_after(steps: Steps) -> dict[Lane, list[tuple[Lane, Lane]]]:
    """Take the matrix products out of each carried sum, and stack their factors instead.

    That is how a gradient sums over the steps, and one large product is several times as fast.
    """
    order = nodes_of(steps.outputs)
    users, steady = users_of(order, steps.outputs), _steady(steps, order)
    stacks: dict[Variable, Lane] = {}
    found: dict[Lane, list[tuple[Lane, Lane]]] = {}

    def stack(x: Variable) -> Lane:
        result = pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape))
        return stacks.setdefault(x, Lane(STACK, steps.count, [], [x], result))

    for lane in steps.lanes:
        if lane.kind != CARRIED or steps.endings or len(users.get(lane.reads[0], ())) != 1:
            continue
        terms = _terms(lane.writes[0], users)
        products = [x for x in terms if _is_weight_gradient(x, lane.reads[0]) and x in steady]
        if products and lane.reads[0] in terms and len(users[lane.writes[0]]) == 1:
            factors = [x.owner.inputs for x in products]
            found[lane] = [(stack(a.owner.inputs[0]), stack(b)) for a, b in factors]
            lane.writes = [functools.reduce(pt.add, [x for x in terms if x not in products])]
    steps.lanes += stacks.values()
    return found


def summed_product(a: Variable, b: Variable) -> Variable:
    """Return the sum of ``a[t].T @ b[t]``."""
    return pt.dot(_as_rows(a).T, _as_rows(b))


def _as_rows(x: Variable) -> Variable:
    steps, rows, columns = sizes_of(x)
    flat = pt.tensor(dtype=x.dtype, shape=(None, x.type.shape[2]))
    return Apply(Reshape(2), [x, pt.stack([steps * rows, columns])], [flat]).outputs[0]


def _terms(total: Variable, users: dict[Variable, list[Apply | None]]) -> Variables:
    found, todo = [], [total]
    while todo:
        if kind_of(x := todo.pop()) is ps.Add and len(users[x]) == 1:
            todo += reversed(x.owner.inputs)
        else:
            found.append(x)
    return found


def _is_weight_gradient(x: Variable, total: Variable) -> bool:
    if kind_of(x) is not Dot or (x.dtype, x.broadcastable) != (total.dtype, total.broadcastable):
        return False
    left = x.owner.inputs[0]
    return (
        kind_of(left) is DimShuffle
        and left.owner.op.new_order == (1, 0)
        and left.owner.inputs[0].ndim == 2
    )


def _steady(steps: Steps, order: list[Apply]) -> set[Variable]:
    """Return the variables that every step computes, and in the same shape."""
    fixed = set(steps.invariants)
    steady = {
        *fixed,
        *steps.sequences,
        *(x for lane in steps.lanes if lane.kind != CARRIED for x in lane.reads),
    }
    for node in unconditional(order, steps.outputs):
        varying = [x for x in node.inputs if x not in fixed and not isinstance(x, Constant)]
        op, rest = node.op, [x for x in varying if x is not node.inputs[0]]
        if isinstance(op, _BY_FIRST):
            varying, rest = [x for x in varying if x is node.inputs[0]], []
        if not steady.issuperset(varying):
            continue
        if isinstance(op, Shape_i) or not (varying or isinstance(op, _BY_FIRST)):
            fixed.update(node.outputs)
            steady.update(node.outputs)
        elif isinstance(op, _BY_SHAPES) or (
            isinstance(op, (*_BY_FIRST, Reshape, Alloc, Subtensor)) and not rest
        ):
            steady.update(node.outputs)
    return steady


def hoist(steps: Steps) -> dict[Lane, Variable]:
    """Compute beforehand what the invariants and the sequences alone give.

    Return the whole of each stack that is then known.
    """
    order = nodes_of(steps.outputs)
    fixed = dict(steps.invariants)
    # What has each step's shape behind a first axis, and what has each step's value there.
    rows = {x: lane.start for lane in steps.lanes if lane.kind != CARRIED for x in lane.reads}
    rows |= steps.sequences
    whole = (
        {} if steps.endings else {x: outer[: steps.count] for x, outer in steps.sequences.items()}
    )
    for node in unconditional(order, steps.outputs):
        op, first = node.op, node.outputs[0]
        if (
            isinstance(op, Shape_i)
            and (outer := whole.get(node.inputs[0], rows.get(node.inputs[0]))) is not None
        ):
            fixed[first] = size_of(outer, op.i + 1)
            continue
        outside = [x if isinstance(x, Constant) else fixed.get(x) for x in node.inputs]
        if None not in outside:
            if is_library(op) and not isinstance(op, Print | IfElse):
                fixed.update(zip(node.outputs, rebuilt(node, outside), strict=True))
        elif all(x in whole or y is not None for x, y in zip(node.inputs, outside, strict=True)):
            operands = [
                whole[x] if y is None else y for x, y in zip(node.inputs, outside, strict=True)
            ]
            found = _over_steps(node, operands, [y is None for y in outside])
            if found is not None and found.broadcastable[1:] == first.broadcastable:
                whole[first] = found
    known = {
        lane: whole[lane.writes[0]]
        for lane in steps.lanes
        if lane.kind == STACK and lane.writes[0] in whole and lane.start is steps.count
    }
    steps.lanes = [lane for lane in steps.lanes if lane not in known]
    images = {x: x for x in (*steps.invariants, *steps.sequences)}
    for table, hoisted in (steps.invariants, fixed), (steps.sequences, whole):
        for x, outer in hoisted.items():
            # Only an array can be handed in, so an index is made again from one.
            if x not in images and is_tensor(x):
                images[x] = x.type()
                table[images[x]] = outer
    steps.outputs = Rewriter(images=images)(steps.outputs)
    return known


def _over_steps(node: Apply, inputs: Variables, varies: list[bool]) -> Variable | None:
    """Return the result for all steps at once, unless it is far larger than the sequences.

    A script may well loop in order to save that memory.
    """
    op, x = node.op, node.outputs[0]
    if len(node.outputs) > 1:
        return None
    if type(op) is Elemwise and is_library(op):
        pairs = zip(node.inputs, varies, strict=True)
        if not any(is_varied and y.broadcastable == x.broadcastable for y, is_varied in pairs):
            return None
        return op(
            *(y if is_varied else y[None] for y, is_varied in zip(inputs, varies, strict=True))
        )
    if any(varies[1:]):
        return None
    first = inputs[0]
    if type(op) is DimShuffle:
        return first.dimshuffle(0, *(axis if axis == "x" else axis + 1 for axis in op.new_order))
    if type(op) is Subtensor:
        return Subtensor((slice(None), *op.idx_list))(*inputs)
    if isinstance(op, CAReduce) and is_library(op):
        return op.clone(
            axis=[1 + axis for axis in (range(first.ndim - 1) if op.axis is None else op.axis)]
        )(first)
    if type(op) is Dot and not any(x.broadcastable):
        shape = pt.stack([*sizes_of(first)[:2], size_of(inputs[1], 1)])
        result = pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape))
        return Apply(Reshape(3), [op(_as_rows(first), inputs[1]), shape], [result]).outputs[0]
    return None

"""Making each loop compute and keep no more than the graph around it uses."""

from collections.abc import Callable, Iterable

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, indices_from_subtensor

from brickutils.engine._passes.hoisting import hoist, products_after, summed_product
from brickutils.engine._passes.matching import kind_of, number_of
from brickutils.engine._passes.rewriting import Rewriter
from brickutils.engine._passes.steps import CARRIED, STACK, STATE, Lane, Steps
from brickutils.engine._traversal import clone_with, nodes_of, variables_of
from brickutils.engine._types import Variables

Pass = Callable[[Variables], Variables]


def has_loops(outputs: Variables) -> bool:
    return any(isinstance(node.op, Scan) for node in nodes_of(outputs))


def in_steps(outputs: Variables, inner: Pass) -> Variables:
    """Apply a pass to the step of each outermost loop."""

    def changed(node: Apply) -> Variables | None:
        if not isinstance(node.op, Scan):
            return None
        steps = Steps.of(node)
        steps.outputs = inner(steps.outputs)
        return list(steps.built().values())

    return Rewriter(changed)(outputs) if has_loops(outputs) else outputs


def leaner(outputs: Variables, inner: Pass) -> Variables:
    """Return the graph with leaner loops, whose steps have been through ``inner``.

    It works back from the outputs, since what a loop needs depends on what is needed of it.
    """
    users: dict[Variable, list[Apply | None]] = {x: [None] for x in outputs}
    images: dict[Variable, Variable] = {}
    for node in reversed(nodes_of(outputs)):
        if not any(x in users for x in node.outputs):
            continue
        needs = node.inputs
        if isinstance(node.op, Scan):
            images |= (found := _lean(node, users, inner))
            # The first row of a state is made from what its buffer is.
            behind = [
                y
                for x in node.inputs
                if x.owner and kind_of(x) in (Alloc, IncSubtensor)
                for y in x.owner.inputs
            ]
            needs = variables_of(found.values(), {*node.inputs, *behind})
        for x in needs:
            users.setdefault(x, []).append(node)
    return _substituted(outputs, images)


def _substituted(outputs: Variables, images: dict[Variable, Variable]) -> Variables:
    def opening(node: Apply) -> Variables | None:
        if not any(x in images for x in node.outputs):
            return None
        # An output that nothing uses gets a stand-in.
        return [images[x] if x in images else x.type() for x in node.outputs]

    return Rewriter(opening=opening)(outputs)


def _lean(
    node: Apply, users: dict[Variable, list[Apply | None]], inner: Pass
) -> dict[Variable, Variable]:
    """Return what is to stand for the used results of a loop, or for their last rows."""
    steps = Steps.of(node)
    wanted = {lane: [lane.result] for lane in steps.lanes if lane.result in users}
    _prune(steps, wanted)
    # The 1 of ``log(1 - p)`` comes from outside, and the stabilizations have to see it.
    numbers = {x: outer for x, outer in steps.invariants.items() if number_of(outer) is not None}
    steps.outputs = clone_with(steps.outputs, numbers)
    steps.outputs = inner(steps.outputs)
    _prune(steps, wanted)
    for lane in steps.lanes:
        lasts = _last_rows(lane.result, users)
        if lane.kind == STATE and lasts is not None:
            first = _first_row(lane.start)
            lane.kind, lane.result = CARRIED, lane.reads[0]
            lane.start = lane.start[0] if first is None else first
            wanted |= {lane: lasts} if lasts else {}
        elif lane.kind == STACK and lasts and not steps.endings:
            lane.start = pt.minimum(lane.start, pt.ones((), lane.start.dtype))
    factors = products_after(steps)
    results = hoist(steps)
    stacked = [lane for pairs in factors.values() for pair in pairs for lane in pair]
    results |= {x: x.start for x in steps.lanes if x.kind == CARRIED and x.reads == x.writes}
    _prune(steps, [lane for lane in (*wanted, *stacked) if lane not in results])
    if steps.lanes:
        results = steps.built() | results
    for lane, pairs in factors.items():
        results[lane] = pt.add(
            results[lane], *(summed_product(results[a], results[b]) for a, b in pairs)
        )
    return {x: results[lane] for lane, variables in wanted.items() for x in variables}


def _prune(steps: Steps, wanted: Iterable[Lane]) -> None:
    """Drop all that the ``wanted`` lanes and the condition do not depend on."""
    readers = {x: lane for lane in steps.lanes for x in lane.reads}
    kept, used = set(wanted), set()
    todo = [*(x for lane in kept for x in lane.writes), *steps.endings]
    while todo:
        if (x := todo.pop()) in used:
            continue
        used.add(x)
        if x.owner:
            todo += x.owner.inputs
        elif x in readers:
            kept.add(readers[x])
            todo += readers[x].writes
    steps.lanes = [lane for lane in steps.lanes if lane in kept]
    steps.sequences = {x: outer for x, outer in steps.sequences.items() if x in used}
    steps.invariants = {x: outer for x, outer in steps.invariants.items() if x in used}


def _index_of(node: Apply | None) -> tuple[object, ...] | None:
    """Return the index of a slicing, if it is constant."""
    if node is None or type(node.op) not in (Subtensor, IncSubtensor):
        return None
    indices = node.inputs[1 if type(node.op) is Subtensor else 2 :]
    if not all(isinstance(x, Constant) for x in indices):
        return None
    return tuple(indices_from_subtensor([int(x.data) for x in indices], node.op.idx_list))


def _last_rows(x: Variable, users: dict[Variable, list[Apply | None]]) -> Variables | None:
    """Return the variables that are ``x[-1]`` or ``x[1:][-1]``, if ``x`` has no other use."""
    found = []
    for user in users.get(x, ()):
        index = _index_of(user) if user and type(user.op) is Subtensor else None
        if user and index == (-1,):
            found += user.outputs
        elif user and index == (slice(1, None),) and (lasts := _last_rows(user.outputs[0], users)):
            found += lasts
        else:
            return None
    return found


def _first_row(buffer: Variable) -> Variable | None:
    """Return ``buffer[0]`` without the buffer, if that is made in one of the usual ways."""
    node = buffer.owner
    if kind_of(buffer) is Alloc and number_of(node.inputs[0]) is not None:
        return Apply(
            node.op, [node.inputs[0].dimshuffle(()), *node.inputs[2:]], [buffer[0].type()]
        ).outputs[0]
    if (
        kind_of(buffer) is IncSubtensor
        and node.op.set_instead_of_inc
        and _index_of(node) == (slice(None, 1),)
    ):
        rows = node.inputs[1]
        if (rows.dtype, rows.broadcastable) == (buffer.dtype, (True, *buffer.broadcastable[1:])):
            return rows.dimshuffle(*range(1, rows.ndim))
    return None

"""When an operation may write over its operand, so that a step is applied whole or not at all.

The rewrites have chosen what to overwrite, as if every node ran in order and none could fail.
"""

from collections.abc import Container
from enum import Enum, auto

from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph, Output
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from brickutils.engine._backends.numba.kernels.scalars import Formula
from brickutils.engine._versions import WRITES


class Overwriting(Enum):
    """What becomes of a node that cannot simply overwrite where it stands."""

    # It waits until nothing can fail, and runs with the updates.
    POSTPONED = auto()
    # It first notes the little that it changes, which a failure puts back.
    NOTED = auto()
    # It leaves the operand alone.
    DENIED = auto()


def plan(
    fgraph: FunctionGraph, order: list[Apply], lazy: Container[Apply]
) -> dict[Apply, Overwriting]:
    """Return the nodes that need care. The ``lazy`` ones run late, or not at all."""
    before = fgraph.orderings()
    fates: dict[Apply, Overwriting] = {}
    # What outlives the call, or is a view of that.
    lasting = set(fgraph.inputs)
    can_wait = _able_to_wait(fgraph, order, before)
    waiting: set[Apply] = set()
    for node in order:
        for output, positions in node.op.view_map.items():
            if any(node.inputs[i] in lasting for i in positions):
                lasting.add(node.outputs[output])
        if not node.op.destroy_map:
            continue
        earlier, is_lasting = before.get(node, ()), not lasting.isdisjoint(overwritten(node))
        if node in can_wait and (is_lasting or not waiting.isdisjoint(earlier)):
            fates[node] = Overwriting.POSTPONED
            waiting.add(node)
        elif node in lazy or any(other in lazy for other in earlier):
            fates[node] = Overwriting.DENIED
        elif is_lasting and isinstance(node.op, (*WRITES, RandomVariable)):
            fates[node] = Overwriting.NOTED
            lasting.add(node.outputs[0])
        elif is_lasting:
            fates[node] = Overwriting.DENIED
    return fates


def overwritten(node: Apply) -> list[Variable]:
    """Return the inputs that ``node`` may write over."""
    return [node.inputs[i] for positions in node.op.destroy_map.values() for i in positions]


def _able_to_wait(
    fgraph: FunctionGraph, order: list[Apply], before: dict[Apply, list[Apply]]
) -> set[Apply]:
    """Return the kernels whose results nothing reads, and whose operands stay as they are."""
    able: set[Apply] = set()
    hurried: set[Apply] = set()
    for node in reversed(order):
        if not node.op.destroy_map:
            continue
        is_last = all(isinstance(c.op, Output) for x in node.outputs for c, _ in fgraph.clients[x])
        is_kernel = type(node.op) is Elemwise and not all(node.outputs[0].broadcastable)
        if is_last and is_kernel and node not in hurried and Formula(node).is_supported:
            able.add(node)
        else:
            hurried.update(before.get(node, ()))
    return able

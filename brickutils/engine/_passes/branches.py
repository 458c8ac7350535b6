"""Which operations a graph needs whichever way each ``ifelse`` goes, and which only on one side."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.shape import Shape_i

from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse


def branches_of(node: Apply) -> tuple[list[Variable], list[Variable]]:
    """Return the results of an ``ifelse`` if its condition holds, and if it does not."""
    count = len(node.outputs)
    return node.inputs[1 : 1 + count], node.inputs[1 + count :]


def unconditional(
    order: Sequence[Apply], outputs: Iterable[Variable], with_shapes: bool = True
) -> list[Apply]:
    """Return those of the sorted nodes that ``outputs`` need whatever the conditions are.

    Unless ``with_shapes``, an array is not needed for its size alone.
    """
    needed, chosen = set(outputs), []
    for node in reversed(order):
        if not needed.isdisjoint(node.outputs):
            if with_shapes or not isinstance(node.op, Shape_i):
                needed.update(node.inputs[:1] if isinstance(node.op, IfElse) else node.inputs)
            chosen.append(node)
    return chosen[::-1]


def on_demand(
    outputs: Sequence[Variable], known: Container[Variable], value_of: Callable[[Variable], Any]
) -> Iterator[tuple[Apply, Variables]]:
    """Yield each node that ``outputs`` turn out to need, with the inputs that it does.

    Those of an ``ifelse`` are the branch taken. The caller adds the node's outputs to ``known``.
    """
    stack = list(reversed(outputs))
    while stack:
        node = stack[-1].owner
        if node is None or stack[-1] in known:
            stack.pop()
            continue
        needs = node.inputs
        if isinstance(node.op, IfElse):
            condition = needs[0]
            is_decided = condition.owner is None or condition in known
            needs = branches_of(node)[0 if value_of(condition) else 1] if is_decided else needs[:1]
        if missing := [x for x in needs if x.owner and x not in known]:
            stack += missing
        else:
            yield node, needs

"""The order in which nodes run, and the copies that keep results apart."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable

from pytensor.compile.ops import deep_copy_op
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.shape import Shape_i

from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Variables


def roots_of(order: Iterable[Apply]) -> dict[Variable, Variable]:
    """Return for each view the variable that owns its memory."""
    roots: dict[Variable, Variable] = {}
    for node in order:
        for output, (position, *_) in node.op.view_map.items():
            roots[node.outputs[output]] = roots.get(node.inputs[position], node.inputs[position])
    return roots


def kept_apart(outputs: Variables, given_up: Container[Variable]) -> Variables:
    """Copy each output that shares memory with another, or with an input not ``given_up``."""
    roots, taken, found = roots_of(nodes_of(outputs)), set(), []
    for x in reversed(outputs):
        root = roots.get(x, x)
        is_shared = root in taken or (root.owner is None and root not in given_up)
        found.append(deep_copy_op(x) if is_shared else x)
        taken.add(root)
    return found[::-1]


def scheduled(outputs: Variables) -> list[Apply]:
    """Return the nodes depth first, but that one which frees an array runs as soon as it can.

    So the gradient of a layer's weights is taken while its operands are in the cache, and lets go
    of them. The nodes that give nothing but outputs, such as updates, come last.
    """
    order = nodes_of(outputs)
    roots = roots_of(order)
    users: defaultdict[Variable, list[Apply]] = defaultdict(list)
    readers: defaultdict[Variable, dict[Apply, None]] = defaultdict(dict)
    waiting: Counter[Apply] = Counter()
    for node in order:
        for x in node.inputs:
            if x.owner:
                users[x].append(node)
                waiting[node] += 1
                readers[roots.get(x, x)][node] = None
    last = {node: None for node in order if not any(x in users for x in node.outputs)}
    done: dict[Apply, None] = {}

    def is_urgent(node: Apply) -> bool:
        if waiting[node] or node in done or node in last:
            return False
        if node.op.view_map or isinstance(node.op, Shape_i):
            return True
        arrays = (roots.get(x, x) for x in node.inputs if x.owner and not _is_small(x))
        return any(root.owner and len(readers[root]) == 1 for root in arrays)

    for first in order:
        todo = [] if first in last else [first]
        while todo:
            if (node := todo.pop()) in done:
                continue
            done[node] = None
            affected: list[Apply] = []
            for x in node.inputs:
                others = readers[roots.get(x, x)]
                others.pop(node, None)
                affected += others if len(others) == 1 else ()
            for x in node.outputs:
                for user in users.get(x, ()):
                    waiting[user] -= 1
                    affected.append(user)
            todo += filter(is_urgent, affected)
    return [*done, *last]


def _is_small(x: Variable) -> bool:
    return all(getattr(x.type, "broadcastable", ()))

"""Joining elementwise operations, so that one kernel computes them in one pass."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from pytensor.graph.basic import Apply, Constant, Variable

from brickutils.engine._backends.numba.kernels.scalars import Formula, Fused, is_supported
from brickutils.engine._passes.branches import unconditional
from brickutils.engine._passes.rewriting import Rewriter
from brickutils.engine._passes.scheduling import scheduled
from brickutils.engine._traversal import users_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse

# Beyond so many operations, a kernel takes long to compile.
_MAX_STEPS = 64

Users = dict[Variable, list[Apply | None]]


@dataclass(eq=False)
class _Group:
    """Nodes that run together, at the ``position`` of the last. They are listed from that back."""

    position: int
    # What another node must share in order to join: the axes that broadcast, and the branch.
    kind: Hashable
    # Whether another group uses any of its results.
    is_awaited: bool = False
    nodes: list[Apply] = field(default_factory=list)


def fused(outputs: Variables) -> Variables:
    """Have each elementwise node join the first group that uses it, so that no circle can form."""
    order = scheduled(outputs)
    users = users_of(order, outputs)
    sides = _sides(order, users, outputs)
    groups: dict[Apply, _Group] = {}
    for position, node in reversed(list(enumerate(order))):
        kind = (node.outputs[0].broadcastable, sides.get(node)) if is_supported(node) else None
        using = [user for user in users[node.outputs[0]] if user] if kind else []
        _unite([x for user in using if (x := groups[user]).kind == kind], groups)
        found = {groups[user] for user in using}
        group = min(found, key=lambda x: x.position, default=None)
        if not group or group.kind != kind or len(group.nodes) >= _MAX_STEPS:
            group = _Group(position, kind)
        group.is_awaited |= bool(found - {group})
        groups[node] = group
        group.nodes.append(node)
    images: dict[Variable, Variable] = {}
    for group in dict.fromkeys(groups.values()):
        if len(group.nodes) > 1:
            images |= _joined(group.nodes[::-1], users)
    return Rewriter(
        opening=lambda node: [images[node.outputs[0]]] if node.outputs[0] in images else None
    )(outputs)


def _unite(siblings: list[_Group], groups: dict[Apply, _Group]) -> None:
    """Of groups that read one array, move those that nothing waits for into the last."""
    free = sorted({x for x in siblings if not x.is_awaited}, key=lambda x: -x.position)
    for other in free[1:]:
        if len(free[0].nodes) + len(other.nodes) < _MAX_STEPS:
            free[0].nodes += other.nodes
            groups.update(dict.fromkeys(other.nodes, free[0]))


def _joined(nodes: list[Apply], users: Users) -> dict[Variable, Variable]:
    members = set(nodes)
    operands = dict.fromkeys(x for node in nodes for x in node.inputs if x.owner not in members)
    inputs = [x for x in operands if not (isinstance(x, Constant) and all(x.broadcastable))]
    outputs = [node.outputs[0] for node in nodes if not members.issuperset(users[node.outputs[0]])]
    joined = Apply(Fused(Formula.of(nodes, inputs, outputs)), inputs, [x.type() for x in outputs])
    return dict(zip(outputs, joined.outputs, strict=True))


def _sides(
    order: list[Apply], users: Users, outputs: Variables
) -> dict[Apply, frozenset[tuple[Variable, bool]]]:
    """Return for each node that only branches need the nearest of those: a condition and a side."""
    eager = set(unconditional(order, outputs))
    sides: dict[Apply, frozenset[tuple[Variable, bool]]] = {}
    for node in reversed(order):
        if node in eager:
            continue
        found: set[tuple[Variable, bool]] = set()
        for user in {user for x in node.outputs for user in users[x] if user}:
            for i in (i for i, x in enumerate(user.inputs) if x.owner is node):
                is_branch = isinstance(user.op, IfElse) and i
                found |= {(user.inputs[0], i <= len(user.outputs))} if is_branch else sides[user]
        sides[node] = frozenset(found)
    return sides

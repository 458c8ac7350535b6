"""The path that each operation lies at, followed through the passes."""

from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Variables
from brickutils.engine._variables import is_generator
from brickutils.graph import ComputationGraph
from brickutils.graph._paths import path_of
from brickutils.graph._regions import enclosing_bricks


class Places:
    """Knows the brick of each node of ``graph``, and of the nodes that are made from those."""

    def __init__(self, graph: ComputationGraph) -> None:
        variables = graph.all_variables
        bricks = enclosing_bricks(variables)
        paths = {brick: path_of(brick) for brick in set(bricks.values())}
        self._written = {
            x.owner: paths[bricks[x.owner]] if x.owner in bricks else ""
            for x in variables
            if x.owner
        }
        self._paths = dict(self._written)
        self._graph = graph

    def of(self, node: Apply, default: str) -> str:
        """Return the path of the node's brick, which is empty outside any."""
        return self._paths.get(node, default)

    def follow(self, old: Apply, results: Variables) -> None:
        """Put the new nodes behind ``results`` where ``old`` was."""
        if (path := self._paths.get(old)) is None:
            return
        todo = list(results)
        while todo:
            if (node := todo.pop().owner) and node not in self._paths:
                self._paths[node] = path
                todo += node.inputs

    def described(self, node: Apply, path: str) -> list[str]:
        """Say where the Op of a node at ``path`` was written. In a loop, that may be further in."""
        alike = self._keyed_by(node) or [x for x in self._written if _core(x) == _core(node)]
        within = [x for x in alike if f"{self._written[x]}/".startswith(f"{path}/")] or alike
        return sorted({self._written[x] or self._next_name(x) for x in within}) or [
            path or "outside any brick"
        ]

    def _keyed_by(self, node: Apply) -> list[Apply]:
        """Return the draws in the step of a loop, if ``node`` draws the key that they come from."""
        generators = set(filter(is_generator, node.inputs))
        inner = [x.owner for x in self._graph.scan_variables if x.owner]
        return [x for x in inner if not generators.isdisjoint(x.inputs)]

    def _next_name(self, node: Apply) -> str:
        """Outside any brick, the first name from here on tells the place."""
        reached = set(node.outputs)
        for later in [node, *nodes_of(self._graph.outputs)]:
            if later is node or not reached.isdisjoint(later.inputs):
                reached.update(later.outputs)
                if named := [x for x in later.outputs if x.name]:
                    return f"{'' if later is node else 'before '}{path_of(named[0])}"
        return "outside any brick"


def _core(node: Apply) -> Op:
    return getattr(node.op, "core_op", node.op)

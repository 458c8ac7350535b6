"""Replacing an Op by the graph that it stands for, unless a back end ``keeps`` it."""

from collections.abc import Callable

from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter

from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._versions import inner_outputs_for


def inlined(node: Apply) -> list[Variable]:
    """Return the graph that a `Shortcut` or an ``OpFromGraph``, such as ``Softmax``, stands for."""
    if isinstance(node.op, Shortcut):
        return node.op.definition(node.inputs)
    return inner_outputs_for(node)


class Inline(GraphRewriter):
    """Opens each ``OpFromGraph``, and those inside it."""

    kind: type = OpFromGraph

    def __init__(self, keeps: Callable[[Apply], bool] | None = None) -> None:
        super().__init__()
        self.keeps = keeps

    def apply(self, fgraph: FunctionGraph) -> None:
        def is_closed(node: Apply) -> bool:
            return isinstance(node.op, self.kind) and not (self.keeps and self.keeps(node))

        while nodes := list(filter(is_closed, fgraph.toposort())):
            for node in nodes:
                pairs = zip(node.outputs, inlined(node), strict=True)
                fgraph.replace_all([p for p in pairs if p[0] in fgraph.clients], reason="inlined")


class ExpandShortcuts(Inline):
    """Does the same for each `Shortcut`."""

    kind = Shortcut


# Before all the passes that work on loops.
EXPANDING_AT = -0.5
# For PyTensor's own modes, as in `eval`. They have no forms, and a `pipeline` leaves this out.
optdb.register("shortcuts", ExpandShortcuts(), "fast_run", "fast_compile", position=EXPANDING_AT)

"""Ops that are only a faster way to compute some graph."""

from collections.abc import Sequence

from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter


class Shortcut(Op):
    """An Op that a back end without a kernel for it replaces by its definition."""

    def definition(self, inputs: Sequence[Variable]) -> list[Variable]:
        """Return the outputs, as computed by ordinary Ops."""
        raise NotImplementedError


class _ExpandShortcuts(GraphRewriter):
    def apply(self, fgraph: FunctionGraph) -> None:
        for node in fgraph.toposort():
            if isinstance(node.op, Shortcut):
                pairs = zip(node.outputs, node.op.definition(node.inputs), strict=True)
                fgraph.replace_all([p for p in pairs if p[0] in fgraph.clients], reason="expanded")


# With its position among the rewrites: before all that work on loops.
EXPAND_SHORTCUTS = (_ExpandShortcuts(), -0.5)

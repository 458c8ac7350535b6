"""Ops that are only a faster way to compute some graph."""

from collections.abc import Sequence

from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter


class Shortcut(Op):
    """An Op that a back end without a kernel for it replaces by its definition."""

    # Whether the Numba back end is to run its ``perform``.
    has_kernel = True

    def definition(self, inputs: Sequence[Variable]) -> list[Variable]:
        """Return the outputs, as computed by ordinary Ops."""
        raise NotImplementedError


class _ExpandShortcuts(GraphRewriter):
    def __init__(self, keeps_kernels: bool) -> None:
        super().__init__()
        self.keeps_kernels = keeps_kernels

    def apply(self, fgraph: FunctionGraph) -> None:
        for node in fgraph.toposort():
            if isinstance(node.op, Shortcut) and not (self.keeps_kernels and node.op.has_kernel):
                pairs = zip(node.outputs, node.op.definition(node.inputs), strict=True)
                fgraph.replace_all([p for p in pairs if p[0] in fgraph.clients], reason="expanded")


# With their position among the rewrites: before all that work on loops.
EXPAND_SHORTCUTS = (_ExpandShortcuts(keeps_kernels=False), -0.5)
EXPAND_ALL_BUT_KERNELS = (_ExpandShortcuts(keeps_kernels=True), -0.5)

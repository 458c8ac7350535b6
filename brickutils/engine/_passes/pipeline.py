"""The passes that every back end runs, in order. The numbers place them among PyTensor's."""

from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from brickutils.engine._passes.fidelity import UNSOUND, SayOutright, Unseal
from brickutils.engine._passes.laziness import KeepInBranches
from brickutils.engine._passes.stability import Stabilize
from brickutils.engine._record import STACKS


class _ForgetStacks(GraphRewriter):
    """Rewrites join the recorded stacks of what they merge, which can double them at each step.

    Failures are explained from the graph as it was written, which keeps its own.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        for variable in fgraph.variables:
            STACKS.set(variable, [])


def pipeline(include: list[str], exclude: list[str]) -> RewriteDatabaseQuery:
    """Return those of PyTensor's rewrites, held to the graph as written and made stable."""
    return RewriteDatabaseQuery(include, exclude=[*exclude, *UNSOUND, "shortcuts"]).register(
        (_ForgetStacks(), -10),
        # After what is moved out of loops, and before the first algebra.
        (KeepInBranches(), 0.06),
        (Stabilize(), 0.07),
        (SayOutright(), 0.08),
        # Again for what was inlined since, until nested sums have been flattened.
        (SayOutright(), 47.5),
        (Unseal(), 48.5),
    )

"""The passes that every back end runs, in order."""

from collections.abc import Callable

from pytensor.graph.basic import Apply
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._passes.inlining import opening
from brickutils.engine._passes.laziness import kept_in_branches
from brickutils.engine._passes.loops import has_loops, leaner
from brickutils.engine._passes.rewriting import Rewriter
from brickutils.engine._passes.simplifying import simplified
from brickutils.engine._passes.stability import stabilized
from brickutils.engine._progress import progress
from brickutils.engine._types import Variables


def optimized(outputs: Variables, has_form: Callable[[Apply], bool]) -> Variables:
    """Return a stable and lean graph, in which each Op that a back end lacks has been opened."""
    progress("stabilizing")
    # The stabilizations have to see a softmax as one.
    closed = opening(lambda node: isinstance(node.op, Softmax | LogSoftmax) or has_form(node))
    outputs = stabilized(kept_in_branches(Rewriter(opening=closed)(outputs)))
    progress("simplifying")
    outputs = simplified(outputs, opening(has_form))
    if has_loops(outputs):
        outputs = simplified(
            leaner(outputs, lambda step: optimized(step, has_form)), opening(has_form)
        )
    return outputs

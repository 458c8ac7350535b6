"""From a variable to the loop that gave it, for the modules that `Loop` itself needs."""

from typing import TYPE_CHECKING

from pytensor.graph.basic import Variable

from brickutils._util.stack import warn
from brickutils.engine._record import KEPT, MOVED, RENEWED, Field

if TYPE_CHECKING:
    from brickutils.engine._loops.scanning import Loop


class _LoopField(Field["Loop | None"]):
    def follow_clone(self, original: Variable, clone: Variable) -> None:
        if (loop := self.pop(clone)) and original in loop.results:
            loop.adopt_clone(original, clone)


LOOP = _LoopField("loop", None, surgery=RENEWED, cloning=MOVED)
# On the operation that runs a loop, and on its outputs. A gradient uses those, and not the results.
COMPUTES: Field["Loop | None"] = Field("computes", None, surgery=RENEWED, cloning=KEPT)
IS_STEP_INPUT = Field("is_step_input", False, surgery=KEPT, cloning=KEPT)
# On a generator: whether all the steps of a loop are to make the same draw.
PER_SEQUENCE = Field("per_sequence", False, surgery=KEPT, cloning=KEPT)


def loop_of(variable: Variable) -> "Loop | None":
    """Return the loop that ``variable`` is a result of."""
    loop = LOOP.of(variable)
    # A copy has the same record, though it may compute something else.
    return loop if loop and variable in loop.results else None


def has_lost_step(variable: Variable) -> bool:
    """Whether PyTensor has made a loop's output anew, without a record, as for other types."""
    return bool(variable.owner and COMPUTES.of(variable.owner) and not COMPUTES.of(variable))


def warn_of_lost_step(variable: Variable) -> None:
    """Say that the loop behind ``variable`` is closed to searches and to surgery."""
    warn(
        f"PyTensor has rewritten the loop that gives {variable}, so the variables of its step "
        "cannot be found or replaced. Change the graph with ComputationGraph.replace instead."
    )

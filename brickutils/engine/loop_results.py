"""From a variable to the loop that gave it."""

from typing import TYPE_CHECKING

from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan

from brickutils.engine.recurrence.ops import Recurrence, RecurrenceGradient

if TYPE_CHECKING:
    from brickutils.engine.loops import Loop


def loop_of(variable: Variable) -> "Loop | None":
    """Return the loop that ``variable`` is a result of."""
    loop = getattr(variable.tag, "loop", None)
    # A clone made by PyTensor shares the tag, though it may compute something else.
    return loop if loop and any(variable is result for result in loop.results) else None


def operation_of(result: Variable) -> Apply:
    """Return the node that runs the loop of which ``result`` is a slice or a copy."""
    while not isinstance(result.owner.op, Scan | Recurrence):
        result = result.owner.inputs[0]
    return result.owner


def is_backward_pass(node: Apply) -> bool:
    """Whether ``node`` runs the gradient of a loop. It holds a bare copy of that loop's step."""
    is_derived = isinstance(node.op, Scan) and str(node.op.name).startswith("grad_of_")
    return is_derived or isinstance(node.op, RecurrenceGradient)

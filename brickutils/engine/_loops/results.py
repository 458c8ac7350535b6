"""From a variable to the loop that gave it, for the modules that `loops` itself needs."""

from typing import TYPE_CHECKING

from pytensor.graph.basic import Variable

if TYPE_CHECKING:
    from brickutils.engine._loops.scanning import Loop


def loop_of(variable: Variable) -> "Loop | None":
    """Return the loop that ``variable`` is a result of."""
    loop = getattr(variable.tag, "loop", None)
    # A clone made by PyTensor shares the tag, though it may compute something else.
    return loop if loop and any(variable is result for result in loop.results) else None

"""What a gradient has to know of stable logarithms, and what surgery has to know of a gradient."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytensor.graph.basic import Variable

from brickutils.engine._ops.logarithms import bypasses, passing_through
from brickutils.engine._record import DROPPED, RENEWED, Field
from brickutils.engine._traversal import nodes_of


class Taken(NamedTuple):
    """What a gradient was taken for, and the variables by way of which that reaches the cost."""

    wrt: Variable
    through: tuple[Variable, ...]


TAKEN: Field[Taken | None] = Field("taken", None, surgery=RENEWED, cloning=DROPPED)


def gradients_of(
    outputs: Sequence[Variable],
    wrt: Sequence[Variable],
    stops: Sequence[Variable],
    differentiate: Callable[[list[Variable]], Sequence[Variable]],
) -> list[Variable]:
    """Return ``differentiate(wrt)``, for a gradient of ``outputs`` that is set at ``stops``.

    A cost's gradient goes straight to the logits. That of a probability is taken apart, so that
    the others stay stable.
    """
    skipped = {x for route in bypasses(outputs).values() for x in route}
    probabilities = [x for x in wrt if x in skipped]
    found: dict[Variable, Variable] = {}
    for group, passed in (([x for x in wrt if x not in skipped], []), (probabilities, wrt)):
        if group:
            with passing_through(skipped.intersection([*stops, *passed])):
                found.update(zip(group, differentiate(group), strict=True))
    through = _between(wrt, outputs, stops)
    for x, gradient in found.items():
        if gradient is not None and gradient.owner:
            TAKEN.set(gradient, Taken(x, through))
    return [found[x] for x in wrt]


def _between(
    wrt: Sequence[Variable], outputs: Sequence[Variable], stops: Sequence[Variable]
) -> tuple[Variable, ...]:
    """Return the variables by way of which the values of ``wrt`` reach ``outputs``."""
    reached, between = set(wrt), []
    for node in nodes_of(outputs, set(stops)):
        if not reached.isdisjoint(node.inputs):
            real = [x for x in node.outputs if getattr(x, "dtype", "").startswith(("float", "c"))]
            reached.update(real)
            between += real
    return tuple(between)

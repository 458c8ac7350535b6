"""Values that each call of a function leaves in a shared variable.

A ``default_update`` would go on pointing at the graph as it was before surgery. Here the new value
itself says where it goes, so it is found in whatever graph is compiled.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils.engine._record import KEPT, Field


class _Destination(NamedTuple):
    variable: SharedVariable
    clash: str | None


_DESTINATION: Field[_Destination | None] = Field("destination", None, surgery=KEPT, cloning=KEPT)


def stored_in(variable: SharedVariable, value: Variable, clash: str | None = None) -> Variable:
    """Return ``value``, which a function that computes it also stores in ``variable``.

    ``clash`` is the error for a graph with two such values. Without it, they count as equal.
    """
    _DESTINATION.set(value, _Destination(variable, clash))
    return value


def stored_values(
    variables: Iterable[Variable], ignored: Container[Variable] = ()
) -> dict[Variable, Variable]:
    """Return the updates that ``variables`` stand for, but for those of ``ignored``."""
    updates: dict[Variable, Variable] = {}
    for value in variables:
        if (place := _DESTINATION.of(value)) is None or place.variable in ignored:
            continue
        if updates.setdefault(place.variable, value) is not value and place.clash:
            raise ValueError(place.clash)
    return updates

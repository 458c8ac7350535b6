"""Looking into the algorithm and the model of a loop, which may be of any class."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.collections import dedup, pairs
from brickutils.bricks._core.base import Brick
from brickutils.graph._paths import all_bricks


def parameters_of(part: Any) -> list[SharedVariable]:
    """Return the shared variables that ``part`` calls its parameters; of a brick, all below it."""
    holders = all_bricks([part]) if isinstance(part, Brick) else [part]
    found: list[Any] = []
    for held in (getattr(holder, "parameters", None) for holder in holders):
        if isinstance(held, Mapping | Sequence):
            found += held.values() if isinstance(held, Mapping) else held
    return dedup(x for x in found if isinstance(x, SharedVariable))


def updates_of(algorithm: Any) -> list[tuple[Any, Any]]:
    """Return the updates of ``algorithm`` as pairs, if it has any."""
    updates = getattr(algorithm, "updates", None)
    return pairs(updates) if isinstance(updates, Mapping | Sequence) else []

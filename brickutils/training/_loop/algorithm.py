"""What a loop needs of an algorithm, and the one place that looks for what else it may have."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeGuard, runtime_checkable

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pairs
from brickutils._util.types import Batch
from brickutils.bricks._core.base import Brick
from brickutils.engine._types import UpdatePairs, Updates
from brickutils.graph._paths import all_bricks


@runtime_checkable
class Algorithm(Protocol):
    """What a loop trains with. `GradientDescent` is one, and so may an object of your own be.

    If it has ``parameters``, ``updates`` or a ``cost``, the loop checks and saves their variables.
    """

    def initialize(self) -> None:
        """Get ready for the first batch."""

    def process_batch(self, batch: Batch) -> None:
        """Learn from one batch, given as a dictionary by source name."""


class Updating(Algorithm, Protocol):
    """An algorithm whose step can compute more, as that of `UpdatesAlgorithm` can."""

    updates: UpdatePairs

    def add_updates(self, updates: Updates) -> None: ...


class Descending(Updating, Protocol):
    """An algorithm that shows its graph, as `GradientDescent` does."""

    cost: Variable | None
    inputs: list[Variable]
    parameters: list[SharedVariable]
    gradients: Mapping[SharedVariable, Variable]
    steps: Mapping[SharedVariable, Variable]

    def skip_unless(self, condition: Variable) -> SharedVariable: ...


def takes_updates(algorithm: Algorithm) -> TypeGuard[Updating]:
    return hasattr(algorithm, "add_updates")


def updating(algorithm: Algorithm, user: str) -> Updating:
    """Return ``algorithm``, within whose step the extension named ``user`` is to compute."""
    if not takes_updates(algorithm):
        raise ValueError(
            f"{user} computes within the training step, so it needs an algorithm with "
            f"add_updates, such as GradientDescent; got a {type(algorithm).__name__}."
        )
    return algorithm


def descending(algorithm: Any, part: str, user: str) -> Descending:
    """Return ``algorithm``, of which the extension named ``user`` cannot do without ``part``."""
    if not hasattr(algorithm, part):
        raise ValueError(f"{user} needs GradientDescent; got {type(algorithm).__name__}.")
    return algorithm


def parameters_of(part: object) -> list[SharedVariable]:
    """Return the shared variables that ``part`` calls its parameters; of a brick, all below it."""
    holders = all_bricks([part]) if isinstance(part, Brick) else [part]
    found: list[object] = []
    for held in (getattr(holder, "parameters", None) for holder in holders):
        if isinstance(held, Mapping | Sequence):
            found += held.values() if isinstance(held, Mapping) else held
    return dedup(x for x in found if isinstance(x, SharedVariable))


def updates_of(part: object) -> UpdatePairs:
    """Return the updates of an algorithm or an extension as pairs, if it has any."""
    updates = getattr(part, "updates", None)
    return pairs(updates) if isinstance(updates, Mapping | Sequence) else []


def frozen_by(algorithm: Algorithm) -> set[Variable]:
    """Return the parameters and the statistics that ``algorithm`` was told to leave alone."""
    frozen = getattr(algorithm, "frozen", None)
    return {x for x in frozen if isinstance(x, Variable)} if isinstance(frozen, list) else set()


def cost_of(algorithm: Algorithm) -> Variable | None:
    cost = getattr(algorithm, "cost", None)
    return cost if isinstance(cost, Variable) else None

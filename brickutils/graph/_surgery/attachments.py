"""What hangs on a variable without being among its inputs, and how it moves to a new graph."""

import copy
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from pytensor.graph.basic import Variable

from brickutils.engine._record import KEPT, RENEWED, Field
from brickutils.graph._annotations import Annotation

# For each attachment of a brick: the number of the last surgery that moved it, and where to.
MOVES: Field[dict[Hashable, tuple[int, Variable]]] = Field(
    "moved", {}, surgery=RENEWED, cloning=KEPT
)


class Target(NamedTuple):
    """The shared variable that an update writes to, as opposed to a value that is read."""

    variable: Variable


def attached_to_annotation(annotation: Annotation) -> dict[Hashable, Variable]:
    """Return the auxiliary variables and both sides of each update, by their keys in a move."""
    updates = [value for value in annotation.updates.values() if isinstance(value, Variable)]
    values = {x: x for x in (*annotation.auxiliary_variables, *updates)}
    return values | {Target(x): x for x in annotation.updates}


def moved_updates(
    annotation: Annotation, moves: Mapping[Hashable, Variable]
) -> dict[Variable, Variable]:
    return OrderedDict(
        (moves.get(Target(x), x), moves.get(new, new) if isinstance(new, Variable) else new)
        for x, new in annotation.updates.items()
    )


def moves_among(variables: Iterable[Variable]) -> dict[Hashable, Variable]:
    """Return where surgery has moved the attachments of the bricks of ``variables``.

    A brick serves every graph that it was applied in, so it keeps its first auxiliary variables.
    The rebuilt variables that bear it say, in `MOVES`, what has become of those. So do
    outputs and the results of loops, which may use its parameters and show no such variable.
    """
    moves: dict[Hashable, tuple[int, Variable]] = {}
    for variable in variables:
        for original, move in MOVES.of(variable).items():
            if original not in moves or move[0] > moves[original][0]:
                moves[original] = move
    return {original: moved for original, (_, moved) in moves.items()}


def moved_annotation(annotation: Annotation, moves: Mapping[Hashable, Variable]) -> Annotation:
    moved = copy.copy(annotation)
    moved.auxiliary_variables = [moves[variable] for variable in annotation.auxiliary_variables]
    moved.updates = moved_updates(annotation, moves)
    return moved

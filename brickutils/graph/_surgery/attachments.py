"""What hangs on a variable without being among its inputs, and how it moves to a new graph."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pytensor.graph.basic import Variable

from brickutils.graph._annotations import Annotation, annotations_of

Image = Callable[[Variable], Variable]


class Target(NamedTuple):
    """The shared variable that an update writes to, as opposed to a value that is read."""

    variable: Variable


def attached_to_annotation(annotation: Annotation) -> dict[Any, Variable]:
    """Return the auxiliary variables and both sides of each update, by their keys in a move."""
    updates = [value for value in annotation.updates.values() if isinstance(value, Variable)]
    values = {x: x for x in (*annotation.auxiliary_variables, *updates)}
    return values | {Target(x): x for x in annotation.updates}


def moved_updates(annotation: Annotation, moves: Mapping[Any, Variable]) -> dict[Variable, Any]:
    """Return the updates of ``annotation`` after ``moves``."""
    return OrderedDict(
        (moves.get(Target(x), x), moves.get(new, new) if isinstance(new, Variable) else new)
        for x, new in annotation.updates.items()
    )


def attached_to_tag(variable: Variable) -> list[Variable]:
    """Return what ``variable`` is aggregated from, and what stands for it without dropout."""
    scheme = getattr(variable.tag, "aggregation_scheme", None)
    parts = [*(vars(scheme).values() if scheme else ()), getattr(variable.tag, "replacement_of", 0)]
    return [part for part in parts if isinstance(part, Variable)]


def moves_among(variables: Iterable[Variable]) -> dict[Any, Variable]:
    """Return where surgery has moved the attachments of the bricks of ``variables``.

    A brick serves every graph that it was applied in, so it keeps its first auxiliary variables.
    The rebuilt variables that bear it say, in ``tag.moved``, what has become of those. So do
    outputs and the results of loops, which may use its parameters and show no such variable.
    """
    moves: dict[Any, tuple[int, Variable]] = {}
    for variable in variables:
        for original, move in getattr(variable.tag, "moved", {}).items():
            if original not in moves or move[0] > moves[original][0]:
                moves[original] = move
    return {original: moved for original, (_, moved) in moves.items()}


def moved_annotation(annotation: Annotation, moves: Mapping[Any, Variable]) -> Annotation:
    """Return a copy of ``annotation`` whose attachments have made ``moves``."""
    moved = copy.copy(annotation)
    moved.auxiliary_variables = [moves[variable] for variable in annotation.auxiliary_variables]
    moved.updates = moved_updates(annotation, moves)
    return moved


def move_tag(variable: Variable, image: Image, annotations: Mapping[Any, Annotation]) -> None:
    """Point the tag of a freshly rebuilt ``variable`` at the new graph."""
    tag = variable.tag
    if annotations_of(variable):
        tag.annotations = [annotations.get(old, old) for old in tag.annotations]
    if scheme := getattr(tag, "aggregation_scheme", None):
        tag.aggregation_scheme = copy.copy(scheme)
        vars(tag.aggregation_scheme).update(_with_images(vars(scheme), image))
    if hasattr(tag, "replacement_of"):
        tag.replacement_of = image(tag.replacement_of)


def _with_images(entries: Mapping[Any, Any], image: Image) -> dict[Any, Any]:
    return {
        k: image(value) if isinstance(value, Variable) else value for k, value in entries.items()
    }

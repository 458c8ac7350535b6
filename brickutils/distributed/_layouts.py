"""Along which axis of each source the examples lie."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.graph._means import BATCH_AXIS

# For each input the axis of its examples, or None if all ranks are fed the same.
Layout = tuple[int | None, ...]

WAY_OUT = "Name the axis of each source's examples, as in x.tag.batch_axis = 1"


class Fed(NamedTuple):
    """The shapes of one rank's inputs, and its number of examples if the stream has told it."""

    shapes: list[tuple[int, ...]]
    examples: int | None

    def count(self, layout: Layout) -> int:
        return min(self._lengths(layout), default=1) if self.examples is None else self.examples

    def fits(self, layout: Layout) -> bool:
        """Whether the axes of ``layout`` are all as long as the share."""
        return self._lengths(layout) <= {max(self.count(layout), 1)}

    def _lengths(self, layout: Layout) -> set[int]:
        pairs = zip(self.shapes, layout, strict=True)
        return {shape[axis] for shape, axis in pairs if axis is not None}


def layouts_of(inputs: Sequence[Variable], ranks: list[Fed]) -> list[Layout]:
    """Return all layouts that the shapes allow."""
    choices: list[list[int | None]] = []
    for i, x in enumerate(inputs):
        axes: list[int | None] = [
            axis
            for axis in range(len(ranks[0].shapes[i]))
            if all(r.examples is None or r.shapes[i][axis] == max(r.examples, 1) for r in ranks)
            and x.type.shape[axis] is None
        ]
        choices.append([BATCH_AXIS.of(x)] if BATCH_AXIS.is_on(x) else axes or [None])
    return fitting(list(itertools.product(*choices)), inputs, ranks)


def fitting(layouts: list[Layout], inputs: Sequence[Variable], ranks: list[Fed]) -> list[Layout]:
    """Return those of ``layouts`` that the shapes allow; at least one."""
    if found := [layout for layout in layouts if all(fed.fits(layout) for fed in ranks)]:
        return found
    raise ValueError(
        f"The sources do not hold one entry for each example: {_described(inputs, ranks)}. "
        f"{WAY_OUT}, or None for a source that is the same on all ranks."
    )


def ragged(layout: Layout, ranks: list[Fed]) -> list[int]:
    """Return the positions of the inputs whose shares differ in more than their examples."""
    rests = [{_without(fed.shapes[i], axis) for fed in ranks} for i, axis in enumerate(layout)]
    return [i for i, shapes in enumerate(rests) if len(shapes) > 1]


def check_alike(layout: Layout, inputs: Sequence[Variable], ranks: list[Fed]) -> None:
    """Refuse shares that are not the parts of one array."""
    if found := ragged(layout, ranks):
        raise ValueError(
            f"The shares of {inputs[found[0]].name!r} do not join to one batch: "
            f"{_described(inputs, ranks)}. Give each source an axis for its examples. Pad "
            "sequences to one length, or with Padding, and keep its mask among the sources."
        )


def padded(values: Sequence[Any], layout: Layout, ranks: list[Fed]) -> list[Any]:
    """Return ``values`` with the zeros that `Padding` would have added for the whole batch."""
    results = list(values)
    for i, axis in enumerate(layout):
        if axis is not None:
            lacking = np.max([fed.shapes[i] for fed in ranks], axis=0) - values[i].shape
            lacking[axis] = 0
            if lacking.any():
                results[i] = np.pad(values[i], [(0, n) for n in lacking])
    return results


def _without(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return tuple(n for i, n in enumerate(shape) if i != axis)


def _described(inputs: Sequence[Variable], ranks: list[Fed]) -> str:
    shapes = (f"{x.name!r} {[fed.shapes[i] for fed in ranks]}" for i, x in enumerate(inputs))
    counts = "" if ranks[0].examples is None else f", for {[r.examples for r in ranks]} examples"
    return f"the ranks have {', '.join(shapes)}{counts}"

"""What a brick brings along to a new parent: its parameters, and their values."""

import copy
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.engine._variables import is_shared_variable, is_unset
from brickutils.graph._annotations import BrickAnnotation, bricks_of
from brickutils.graph._paths import all_bricks, path_of

B = TypeVar("B", bound=BrickAnnotation)


def blank_copy(prototype: B) -> B:
    """Return a copy that will make its own parameters, or all copies would start out equal."""
    for brick in all_bricks(result := copy.deepcopy(prototype)):
        brick.allocated = brick.initialized = False
    return result


class _Snapshot:
    """A brick as it was before it was allocated again."""

    def __init__(self, brick: Any) -> None:
        self.brick, self.attributes = brick, dict(vars(brick))
        self.children, self.auxiliaries = list(brick.children), list(brick.auxiliary_variables)
        self.updates, self.shapes = dict(brick.updates), _shapes(brick)
        self.count, self.filled = len(brick.parameters), _filled(brick)

    def fits(self) -> bool:
        now = _shapes(self.brick)
        is_equal = all(now[key] == shape for key, shape in self.shapes.items() if key in now)
        return is_equal and len(self.brick.parameters) == self.count

    def restore(self) -> None:
        brick = self.brick
        vars(brick).clear()
        vars(brick).update(self.attributes)
        brick.children, brick.auxiliary_variables[:] = self.children, self.auxiliaries
        brick.updates.clear()
        brick.updates.update(self.updates)


@contextmanager
def keeping_parameters(child: BrickAnnotation, parent: BrickAnnotation) -> Iterator[None]:
    """Undo the allocation of ``child`` in the block, if that gives the shapes that it had.

    Only a brick's ``_allocate`` knows which of its settings are sizes, so it has to run.
    """
    before = [_Snapshot(x) for x in all_bricks(child) if x.allocated]
    precious = [x.brick for x in before if x.filled or x.brick._is_tied]
    is_resized = False
    try:
        yield
        changed = [x.brick for x in before if not x.fits()]
        if changed and precious:
            raise ValueError(
                f"Allocating {path_of(parent)} would lose the weights of {path_of(precious[0])}, "
                f"as the settings of {path_of(changed[0])} no longer fit its parameters. Give it "
                "the sizes and the use_bias that it had, or put a new brick in its place."
            )
        is_resized = bool(changed)
    finally:
        for snapshot in [] if is_resized else before:
            snapshot.restore()
            snapshot.brick._brought = snapshot.filled


def initialize_the_rest(child: Any) -> None:
    """Initialize ``child``, but for the values that it, or a brick in it, has brought along."""
    bricks = all_bricks(child)
    own = [x for brick in bricks for x in _own(brick)]
    brought = {x for brick in bricks for x in brick._brought}
    if brought and brought.issuperset(own):
        # It may well have no schemes.
        for brick in bricks:
            brick.initialized = True
        return
    values = {x: x.get_value() for x in brought}
    try:
        child.initialize()
    finally:
        for parameter, value in values.items():
            parameter.set_value(value, borrow=True)


def _is_own(x: Any, brick: BrickAnnotation) -> bool:
    return is_shared_variable(x) and brick in bricks_of(x)


def _own(brick: Any) -> list[Variable]:
    return [x for x in brick.parameters if _is_own(x, brick)]


def _shapes(brick: Any) -> dict[int | str, tuple[int, ...]]:
    """Return the shapes of the parameters by position, and of statistics and the like by name."""
    held = [*enumerate(brick.parameters), *vars(brick).items()]
    return {key: np.shape(x.get_value(borrow=True)) for key, x in held if _is_own(x, brick)}


def _filled(brick: Any) -> list[Variable]:
    """Return the parameters that have values, and do not just hold a place."""
    numbers = [x for x in _own(brick) if not is_unset(x)]
    if brick.initialized or brick._is_loaded:
        return numbers
    return [] if set(checksums(brick)) <= set(brick._allocated_checksums) else numbers


def checksums(brick: Any) -> list[tuple[int, int]]:
    """Return the position and a checksum of each parameter that is not all NaN."""
    return [
        (i, zlib.crc32(np.asarray(x.get_value(borrow=True)).tobytes()))
        for i, x in enumerate(brick.parameters)
        if _is_own(x, brick) and not is_unset(x)
    ]

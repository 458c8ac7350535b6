"""Iterators that go back to a position by skipping to it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeGuard

import numpy as np

from brickutils._util.state import State, UnsavableStateError


class Cursor(Iterator[Any]):
    """An iterator that knows its position, over something that always iterates alike.

    It is restored, and unpickled, by skipping to that position.
    """

    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterable = iterable
        self.position = 0
        self._iterator: Iterator[Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._iterator is None:
            self._iterator = skipped(self.iterable, self.position)
        item = next(self._iterator)
        self.position += 1
        return item

    def close(self) -> None:
        """Let go of whatever the iteration holds open."""
        self._iterator = None

    def state_dict(self) -> State:
        if not getattr(self.iterable, "repeats", True):
            raise UnsavableStateError("an iterable that is no sequence may differ by epoch")
        return {"position": self.position}

    def load_state_dict(self, state: State) -> None:
        self.position, self._iterator = state["position"], None

    def __getstate__(self) -> State:
        # What can be read only once keeps its own position, and must not be skipped again.
        once = getattr(self.iterable, "runs_out", False)
        return {**vars(self), "_iterator": self._iterator if once else None}


def skipped(iterable: Iterable[Any], count: int) -> Iterator[Any]:
    """Return an iterator over ``iterable`` that has been asked for ``count`` items."""
    iterator = iter(iterable)
    next(itertools.islice(iterator, count, count), None)
    return iterator


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether ``value`` is sure to give the same items each time."""
    return isinstance(value, Sequence | np.ndarray)

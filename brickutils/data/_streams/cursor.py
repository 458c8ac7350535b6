"""Iterators that go back to a position by skipping to it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeGuard, TypeVar

import numpy as np

from brickutils._util.state import State, UnsavableStateError

T = TypeVar("T")


class Cursor(Iterator[T]):
    """An iterator that is restored, and unpickled, by skipping to its position.

    Args:
        repeats: Whether ``iterable`` gives the same items each time. If not, there is no state.
        runs_out: Whether it can be read only once, and so keeps its own position.
    """

    def __init__(self, iterable: Iterable[T], repeats: bool = True, runs_out: bool = False) -> None:
        self.iterable, self._repeats, self._runs_out = iterable, repeats, runs_out
        self.position = 0
        self._iterator: Iterator[T] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if self._iterator is None:
            self._iterator = skipped(self.iterable, self.position)
        item = next(self._iterator)
        self.position += 1
        return item

    def close(self) -> None:
        """Let go of whatever the iteration holds open."""
        self._iterator = None

    def state_dict(self) -> State:
        if not self._repeats:
            raise UnsavableStateError("an iterable that is no sequence may differ by epoch")
        return {"position": self.position}

    def load_state_dict(self, state: State) -> None:
        self.position, self._iterator = state["position"], None

    def __getstate__(self) -> State:
        return {**vars(self), "_iterator": self._iterator if self._runs_out else None}


def skipped(iterable: Iterable[T], count: int) -> Iterator[T]:
    """Return an iterator over ``iterable`` that has been asked for ``count`` items."""
    iterator = iter(iterable)
    next(itertools.islice(iterator, count, count), None)
    return iterator


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether ``value`` is sure to give the same items each time."""
    return isinstance(value, Sequence | np.ndarray)

"""The processes that train together. Unless `brickutils.distributed` says otherwise, just one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class Group:
    """A process that works alone, and the methods that a group of several overrides.

    Each method is collective: all ranks must call it, in the same order. ``purpose`` completes
    "Rank 1 is ...", for the error that tells of ranks that do not.
    """

    size = 1

    def __init__(self, rank: int = 0) -> None:
        self.rank = rank

    def gather(self, value: Any, purpose: str) -> list[Any]:
        """Return the ``value`` of each rank."""
        return [value]

    def add_up(self, array: np.ndarray) -> None:
        """Replace ``array`` by its sum over the ranks. Call this straight after a `gather`."""

    def announce(self, ending: BaseException, is_failure: bool) -> None:
        """Have the ranks that are not ending yet raise an exception in their next `gather`."""

    def wait(self) -> None:
        """Return when all ranks have come here, or have ended."""

    def over_shares(self, function: Any) -> Any:
        """Return a form of a `BatchFunction` for batches of which each rank has a share."""
        return function

    def from_first(self, compute: Callable[[], Any], purpose: str) -> Any:
        """Call ``compute`` on rank 0 alone, and return its result on all."""
        return self.gather(None if self.rank else compute(), purpose)[0]


_group = Group()


def current_group() -> Group:
    """Return the group of this process."""
    return _group


def set_group(group: Group) -> None:
    """Make ``group`` that of this process."""
    global _group
    _group = group


def is_first() -> bool:
    """Whether this is the process that prints and writes."""
    return _group.rank == 0


@contextmanager
def alone() -> Iterator[None]:
    """Inside the block this process keeps its rank, but waits for no other."""
    group = _group
    set_group(Group(group.rank))
    try:
        yield
    finally:
        set_group(group)

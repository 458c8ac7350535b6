"""The processes that train together. Unless `brickutils.distributed` says otherwise, just one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from brickutils._util.state import State

T = TypeVar("T")


class Group:
    """A process that works alone. A group of several overrides these methods.

    All but `once` are collective: all ranks must call them, in the same order. ``purpose``
    completes "Rank 1 is ...", for the error that tells of ranks that do not.
    """

    rank, size = 0, 1

    def once(self, action: Callable[..., object], *args: object) -> None:
        """Call ``action`` in the first process alone."""
        if not self.rank:
            action(*args)

    def agree(self, compute: Callable[[], T], purpose: str) -> T:
        """Call ``compute`` in the first process, and return its result in all."""
        return compute()

    def any_of(self, flags: Sequence[bool], purpose: str) -> Sequence[bool]:
        """Return for each flag whether any process has it set."""
        return flags

    def blame(self, fault: T, batch: State, purpose: str) -> tuple[T, State, str]:
        """Return the first true ``fault`` of any process, its ``batch``, and what to call that."""
        return fault, batch, "The batch"

    def joined_state(self, state: State) -> State | None:
        """Return a checkpoint's ``state`` with that of the others, in the process that writes."""
        return None if self.rank else state

    def own_state(self, state: State) -> State:
        """Undo `joined_state`."""
        return state

    def announce(self, finish: Exception) -> None:
        """Have the processes that are not ending yet raise ``finish`` too."""

    def failing(self, error: BaseException) -> AbstractContextManager[None]:
        """Tell the others of ``error``. Inside the block, no process waits for another."""
        return nullcontext()

    def over_shares(self, function: Any) -> Any:
        """Return a form of a `BatchFunction` for batches of which each process has a share."""
        return function

    def gather(self, value: Any, purpose: str) -> list[Any]:
        """Return the ``value`` of each process."""
        return [value]

    def add_up(self, array: np.ndarray) -> None:
        """Replace ``array`` by its sum over the processes. Call this straight after a `gather`."""


_group = Group()


def current_group() -> Group:
    return _group


def set_group(group: Group) -> None:
    global _group
    _group = group


def is_first() -> bool:
    """Whether this is the process that prints and writes."""
    return _group.rank == 0

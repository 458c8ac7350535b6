"""The group of MPI's ranks.

Every exchange begins with the same kind of message. So a rank that fails, finishes or exits can
always answer the one that the others are waiting in, and none waits for ever.
"""

import importlib
import os
from typing import Any, NamedTuple

import numpy as np

from brickutils._util.group import Group
from brickutils.distributed._splitting import SplitFunction


class RankError(RuntimeError):
    """Another rank has failed or exited, or the ranks are not doing the same."""


class _Ending(NamedTuple):
    """What a rank sends in place of a value, for the others to raise."""

    exception: BaseException
    is_failure: bool = True
    has_exited: bool = False


class MPIGroup(Group):
    """All the ranks of the job."""

    def __init__(self, mpi: Any) -> None:
        # A copy, so that a user's own messages cannot be taken for ours.
        self._mpi, self._arrays = mpi, mpi.COMM_WORLD.Dup()
        # This wrapper lifts the limit of 2 GiB on a message.
        self._objects = importlib.import_module("mpi4py.util.pkl5").Intracomm(self._arrays)
        self._process = os.getpid()
        self._heard: BaseException | None = None
        self.rank, self.size = self._arrays.rank, self._arrays.size

    def gather(self, value: Any, purpose: str) -> list[Any]:
        messages = self._objects.allgather((purpose, value))
        self._raise_endings(messages)
        if any(theirs != purpose for theirs, _ in messages):
            doing = "; ".join(f"rank {i} is {theirs}" for i, (theirs, _) in enumerate(messages))
            self._heard = RankError(
                f"The ranks are out of step: {doing}. Give them the same extensions, and streams "
                "with equally many batches, as ShardedScheme does."
            )
            raise self._heard
        return [value for _, value in messages]

    def add_up(self, array: np.ndarray) -> None:
        self._arrays.Allreduce(self._mpi.IN_PLACE, array)

    def announce(self, ending: BaseException, is_failure: bool) -> None:
        if ending is self._heard:
            return
        if is_failure:
            error = RankError(f"Rank {self.rank} failed with {type(ending).__name__}: {ending}")
            self._objects.allgather(_Ending(error))
        else:
            messages = self._objects.allgather(_Ending(ending, is_failure=False))
            self._raise_endings([x for x in messages if isinstance(x, _Ending) and x.is_failure])

    def wait(self) -> None:
        self._objects.allgather(("waiting", None))

    def leave(self) -> None:
        """Tell the ranks that still expect this one that it has exited, until all have."""
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        error = RankError(f"Rank {self.rank} has exited, while this one still needs it.")
        while not all(
            isinstance(message, _Ending) and message.has_exited
            for message in self._objects.allgather(_Ending(error, has_exited=True))
        ):
            pass

    def over_shares(self, function: Any) -> Any:
        return SplitFunction(function.outputs, function.updates, **function.options)

    def _raise_endings(self, messages: list[Any]) -> None:
        if endings := [message for message in messages if isinstance(message, _Ending)]:
            self._heard = max(endings, key=lambda ending: ending.is_failure).exception
            raise self._heard

"""The group of MPI's ranks.

Every exchange begins with the same kind of message. So a rank that fails, finishes or exits can
always answer the one that the others are waiting in, and none waits for ever.
"""

import hashlib
import importlib
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from brickutils._util.group import Group, T, set_group
from brickutils._util.plain_json import Encoder, decode
from brickutils._util.state import State
from brickutils.distributed._splitting import SplitFunction
from brickutils.engine._feeding import BatchFunction

Place = tuple[str, ...]


class RankError(RuntimeError):
    """Another rank has failed or exited, or the ranks are not doing the same."""


class _Ending(NamedTuple):
    """What a rank sends in place of a value, for the others to raise."""

    exception: BaseException
    is_failure: bool = True
    has_exited: bool = False


class MPIGroup(Group):
    def __init__(self, mpi: ModuleType) -> None:
        # A copy, so that a user's own messages cannot be taken for ours.
        self._mpi, self._arrays = mpi, mpi.COMM_WORLD.Dup()
        # This wrapper lifts the limit of 2 GiB on a message.
        self._objects = importlib.import_module("mpi4py.util.pkl5").Intracomm(self._arrays)
        self._process = os.getpid()
        self._heard: BaseException | None = None
        self._split: WeakKeyDictionary[BatchFunction, SplitFunction] = WeakKeyDictionary()
        self.rank, self.size = self._arrays.rank, self._arrays.size

    def gather(self, value: T, purpose: str) -> list[T]:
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

    def agree(self, compute: Callable[[], T], purpose: str) -> T:
        return self.gather([] if self.rank else [compute()], purpose)[0][0]

    def any_of(self, flags: Sequence[bool], purpose: str) -> Sequence[bool]:
        return [any(each) for each in zip(*self.gather(flags, purpose), strict=True)]

    def blame(self, fault: T, batch: State, purpose: str) -> tuple[T, State, str]:
        found = self.gather((fault, batch), purpose)
        rank = next((i for i, (theirs, _) in enumerate(found) if theirs), 0)
        return *found[rank], f"The share of rank {rank}"

    def joined_state(self, state: State) -> State | None:
        """Add the section ``ranks``: each rank's entries that differ from those of rank 0."""
        entries, purpose = _entries(state), "saving a checkpoint"
        digests = {place: hashlib.sha256(pickle.dumps(x)).digest() for place, x in entries.items()}
        first = self.agree(lambda: digests, purpose)
        own = {place: x for place, x in entries.items() if digests[place] != first.get(place)}
        return super().joined_state({**state, "ranks": self.gather(own, purpose)})

    def own_state(self, state: State) -> State:
        for (*sections, key), value in state["ranks"][self.rank].items():
            holder = state
            for section in sections:
                holder = holder.setdefault(section, {})
            holder[key] = value
        return state

    def announce(self, finish: Exception) -> None:
        if finish is not self._heard:
            messages = self._objects.allgather(_Ending(finish, is_failure=False))
            self._raise_endings([x for x in messages if isinstance(x, _Ending) and x.is_failure])

    @contextmanager
    def failing(self, error: BaseException) -> Iterator[None]:
        if error is not self._heard:
            told = RankError(f"Rank {self.rank} failed with {type(error).__name__}: {error}")
            self._objects.allgather(_Ending(told))
        # The ranks may have stopped at different points, and cannot work together.
        alone = Group()
        alone.rank = self.rank
        set_group(alone)
        try:
            yield
        finally:
            set_group(self)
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

    def over_shares(self, function: BatchFunction) -> SplitFunction:
        if function not in self._split:
            split = SplitFunction(function.outputs, function.updates, [], **function.options)
            self._split[function] = split
        return self._split[function]

    def _raise_endings(self, messages: Sequence[object]) -> None:
        if endings := [message for message in messages if isinstance(message, _Ending)]:
            self._heard = max(endings, key=lambda ending: ending.is_failure).exception
            raise self._heard


def _entries(state: State) -> dict[Place, Any]:
    """Return the state in which ranks may differ, such as their random generators."""
    keys = "data", "unfinished", "obstacles"
    found: dict[Place, Any] = {(key,): state[key] for key in keys if key in state}
    found |= {("extensions", key): x for key, x in state["extensions"].items()}
    found |= {("algorithm", key): x for key, x in state["algorithm"].items() if key != "variables"}
    found |= {("algorithm", "variables", k): x for k, x in state["algorithm"]["variables"].items()}
    plain = {}
    for place, value in found.items():
        arrays: dict[str, Any] = {}
        encoded = (encode := Encoder(arrays))(value)
        if not encode.lost:
            plain[place] = decode(encoded, arrays)
    return plain

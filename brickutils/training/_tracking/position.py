"""Where in a stream its reader is, in a form that a new process can go back to.

A position is a *mark*, which is a state that holds no examples, and the number of batches to read
again after it. Usually there are none.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import nullcontext
from time import perf_counter
from typing import Any, Protocol, runtime_checkable

from brickutils._state.digests import digest
from brickutils._state.kinds import is_stream_part
from brickutils._state.watch import Watch, unstored
from brickutils._util.console import tell
from brickutils._util.state import State, UnsavableStateError, global_generators, restore_generator
from brickutils._util.types import Batch
from brickutils.data._streams.parts import describe, parts_of, state_of
from brickutils.data._streams.protocol import Stream
from brickutils.data._streams.state import Resumable, without_examples
from brickutils.training._tracking.journal import Journal, global_states, watch_at_rest
from brickutils.training._tracking.wiring import layout_of

# A new mark waits this many times as long as the last one took.
_PATIENCE = 100


class Position:
    """Counts what has been read from one stream, and remembers how to get there again.

    Attributes:
        epochs: How many epochs have been opened.
        batches: How many batches the last of them has given; ``None`` once it is over.
        batch: The last of those.
        is_spoilt: Whether a read has failed, and left the stream in a state of no use.
        is_due: Whether `before_read` has anything to do.
    """

    def __init__(self) -> None:
        self.epochs = 0
        self.batches: Any = None
        self.batch: Batch | None = None
        self.is_spoilt = self.is_due = False
        self.watch: Watch | None = None
        self._stream: Any = None
        self._as_read: tuple[Any, Any] = None, None
        self._is_saved, self._next_entries = False, 0

    def __getstate__(self) -> State:
        return {**vars(Position()), "epochs": self.epochs, "batches": self.batches}

    def start(self, stream: Stream, is_saved: bool, known: Collection[int] = ()) -> None:
        """Take ``stream`` as it is for the script's. Another position has what is ``known``."""
        if not getattr(stream, "has_begun", False):
            for part in parts_of(stream):
                if isinstance(part, Resumable):
                    part.start_watching()
        self._stream, self._is_saved = stream, is_saved
        self.watch = watch_at_rest(stream, known=known)
        self._layout, self._description = layout_of(stream), describe(stream)
        self._journal = Journal(stream, self.watch.reach.has_users_code, known)
        self.wiring = self._journal.wiring
        self._mark: State = {"epochs": 0, "batches": None, "at_rest": []}
        self._mark["globals"] = global_states()
        self._next_mark: State | None = None
        self._marking_due = 0.0

    def visit(self, visitor: Hashable, is_rare: bool) -> None:
        """Note that code is about to run which may change the stream."""
        if self._is_saved:
            self._journal.open(visitor, is_rare)
            self.is_due = True

    def before_changing(self, batch: object) -> None:
        """Note that an extension is about to be given ``batch``, which it may change."""
        if self._is_saved and self._as_read[0] is not batch:
            self._as_read = batch, _marks_of(batch)

    def can_give_again(self, batch: object) -> bool:
        """Whether a replay would give ``batch``, as it is now. An extension may have changed it."""
        is_changed = self._as_read[0] is batch and self._as_read[1] != _marks_of(batch)
        return batch is self.batch and self._journal.is_whole and not is_changed

    def before_read(self) -> None:
        self._journal.close(self.epochs, self.batches)
        if self._next_mark is not None:
            self._mark, self._next_mark = self._next_mark, None
            self._journal.start_from(self._journal.entries[self._next_entries :])
        self.is_due = False

    def before_epoch(self) -> None:
        self.before_read()
        self.batches, self.batch = None, None
        if self._is_saved and (start := perf_counter()) > self._marking_due:
            self._try_mark(None)
            self.before_read()
            self._marking_due = (now := perf_counter()) + _PATIENCE * (now - start)
        self.is_spoilt = True  # Until `opened`.

    def opened(self) -> None:
        self.epochs, self.batches, self.is_spoilt = self.epochs + 1, 0, False

    def state_dict(self, iterator: Iterator[Any] | None = None, with_batch: bool = False) -> State:
        """Return the position. ``with_batch`` has a resume read the last batch again."""
        assert self.watch is not None
        state: State = {"stream": self._description, "epochs": self.epochs, "batches": self.batches}
        state["layout"] = self._layout, layout_of(self._stream)
        was_open = self._journal.is_open
        self._journal.close(self.epochs, self.batches)
        try:
            if self._journal.obstacle:
                return {**state, "obstacle": self._journal.obstacle}
            reason = "a read failed" if self.is_spoilt else self._try_mark(iterator)
            if reason is None and not with_batch:
                return {**state, "mark": self._next_mark}
            if not self._journal.is_whole:
                return {**state, **self._last_resort(iterator)}
            # A replay would see other parameters than the stream did.
            sees_parameters = self.watch.reach.has_parameters and not with_batch
            if sees_parameters and "mark" in (whole := self._last_resort(iterator)):
                return {**state, **whole}
            because = reason or "its last batch is needed"
            replay: State = {"because": because, "journal": self._journal.entries}
            if not self.is_spoilt:
                replay |= {"changes": self._changes(), "script": self.watch.start_digest()}
                batch, marks = self._as_read
                replay["batch"] = marks if batch is self.batch else _marks_of(self.batch)
                replay["is_pending"] = with_batch
            return {**state, "mark": self._mark, "replay": replay}
        finally:
            if was_open:
                self.visit(None, is_rare=True)

    def load_state_dict(self, state: State) -> Iterator[Any] | None:
        """Bring the stream to the position, and return the iterator of its epoch.

        Raise `UnsavableStateError` if it has changed so that examples would be skipped or repeated.
        """
        assert self.watch is not None
        if "obstacle" in state:
            raise UnsavableStateError(state["obstacle"])
        if state["batches"] is not None:
            self._check_layout(state)
        self._journal.forget_gap()
        mark, iterator, self._next_mark = state["mark"], None, None
        self._mark, self.epochs, self.batches = mark, mark["epochs"], mark["batches"]
        if "at_rest" in mark:
            self.watch.load(mark["at_rest"], named=self.wiring.named)
            if self.wiring.has_changed():
                swaps = [x for x in self.watch.changes() if is_stream_part(x.value)]
                self._journal.spots.update(change.spot for change in swaps)
        else:
            iterator = self._stream.get_epoch_iterator(as_dict=True)
            iterator.load_state_dict(mark["iterator"])
        restore_globals(mark["globals"])
        self._journal.start_from([])
        if "replay" in state:
            iterator = self._replayed(state, iterator)
            if "changes" in state["replay"]:
                self._check_replay(state["replay"], iterator)
        return iterator

    def go_on_from(self, epochs: int, batches: int | None, iterator: Iterator[Any] | None) -> None:
        """Note that the stream has been brought to this position by other means."""
        self._journal.forget_gap()
        self.epochs, self.batches = epochs, batches
        self._try_mark(iterator)

    def _try_mark(self, iterator: Iterator[Any] | None) -> str | None:
        """Make the present state the next mark, or return why it cannot be one."""
        try:
            mark = self._new_mark(iterator, is_whole=False)
        except UnsavableStateError as error:
            return str(error)
        # Not the mark yet: until the next read, the last batch may still be asked for.
        self._next_mark, self._next_entries, self.is_due = mark, self._journal.settled(), True
        return None

    def _new_mark(self, iterator: Iterator[Any] | None, is_whole: bool) -> State:
        """Return the present state; unless it ``is_whole``, without examples."""
        assert self.watch is not None
        mark = {"epochs": self.epochs, "batches": self.batches, "globals": global_states()}
        if self.wiring.taken:
            raise UnsavableStateError(f"it has read from {self.wiring.taken[0]}")
        if self.batches is None:
            entries = self.watch.entries() if is_whole else self._changes()
            if reasons := unstored(entries):
                raise UnsavableStateError(reasons[0])
            return {**mark, "at_rest": entries}
        if self.wiring.has_changed():
            raise UnsavableStateError("it has got other parts")
        with nullcontext() if is_whole else without_examples(self._journal.spots):
            return {**mark, "iterator": state_of(iterator)}

    def _changes(self) -> list[State]:
        assert self.watch is not None
        return self.watch.entries(self._journal.spots, named=self.wiring.named)

    def _last_resort(self, iterator: Iterator[Any] | None) -> State:
        """Extensions have changed the stream too often for a replay, so all of it is stored."""
        try:
            if self.is_spoilt:
                raise UnsavableStateError("a read failed")
            return {"mark": self._new_mark(iterator, is_whole=True)}
        except UnsavableStateError as error:
            return {"obstacle": f"{error}, and extensions change the stream too often to replay it"}

    def _check_layout(self, state: State) -> None:
        if (ours := describe(self._stream)) != state["stream"]:
            raise UnsavableStateError(
                f"it was saved in the middle of an epoch of {state['stream']}, and this loop "
                f"reads {ours}"
            )
        first, last = state["layout"]
        changed = [
            f"{name} is {now}, and was {first[name]}"
            for name, now in self._layout.items()
            if now not in (first.get(name, now), last.get(name, first.get(name)))
        ]
        if changed:
            raise UnsavableStateError(
                "it was saved in the middle of an epoch, whose batches are now others: "
                + "; ".join(changed)
            )

    def _replayed(self, state: State, iterator: Any) -> Iterator[Any] | None:
        replay, goal = state["replay"], _order(state["epochs"], state["batches"])
        if (epochs := state["epochs"] - self.epochs) > 1:
            tell(f"Reading {epochs} epochs of the stream again, since {replay['because']}.")
        journal = list(reversed(replay["journal"]))
        while True:
            here = _order(self.epochs, self.batches)
            while journal and _order(*journal[-1][:2]) <= here:
                self._journal.redo(journal.pop()[2])
            if here >= goal:
                break
            if self.batches is None:
                iterator = self._stream.get_epoch_iterator(as_dict=True)
                self.opened()
            else:
                self.batch = next(iterator, None)
                self.batches = None if self.batch is None else self.batches + 1
        if here > goal:
            raise UnsavableStateError(
                f"it was saved after {state['batches']} batches of an epoch that now has fewer"
            )
        self._journal.start_from(list(replay["journal"]))
        return iterator

    def _check_replay(self, replay: State, iterator: Iterator[Any] | None) -> None:
        """Hold the stream to what was known of it, and set what no replay can, such as a clock."""
        assert self.watch is not None
        now = {entry["path"]: entry for entry in self._changes()}
        differing = [x for x in replay["changes"] if digest(x) != digest(now.get(x["path"]))]
        wrong = [x["path"] for x in differing if "unstored" in x]
        if wrong and replay["script"] == self.watch.start_digest():
            raise UnsavableStateError(f"reading the stream again gave {wrong[0]} another content")
        self.watch.load(differing, only=True, named=self.wiring.named)
        if self.batches and replay["batch"] != (found := _marks_of(self.batch)):
            is_new_data = replay["script"] != self.watch.start_digest()
            may_differ = replay["is_pending"] or (is_new_data and _knows_its_place(iterator))
            if not may_differ or replay["batch"]["shapes"] != found["shapes"]:
                raise UnsavableStateError(
                    f"reading the stream again gave another batch {self.batches} of the epoch"
                )
            wrong.append("the last batch")
        if wrong:
            tell(f"The data has changed since the checkpoint ({wrong[0]}); the run takes the new.")


@runtime_checkable
class Reader(Protocol):
    """An extension that reads a stream of its own, as a monitor does."""

    data_stream: Stream
    position: Position

    def start_reading(self, is_saved: bool) -> None: ...


def restore_globals(states: Mapping[str, Any]) -> None:
    for name, generator in global_generators().items():
        if name in states:
            restore_generator(generator, states[name])


def _order(epochs: int, batches: int | None) -> tuple[int, float]:
    return epochs, math.inf if batches is None else batches


def _marks_of(batch: object) -> State:
    items = dict(batch) if isinstance(batch, Mapping) else {}
    shapes = {str(name): list(getattr(x, "shape", ())) for name, x in items.items()}
    return {"shapes": shapes, "digest": digest(items)}


def _knows_its_place(iterator: Iterator[Any] | None) -> bool:
    """Whether the stream goes by counts of its own, and so not by what the data is."""
    try:
        state_of(iterator)
    except UnsavableStateError:
        return False
    return True

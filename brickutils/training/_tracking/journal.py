"""What extensions do to a stream between its batches, so that a replay can do it again."""

from collections import Counter
from collections.abc import Collection, Hashable
from time import perf_counter
from typing import Any

import numpy as np

from brickutils._state.changes import Change, Spot
from brickutils._state.digests import digest
from brickutils._state.holders import labels_of
from brickutils._state.reaching import Part
from brickutils._state.watch import Watch, unstored
from brickutils._util.state import State, generator_state, global_generators
from brickutils.data._streams.parts import parts_of
from brickutils.data._streams.protocol import Stream
from brickutils.data._streams.state import Resumable
from brickutils.training._tracking.wiring import Wiring

# Watching may take these seconds, and this share of the run, where it has found nothing so far.
_FREE_SECONDS, _SHARE, _FREE_TURNS = 0.5, 0.02, 4
_SAMPLED_OVER = 2**25
_MOST_BYTES = 2**26


def watch_at_rest(stream: Stream, more: State | None = None, **options: Any) -> Watch:
    """Return a watch on all that ``stream`` carries from one epoch to the next."""
    parts, hidden = parts_of(stream), set(options.get("known", ()))
    for part in parts:
        if _saves_itself(part):
            hidden |= set(map(id, parts_of(part)[1:]))
    parts = [part for part in parts if id(part) not in hidden]
    roots = {
        label: part if _saves_itself(part) else Part(part)
        for label, part in zip(labels_of(parts), parts, strict=True)
    }
    return Watch({**roots, **(more or {})}, reads_data=True, **options)


def _saves_itself(part: object) -> bool:
    return isinstance(part, Resumable) and not part.is_watched_at_rest


def global_states() -> State:
    return {name: generator_state(generator) for name, generator in global_generators().items()}


class Journal:
    """Watches the gaps between two reads in which a user's code runs.

    Attributes:
        entries: For each gap that changed something: the epoch, the batch and the changes.
        spots: What has been changed from outside. That is state, and no cache of examples.
        is_whole: False once it has grown too large, and has dropped its entries.
        obstacle: Why a part that was put into the stream cannot be put there again.
    """

    def __init__(self, stream: Stream, has_users_code: bool, known: Collection[int]) -> None:
        self.entries: list[list[Any]] = []
        self.spots: set[Spot] = set()
        self.is_whole = True
        self.obstacle: str | None = None
        self.wiring = Wiring(stream)
        self._settled = 0
        self._stream, self._has_users_code, self._known = stream, has_users_code, known
        self._watch: Watch | None = None
        self._visitors: set[Hashable] = set()
        self._meddlers: set[Hashable] = set()
        self._turns: Counter[Hashable] = Counter()
        self._began, self._spent, self._bytes = perf_counter(), 0.0, 0
        # The global generators at the end of the last gap; whether reading has ever drawn from
        # them, and whether it may have since the last entry.
        self._globals: int | None = None
        self._has_drawn, self._may_have_drawn = False, True

    @property
    def is_open(self) -> bool:
        """Whether a gap is being watched."""
        return self._watch is not None

    def open(self, visitor: Hashable, is_rare: bool) -> None:
        """Watch from now on, as ``visitor`` is about to run; if it is frequent, as time allows."""
        if self._watch is None:
            self._turns[visitor] += 1
            has_time = self._spent < _FREE_SECONDS + _SHARE * (perf_counter() - self._began)
            matters = (is_rare and self._has_users_code) or visitor in self._meddlers
            if not (has_time or matters or self._turns[visitor] <= _FREE_TURNS):
                self._globals = None
                return
            start = perf_counter()
            before, now = self._globals, digest(global_states())
            self._may_have_drawn |= before != now
            self._has_drawn |= before not in (None, now)
            self._watch = self._new_watch()
            self._spent += perf_counter() - start
        self._visitors.add(visitor)

    def close(self, epochs: int, batches: int | None) -> None:
        """End the gap, which lies after that many batches of that epoch."""
        if self._watch is None:
            return
        start, watch, self._watch = perf_counter(), self._watch, None
        changes = watch.changes()
        own = [change for change in changes if change.path not in global_generators()]
        self.spots.update(change.spot for change in own)
        if own or (changes and self._has_drawn):
            self._meddlers |= self._visitors
        if changes and self.is_whole:
            self._add([epochs, batches, watch.entries(changes=changes, named=self.wiring.named)])
        if own and self.wiring.has_changed():
            self._check_new_parts(watch, own)
        self._visitors, self._globals = set(), digest(global_states())
        self._spent += perf_counter() - start

    def forget_gap(self) -> None:
        """Stop watching, as what comes next is no doing of an extension's."""
        self._watch, self._globals = None, None

    def redo(self, changes: list[State]) -> None:
        """Make the changes of one entry again."""
        watch = self._new_watch()
        watch.load(changes, only=True, named=self.wiring.named)
        self.wiring.take_note()
        self.spots.update(change.spot for change in watch.changes())

    def settled(self) -> int:
        """Return the number of entries, none of which a later one will now take the place of."""
        self._settled = len(self.entries)
        return self._settled

    def start_from(self, entries: list[list[Any]]) -> None:
        """Keep only ``entries``, as a newer starting point has made the others needless."""
        self.entries, self._bytes, self.is_whole = entries, _size_of(entries), True
        self._settled = 0

    def _check_new_parts(self, watch: Watch, changes: list[Change]) -> None:
        parts = set(map(id, parts_of(self._stream)))
        swaps = [change for change in changes if id(change.value) in parts]
        reasons = unstored(watch.entries(changes=swaps, named=self.wiring.named)) if swaps else []
        reasons += [f"{x} had changed before the stream got it" for x in self.wiring.take_note()]
        self.obstacle = self.obstacle or next(iter(reasons), None)

    def _add(self, entry: list[Any]) -> None:
        if len(self.entries) > self._settled and not self._may_have_drawn:
            # States that no read has drawn from are of no use.
            paths = {x["path"] for x in entry[2]} & set(global_generators())
            self._bytes -= _size_of(self.entries[-1])
            self.entries[-1][2] = [x for x in self.entries[-1][2] if x["path"] not in paths]
            self._bytes += _size_of(self.entries[-1])
            if not self.entries[-1][2]:
                self.entries.pop()
        self.entries.append(entry)
        self._may_have_drawn = False
        self._bytes += _size_of(entry)
        if self._bytes > _MOST_BYTES:
            self.entries, self.is_whole = [], False

    def _new_watch(self) -> Watch:
        more = {**global_generators(), **self.wiring.laid_aside(self._known)}
        return watch_at_rest(self._stream, more, known=self._known, sampled_over=_SAMPLED_OVER)


def _size_of(value: object) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_size_of, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 8

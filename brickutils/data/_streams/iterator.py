"""The iterator over one epoch of a stream, and batches of which other processes hold the rest."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, TypeVar

from brickutils._state.kinds import is_users
from brickutils._state.watch import Watch
from brickutils._util.state import State, UnsavableStateError
from brickutils._util.types import Batch, Data
from brickutils.data._streams.cursor import Cursor, skipped
from brickutils.data._streams.parts import inner_streams, parts_of, scheme_of, state_of
from brickutils.data._streams.protocol import Request, Scheme
from brickutils.data._streams.state import mismatch, stores_examples

T = TypeVar("T")


class Share(dict[str, Any]):
    """A process's part of a batch, by source name.

    Attributes:
        examples: How many examples it counts for. At 0 it holds one that only stands in, so that
            no transformer or graph meets an empty batch.
    """

    def __init__(self, data: Batch, examples: int) -> None:
        super().__init__(data)
        self.examples = examples


def share_counter(stream: object) -> Any:
    """Return the part of ``stream`` whose ``last_share`` counts its latest batch, if it has one."""
    scheme = scheme_of(stream)
    if hasattr(scheme, "last_share"):
        return scheme
    counter = next((x for x in map(share_counter, inner_streams(stream)) if x is not None), None)
    if counter is not None and (scheme or getattr(stream, "_produces_examples", False)):
        raise ValueError(
            f"{type(stream).__name__} regroups the examples of a {type(counter).__name__}, so the "
            "ranks would lose count of their shares. Let that scheme make the final batches."
        )
    # A stream that reads ahead keeps a count of its own.
    return stream if counter is not None and hasattr(stream, "last_share") else counter


class DataIterator(Iterator[Any]):
    """Gives the stream's data for each request: as a tuple, or ``as_dict`` by source name."""

    _shares: Any = None
    _told_of_count = False
    has_ended = False

    def __init__(
        self,
        data_stream: Any,
        request_iterator: Iterator[Request] | None = None,
        as_dict: bool = False,
    ) -> None:
        self.data_stream = data_stream
        self.request_iterator: Any = request_iterator
        self.as_dict = as_dict
        self._shares = share_counter(data_stream) if as_dict else None

    def __next__(self) -> Data | Batch:
        try:
            if self.request_iterator is None:
                data = self.data_stream.get_data()
            else:
                data = self.data_stream.get_data(next(self.request_iterator))
        except StopIteration:
            self.has_ended = True
            raise
        if not self.as_dict:
            return data
        sources = self.data_stream.sources
        if type(data) is not tuple and isinstance(data, Iterator):
            data = tuple(data)
        if len(data) != len(sources):
            self._report_count(data, sources)
        batch = dict(zip(sources, data))  # noqa: B905 (checked above, and strict= is slow)
        return batch if self._shares is None else Share(batch, self._shares.last_share)

    def _report_count(self, data: Sized, sources: Sequence[str]) -> None:
        message = (
            f"{type(self.data_stream).__name__} has the sources {tuple(sources)}, but gave "
            f"{len(data)} items. Return a tuple with one item for each source."
        )
        if not isinstance(data, tuple | list) or not hasattr(self.data_stream, "_unpaired"):
            raise ValueError(message)
        if not self._told_of_count:
            self.data_stream._unpaired(message)
            self._told_of_count = True

    def state_dict(self) -> State:
        """Return the position in the epoch, with the state of the whole stream, as plain data."""
        requests = self.request_iterator
        if not (stores_examples() or self.has_ended) and isinstance(requests, Requests):
            requests.check_repeatable()
        return {
            "requests": None if requests is None else state_of(requests),
            "stream": state_of(self.data_stream),
        }

    def load_state_dict(self, state: State) -> None:
        """Go on from ``state``, which an iterator over a stream made in the same way has saved."""
        if (state["requests"] is None) != (self.request_iterator is None):
            raise mismatch(self.data_stream)
        if self.request_iterator is not None:
            self.request_iterator.load_state_dict(state["requests"])
        self.data_stream.load_state_dict(state["stream"])


class Requests(Iterator[Request]):
    """The requests of one epoch of any scheme.

    They are restored by putting the scheme back as it was before the epoch, and skipping those
    already made, which reads no data.
    """

    def __init__(self, scheme: Any) -> None:
        self.scheme = scheme
        self._before: State | UnsavableStateError
        try:
            self._before = state_of(scheme)
        except UnsavableStateError as error:
            self._before = error.with_traceback(None)
        # For a pickled copy, whose scheme no longer knows how it was at first.
        self._earlier = self._new_watch().all_entries() if self._users_parts() else None
        self._iterator: Iterator[Request] | None = iter(scheme.get_request_iterator())
        self._made = 0

    def __next__(self) -> Request:
        if self._iterator is None and self._earlier is not None:
            (watch := self._new_watch()).load(self._earlier, only=True)
            self._iterator = skipped(self.scheme.get_request_iterator(), self._made)
            watch.load([])
        elif self._iterator is None:
            now = self.scheme.state_dict()
            self._iterator = self._replayed()
            self.scheme.load_state_dict(now)
        # The call that finds the end counts too, as a generator may act after its last request.
        self._made += 1
        return next(self._iterator)

    def check_repeatable(self) -> None:
        """Refuse a user's scheme, which may draw from a generator that others draw from too."""
        if parts := self._users_parts():
            raise UnsavableStateError(f"{type(parts[0]).__name__} makes its own requests")

    def state_dict(self) -> State:
        if isinstance(self._before, UnsavableStateError):
            raise self._before
        return {"scheme": self._before, "made": self._made}

    def load_state_dict(self, state: State) -> None:
        self._before, self._made = state["scheme"], state["made"]
        self._iterator = self._replayed()

    def __getstate__(self) -> State:
        if isinstance(self._before, UnsavableStateError) or isinstance(self._iterator, Cursor):
            return vars(self)
        # A user's iterator is often a generator, which cannot be pickled.
        return {**vars(self), "_iterator": None}

    def _users_parts(self) -> list[Scheme]:
        parts = [x for x in parts_of(self.scheme) if hasattr(x, "get_request_iterator")]
        return [part for part in parts if is_users(part.get_request_iterator)]

    def _new_watch(self) -> Watch:
        return Watch({"scheme": self.scheme}, reads_data=True, sampled_over=2**24)

    def _replayed(self) -> Iterator[Any]:
        self.scheme.load_state_dict(self._before)
        if self._earlier is not None:
            self._earlier = self._new_watch().all_entries()
        return skipped(self.scheme.get_request_iterator(), self._made)


def next_of_each(iterators: Iterable[Iterator[T]]) -> tuple[list[T], list[int]]:
    """Return the next item of those that have one, and the positions of those that have ended."""
    items, ended = [], []
    for position, iterator in enumerate(iterators):
        try:
            items.append(next(iterator))
        except StopIteration:
            ended.append(position)
    return items, ended

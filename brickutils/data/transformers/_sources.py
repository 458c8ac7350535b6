"""Transformers that choose, rename and join sources."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from brickutils._util.state import State
from brickutils._util.types import Data
from brickutils.data._schemes import ShuffledExampleScheme, ShuffledScheme
from brickutils.data._streams import parts
from brickutils.data._streams.base import AbstractDataStream, DataStream
from brickutils.data._streams.iterator import next_of_each
from brickutils.data._streams.protocol import AxisLabels, Request, Upstream
from brickutils.data._streams.state import mismatch
from brickutils.data.transformers._background import MultiProcessing
from brickutils.data.transformers._base import AgnosticTransformer, Transformer

logger = logging.getLogger(__name__)


class Rename(AgnosticTransformer):
    """Gives sources other names, such as those of a model's inputs.

    Args:
        data_stream: The stream to read from.
        names: A dictionary from old names to new ones. Other sources keep theirs.
        on_non_existent: What to do about an old name that the stream lacks: ``"raise"``, ``"warn"``
            or ``"ignore"``.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self,
        data_stream: Upstream,
        names: Mapping[str, str],
        on_non_existent: str = "raise",
        **kwargs: Any,
    ) -> None:
        if on_non_existent not in ("raise", "warn", "ignore"):
            raise ValueError(
                f"on_non_existent must be 'raise', 'warn' or 'ignore'; got {on_non_existent!r}."
            )
        if unknown := [name for name in names if name not in data_stream.sources]:
            message = f"Cannot rename {unknown}: the sources are {tuple(data_stream.sources)}."
            if on_non_existent == "raise":
                raise KeyError(message)
            if on_non_existent == "warn":
                logger.warning(message)
        sources = tuple(names.get(source, source) for source in data_stream.sources)
        if twice := [source for source, count in Counter(sources).items() if count > 1]:
            raise KeyError(f"Renaming would give several sources each of the names {twice}.")
        labels = {names.get(old, old): axes for old, axes in parts.labels_of(data_stream).items()}
        kwargs.setdefault("axis_labels", labels or None)
        super().__init__(data_stream, **kwargs)
        self.sources = sources

    def transform_any(self, data: Data) -> Data:
        return data


class FilterSources(AgnosticTransformer):
    """Drops all sources but some.

    Args:
        data_stream: The stream to read from.
        sources: The names of those to keep. They stay in the order that ``data_stream`` has them
            in.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(self, data_stream: Upstream, sources: Sequence[str], **kwargs: Any) -> None:
        labels = {name: x for name, x in parts.labels_of(data_stream).items() if name in sources}
        kwargs.setdefault("axis_labels", labels or None)
        super().__init__(data_stream, **kwargs)
        self._check_sources(sources, "sources")
        self.sources = tuple(source for source in data_stream.sources if source in sources)

    def transform_any(self, data: Data) -> Data:
        pairs = zip(self.data_stream.sources, data, strict=False)
        return tuple(item for source, item in pairs if source in self.sources)


class Merge(AbstractDataStream):
    """Reads several streams in step, and gives all their sources side by side.

    Args:
        data_streams: The streams. All give examples, or all batches.
        sources: A name for each source of the first stream, then for each of the second, and so on.
        axis_labels: The names of each source's axes, by those names. With ``None`` they are
            unknown.
        shortest: End the epoch when the first stream ends. If false, streams of unequal length are
            an error.
    """

    child_epoch_iterators: Sequence[Iterator[Data]] = ()
    is_over = False
    items_given = 0
    state_attributes = ("is_over", "items_given")
    epoch_attributes = ("child_epoch_iterators", *state_attributes)
    _handled = ("data_streams",)

    def __init__(
        self,
        data_streams: Iterable[Upstream],
        sources: Sequence[str],
        axis_labels: AxisLabels | None = None,
        *,
        shortest: bool = False,
    ) -> None:
        super().__init__(axis_labels=axis_labels)
        self.data_streams = list(data_streams)
        if len({stream.produces_examples for stream in self.data_streams}) != 1:
            raise ValueError("Merge streams that all produce examples, or all batches.")
        given = [source for stream in self.data_streams for source in stream.sources]
        if len(given) != len(sources):
            raise ValueError(f"Merge needs a name for each of {given}; got {sources}.")
        self.produces_examples = self.data_streams[0].produces_examples
        self.sources = sources
        self.shortest = shortest
        self._check_apart()

    def close(self) -> None:
        for stream in self.data_streams:
            stream.close()

    def reset(self) -> None:
        for stream in self.data_streams:
            stream.reset()

    def next_epoch(self) -> None:
        for stream in self.data_streams:
            stream.next_epoch()

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.child_epoch_iterators = [stream.get_epoch_iterator() for stream in self.data_streams]
        self.is_over, self.items_given = False, 0
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Request = None) -> Data:
        if request is not None:
            raise ValueError("Merge takes no requests.")
        if self.is_over:
            raise StopIteration
        rows: list[Data] = []
        try:
            for iterator in self.child_epoch_iterators:
                rows.append(next(iterator))
        except StopIteration:
            # Or each further request would draw from the longer streams.
            self.is_over = True
            if not self.shortest:
                self._check_all_end(len(rows))
            raise
        self.items_given += 1
        return tuple(item for row in rows for item in row)

    def _check_apart(self) -> None:
        """Refuse streams that would take each other's items, or each other's order."""
        counts: Counter[int] = Counter()
        for stream in self.data_streams:
            found = parts.parts_of(stream)
            # A worker reads from a copy.
            workers = [part for part in found if isinstance(part, MultiProcessing)]
            copied = {id(part) for worker in workers for part in parts.parts_of(worker)[1:]}
            for part in (x for x in found if id(x) not in copied):
                counts[id(part)] += 1
                in_order = isinstance(part, DataStream) and not part.iteration_scheme
                moves_on = isinstance(part, Transformer | ShuffledScheme | ShuffledExampleScheme)
                if counts[id(part)] > 1 and (in_order or moves_on):
                    raise ValueError(
                        f"Merge: two of the streams read from one {type(part).__name__}, so their "
                        "items would not belong together. Build each stream by itself, with equal "
                        "seeds, or derive the sources of one stream with Mapping(add_sources=)."
                    )

    def _check_all_end(self, ended: int) -> None:
        unit = "examples" if self.produces_examples else "batches"
        if ended or next_of_each(self.child_epoch_iterators[1:])[0]:
            raise self._unequal(ended, f"{self.items_given} {unit}")
        # As many batches of one size may still differ in their last.
        chains = map(parts.chain_of, self.data_streams)
        schemes = [next(filter(None, map(parts.scheme_of, chain)), None) for chain in chains]
        counts = [len(indices) for indices in map(parts.indices_of, schemes) if indices is not None]
        sizes = set(map(parts.batch_size_of, schemes))
        is_known = len(counts) == len(schemes) and len(sizes) == 1 and None not in sizes
        if is_known and min(counts) < max(counts):
            raise self._unequal(counts.index(min(counts)), f"{min(counts)} examples")

    def _unequal(self, ended: int, count: str) -> ValueError:
        sources = tuple(self.data_streams[ended].sources)
        return ValueError(
            f"Merge: data_streams[{ended}], with the sources {sources}, "
            f"ended after {count}, and another stream is longer. Make them equally long, or pass "
            "shortest=True to end each epoch with the first stream that ends."
        )

    def epoch_length(self) -> int | None:
        lengths = (parts.epoch_length(stream) for stream in self.data_streams)
        return min((length for length in lengths if length is not None), default=None)

    def state_dict(self) -> State:
        name = "child_epoch_iterators" if self.child_epoch_iterators else "data_streams"
        return {**super().state_dict(), name: [parts.state_of(part) for part in self._read_from()]}

    def load_state_dict(self, state: State) -> None:
        name = "data_streams" if "data_streams" in state else "child_epoch_iterators"
        if len(state.get(name, ())) != len(self.data_streams):
            raise mismatch(self)
        if name == "child_epoch_iterators":
            self.child_epoch_iterators = [s.get_epoch_iterator() for s in self.data_streams]
        else:
            self.child_epoch_iterators = ()
        for part, part_state in zip(self._read_from(), state[name], strict=True):
            part.load_state_dict(part_state)
        super().load_state_dict(state)

    def _read_from(self) -> Sequence[Any]:
        return self.child_epoch_iterators or self.data_streams

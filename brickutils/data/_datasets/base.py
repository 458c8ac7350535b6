"""What a dataset is, and datasets over Python objects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from brickutils._util.types import Data
from brickutils.data._datasets.subset import RequestError, Subset
from brickutils.data._schemes import SequentialExampleScheme
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.cursor import Cursor, is_sequence
from brickutils.data._streams.iterator import next_of_each
from brickutils.data._streams.protocol import AxisLabels, Request, Scheme, Upstream
from brickutils.data._streams.state import Resumable

DefaultTransformer = tuple[Callable[..., Upstream], Sequence[object], Mapping[str, object]]
DefaultTransformers = Sequence[DefaultTransformer]
IN_ORDER = (
    "is read in order, from the state that open() gives, and takes no requests. "
    "For batches, wrap get_example_stream() in Batch."
)


class Dataset(Resumable, ABC):
    """Data under named sources. Subclasses set ``provides_sources``, and define `get_data`.

    A dataset does not know how far it has been read. `open` returns an object that does, and each
    stream keeps its own. The constructor of most datasets takes these two options too.

    Args:
        sources: The names of the sources to give, in this order. ``None`` means all that it
            provides.
        axis_labels: The names of each source's axes, such as
            ``{"features": ("batch", "feature")}``, which some transformers check. With ``None``
            they are unknown.

    Attributes:
        default_transformers: Triples of a transformer class, its arguments and its keywords.
    """

    provides_sources: Any = None
    default_transformers: DefaultTransformers = ()
    axis_labels: AxisLabels | None = None
    _sources: Sequence[str] | None = None
    _example_iteration_scheme: Scheme | None

    def __init__(
        self, sources: Sequence[str] | None = None, axis_labels: AxisLabels | None = None
    ) -> None:
        provided = self.provides_sources
        if not provided:
            raise ValueError(f"{type(self).__name__} provides no sources. Set provides_sources.")
        if sources is not None:
            if isinstance(sources, str) or not sources or not set(sources) <= set(provided):
                raise ValueError(
                    f"{type(self).__name__} cannot give the sources {sources!r}. "
                    f"Choose a tuple from {tuple(provided)}."
                )
            self.sources = sources
        self.axis_labels = axis_labels

    @property
    def sources(self) -> Sequence[str]:
        """The names of what `get_data` returns."""
        return self.provides_sources if self._sources is None else self._sources

    @sources.setter
    def sources(self, sources: Sequence[str]) -> None:
        self._sources = sources

    @property
    def example_iteration_scheme(self) -> Scheme | None:
        """The scheme that visits each example in order."""
        if not hasattr(self, "_example_iteration_scheme"):
            raise AttributeError(f"{type(self).__name__} has set no example_iteration_scheme.")
        return self._example_iteration_scheme

    @example_iteration_scheme.setter
    def example_iteration_scheme(self, scheme: Scheme | None) -> None:
        self._example_iteration_scheme = scheme

    def get_example_stream(self) -> DataStream:
        """Return a stream of single examples, in order."""
        return DataStream(self, iteration_scheme=self.example_iteration_scheme)

    def apply_default_transformers(self, stream: Upstream) -> Upstream:
        """Return ``stream`` wrapped in each of ``default_transformers``."""
        for transformer, args, kwargs in self.default_transformers:
            stream = transformer(stream, *args, **kwargs)
        return stream

    def open(self) -> object:
        """Return the state in which reading starts, such as an open file."""

    def close(self, state: object) -> None:
        """Release what `open` returned."""

    def reset(self, state: object) -> object:
        """Return the state in which reading starts, in place of ``state``."""
        self.close(state)
        return self.open()

    def next_epoch(self, state: object) -> object:
        """Return the state in which the next epoch starts."""
        return self.reset(state)

    @abstractmethod
    def get_data(self, state: Any = None, request: Request = None) -> Data:
        """Return the data of each source for ``request``. ``StopIteration`` ends the epoch."""

    def filter_sources(self, data: Sequence[object]) -> Data:
        """Reduce the data of all provided sources to that of `sources`."""
        by_source = dict(zip(self.provides_sources, data, strict=False))
        return tuple(by_source[source] for source in self.sources if source in by_source)


class IterableDataset(Dataset):
    """A dataset that can only be read in order, one example at a time.

    Args:
        iterables: A dictionary from the names of the sources to iterables of equal length. A bare
            iterable is the source ``data``. A generator lasts for one epoch only.
        **kwargs: The options of every `Dataset`, such as ``sources``.

    >>> list(IterableDataset({"x": [1, 2], "y": "ab"}).get_example_stream().get_epoch_iterator())
    [(1, 'a'), (2, 'b')]
    """

    example_iteration_scheme = None
    _shortest = False

    def __init__(
        self, iterables: Mapping[str, Iterable[object]] | Iterable[object], **kwargs: Any
    ) -> None:
        by_source = _by_source(iterables)
        self.provides_sources = tuple(by_source)
        super().__init__(**kwargs)
        self.iterables = [by_source[source] for source in self.sources]
        if strays := [s for s in self.sources if not isinstance(by_source[s], Iterable)]:
            raise ValueError(f"The sources {strays} are not iterable.")
        _check_lengths({source: by_source[source] for source in self.sources})

    @property
    def num_examples(self) -> float:
        """The number of examples, or NaN where the iterables have no length."""
        lengths = (len(iterable) for iterable in self.iterables if isinstance(iterable, Sized))
        return next(lengths, float("nan"))

    def open(self) -> Cursor[Data]:
        rows = _Rows(dict(zip(self.sources, self.iterables, strict=False)), self._shortest)
        return Cursor(rows, rows.repeats, any(isinstance(x, Iterator) for x in self.iterables))

    def get_data(self, state: Iterator[Data] | None = None, request: Request = None) -> Data:
        if state is None or request is not None:
            raise ValueError(f"An IterableDataset {IN_ORDER}")
        return next(state)


class IndexableDataset(Dataset):
    """A dataset in memory, whose examples can be read in any order.

    Each source is also an attribute, such as ``dataset.features``.

    Args:
        indexables: A dictionary from the names of the sources to arrays or lists, whose first axes
            count the examples. A bare array is the source ``data``.
        start: The index of the first example to keep. ``None`` means the beginning.
        stop: The index after the last one to keep. ``None`` means the end.
        **kwargs: The options of every `Dataset`, such as ``sources``.

    >>> IndexableDataset({"x": np.arange(5) * 10}).get_data(request=[3, 1])
    (array([30, 10]),)
    """

    def __init__(
        self, indexables: object, start: int | None = None, stop: int | None = None, **kwargs: Any
    ) -> None:
        by_source = _by_source(indexables)
        self.provides_sources = tuple(by_source)
        super().__init__(**kwargs)
        self.start, self.stop = start, stop
        _check_lengths({source: by_source[source] for source in self.sources})
        self.indexables = [by_source[source] for source in self.sources]
        if start is not None or stop is not None:
            self.indexables = [indexable[start:stop] for indexable in self.indexables]
        self.example_iteration_scheme = SequentialExampleScheme(self.num_examples)

    def __getattr__(self, name: str) -> Any:
        if "indexables" in vars(self) and name in self.sources:
            return self.indexables[self.sources.index(name)]
        raise AttributeError(f"{type(self).__name__} has no attribute or source {name!r}.")

    @property
    def num_examples(self) -> int:
        """The number of examples."""
        return len(self.indexables[0])

    def get_data(self, state: None = None, request: Request = None) -> Data:
        if state is not None or request is None:
            raise ValueError(
                "An IndexableDataset has no state, and needs a request. Give its stream an "
                "iteration_scheme, such as SequentialScheme."
            )
        if isinstance(request, list):
            # Converted once here, and not by NumPy for each source.
            request = np.array(request, None if request else int)
        try:
            return tuple([iterable_fancy_indexing(source, request) for source in self.indexables])
        except IndexError as error:
            refusal, count = RequestError(*error.args), self.num_examples
            refusal.add_note(f"The dataset has {count} examples. Does its scheme agree?")
            raise refusal from error


def iterable_fancy_indexing(iterable: Any, request: Any) -> Any:
    """Index an array, a list or a table by position, as NumPy would."""
    if type(iterable) is np.ndarray:
        # Taking rows is the quicker way, but would first copy an array that is not contiguous.
        rows = type(request) is np.ndarray and request.dtype.kind == "i"
        if rows and iterable.flags.c_contiguous and iterable.flags.aligned:
            return iterable.take(request, 0)
    if hasattr(iterable, "iloc"):
        return iterable.iloc[request]
    if isinstance(request, Integral | slice) or isinstance(iterable, np.ndarray):
        return iterable[request]
    indices = np.asarray(request)
    if indices.dtype == bool:
        indices = np.arange(len(iterable))[indices]
    if type(iterable).__module__.startswith("h5py."):
        return Subset(slice(None), len(iterable)).index_within_subset(iterable, indices)
    # Whatever is not an array, such as a user's loader of files, may take only one index.
    if hasattr(iterable, "shape"):
        return iterable[request]
    return [iterable[index] for index in indices.tolist()]


@dataclass
class _Rows:
    iterables: dict[str, Iterable[object]]
    shortest: bool

    @property
    def repeats(self) -> bool:
        return all(map(is_sequence, self.iterables.values()))

    def __iter__(self) -> Iterator[Data]:
        iterators = [iter(iterable) for iterable in self.iterables.values()]
        if self.shortest or len(iterators) == 1 or self.repeats:
            return zip(*iterators, strict=False)
        return _InStep(list(self.iterables), iterators)


@dataclass
class _InStep(Iterator[Data]):
    sources: list[str]
    iterators: list[Iterator[Any]]
    count: int = 0

    def __next__(self) -> Data:
        row, ended = next_of_each(self.iterators)
        if not ended:
            self.count += 1
            return tuple(row)
        if row:
            raise ValueError(
                f"The source {self.sources[ended[0]]!r} ended after {self.count} examples, and "
                "another goes on. Make them equally long, as itertools.islice can."
            )
        raise StopIteration


def _by_source(data: object) -> Mapping[str, Any]:
    return data if isinstance(data, Mapping) else {"data": data}


def _check_lengths(by_source: Mapping[str, Any]) -> None:
    lengths = {source: len(data) for source, data in by_source.items() if isinstance(data, Sized)}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The sources must be equally long; their lengths are {lengths}.")

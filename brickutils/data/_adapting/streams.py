"""The one way from any data to a stream."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.types import Batch
from brickutils.data._adapting.columns import (
    Columns,
    Wanted,
    column,
    columns_of,
    in_known_order,
    is_frame,
    labelled,
)
from brickutils.data._adapting.datasets import (
    Indexed,
    Iterated,
    IteratedStream,
    Reading,
    is_indexed,
    refuse_to_drop,
)
from brickutils.data._datasets.base import Dataset, IndexableDataset
from brickutils.data._schemes import SequentialScheme, ShuffledScheme, checked_size
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.parts import chain_of, indices_of, parts_of
from brickutils.data._streams.protocol import Stream, Upstream
from brickutils.data.transformers import FilterSources
from brickutils.engine._feeding import Feeder


def as_stream(
    data: object,
    batch_size: int | None = None,
    *,
    inputs: Iterable[Variable] = (),
    sources: Sequence[str] | None = None,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Upstream:
    """Return a stream of the batches of ``data``. A stream is returned as it is.

    Args:
        data: A dataset; a dictionary or a tuple of arrays, whose first axes count the examples; a
            data frame; or what gives dictionaries or tuples each time that it is iterated or
            called, such as PyTorch's ``DataLoader`` or a Hugging Face dataset.
        batch_size: By default all examples make one batch. Ready batches stay as they are.
        inputs: The input variables that the stream is to feed. Only their sources are read. They
            name a tuple's items by rank and dtype, and tell examples from batches. A matrix that
            is named after no column of a frame gets all the columns that no other input takes.
        sources: The names of a tuple's items, in order; of named data, those to read.
        shuffle: Whether each epoch has a new order. What has no index keeps its own order.
        drop_last: Whether to leave out a last batch that is short.

    >>> stream = as_stream({"x": [1, 2, 3], "y": [4, 5, 6]}, 2)
    >>> list(stream.get_epoch_iterator(as_dict=True))
    [{'x': array([1, 2]), 'y': array([4, 5])}, {'x': array([3]), 'y': array([6])}]
    """
    if hasattr(data, "get_epoch_iterator"):
        refuse_to_drop(data, drop_last)
        return cast(Upstream, data)
    given = (sources,) if isinstance(sources, str) else tuple(sources or ())
    if len(set(given)) < len(given):
        raise ValueError(f"The sources must have different names; got {given}.")
    # A feeder refuses inputs that cannot be told by their names.
    wanted = Wanted(tuple(Feeder(dedup(inputs)).inputs), given)
    if batch_size is not None:
        batch_size = checked_size(batch_size)
    elif drop_last:
        raise ValueError("drop_last=True needs a batch_size.")
    dataset = _dataset_of(data, wanted, batch_size, drop_last)
    if isinstance(dataset, Iterated):
        return _with_columns(IteratedStream(dataset), wanted)
    count = dataset.num_examples
    if not count:
        raise ValueError(f"The data, a {type(data).__name__}, has no examples.")
    kind = ShuffledScheme if shuffle else SequentialScheme
    scheme = kind(count, batch_size or count, drop_last=drop_last)
    stream = _with_columns(DataStream.default_stream(dataset, iteration_scheme=scheme), wanted)
    needed = tuple(wanted.picked(dict.fromkeys(stream.sources)))
    return stream if len(needed) == len(stream.sources) else FilterSources(stream, needed)


def columns_in(stream: object) -> list[Columns]:
    """Return the record of columns of each part of ``stream`` that `as_stream` has made."""
    found = (vars(x).get("_frame_columns") for x in parts_of(stream) if isinstance(x, DataStream))
    return [columns for columns in found if columns is not None]


def check_own_batches(stream: Upstream, check: Callable[[Batch], None]) -> None:
    """Have ``check`` see a batch of an `as_stream`, if that cuts or gathers the examples itself."""
    root: Any = chain_of(stream)[-1]
    dataset, scheme = getattr(root, "dataset", None), root.iteration_scheme
    if isinstance(dataset, Iterated):
        dataset.check_first_batch(check)
    # A dataset of another class may turn what it has cut.
    elif isinstance(dataset, Indexed) or type(dataset) is IndexableDataset:
        rows = range(min(scheme.batch_size, dataset.num_examples))
        is_untouched = type(scheme) is SequentialScheme and len(rows) == dataset.num_examples
        if isinstance(dataset, Indexed) or not is_untouched:
            check(dict(zip(dataset.sources, dataset.get_data(None, list(rows)), strict=True)))


def _with_columns(stream: Upstream, wanted: Wanted) -> Upstream:
    if isinstance(root := chain_of(stream)[-1], DataStream):
        root._frame_columns = wanted.columns
    return stream


def _dataset_of(data: Any, wanted: Wanted, batch_size: int | None, drop_last: bool) -> Any:
    if isinstance(data, Dataset):
        if type(data) is IndexableDataset:
            wanted.check_examples_come_first()
        if _takes_indices(data):
            return data
        stream = data.apply_default_transformers(DataStream(data))
        return Iterated(_Epochs(stream), wanted, batch_size, drop_last)
    if is_frame(data):
        return IndexableDataset(columns_of(data, wanted))
    if hasattr(data, "dtype") and hasattr(data, "shape"):
        # The fields of NumPy's records have names.
        fields = getattr(data.dtype, "names", None)
        data = {name: data[name] for name in fields} if fields else (data,)
    if isinstance(data, tuple) and data and not isinstance(data[0], Mapping | tuple):
        names = wanted.given or getattr(data, "_fields", None)
        heads = [column(f"number {i}", x)[:1] for i, x in enumerate(data)]
        data = labelled(names or wanted.labels(heads, [0]), data)
    if isinstance(data, Mapping):
        wanted.check_examples_come_first()
        held = {x: in_known_order(x, value, wanted) for x, value in wanted.picked(data).items()}
        return IndexableDataset({x: column(x, value) for x, value in held.items()})
    if isinstance(data, str | bytes | type) or not (
        is_indexed(data) or isinstance(data, Iterable) or callable(data)
    ):
        raise TypeError(
            "The data must be a stream, a dataset, a dictionary or a tuple of arrays, a data "
            f"frame, or something that gives dictionaries or tuples; got {data!r:.80}."
        )
    if reading := _reading_by_index(data, wanted, batch_size):
        wanted.check_examples_come_first()
        return Indexed(data, reading)
    return Iterated(data, wanted, batch_size, drop_last)


def _takes_indices(dataset: Dataset) -> bool:
    if hasattr(dataset, "example_iteration_scheme"):
        return indices_of(dataset.example_iteration_scheme) is not None
    return hasattr(dataset, "num_examples")


def _reading_by_index(data: Any, wanted: Wanted, batch_size: int | None) -> Reading | None:
    """Return how to read ``data``, if it gives single examples by index."""
    # PyTorch's IterableDataset inherits a `__getitem__` that only raises.
    is_in_order = any(kind.__name__ == "IterableDataset" for kind in type(data).__mro__)
    if is_in_order or not is_indexed(data) or not len(data):
        return None
    reading = Reading(data[0], wanted, None, bool(batch_size))
    return None if reading.are_batches else reading


class _Epochs:
    """A dataset of ours that is read in order, as what can be iterated again."""

    def __init__(self, data_stream: Stream) -> None:
        self.data_stream = data_stream

    def unwatched_attributes(self) -> list[str]:
        return []

    def __iter__(self) -> Any:
        return self.data_stream.get_epoch_iterator(as_dict=True)

"""Datasets over objects that give dictionaries or tuples, by index or in their own order."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from brickutils._state.leaves import NOT_KEPT, Leaf
from brickutils._state.watch import Watch, unstored
from brickutils._util.state import global_generators
from brickutils._util.types import Batch, Data
from brickutils.data._adapting.columns import (
    Wanted,
    columns_of,
    gathered,
    in_known_order,
    is_frame,
    labelled,
    plain,
)
from brickutils.data._arrays import stacked
from brickutils.data._datasets.base import Dataset
from brickutils.data._schemes import count_batches
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.cursor import Cursor

_NOTHING = object()


class Reading:
    """How to read the items of some data, as the ``first`` of them shows.

    Args:
        are_batches: What is known beforehand, if anything.
        has_size: Whether a batch size was given, which without inputs speaks for examples.
    """

    def __init__(
        self, first: object, wanted: Wanted, are_batches: bool | None, has_size: bool
    ) -> None:
        self.wanted, self.labels = wanted, tuple[str | None, ...]()
        if isinstance(first, tuple) and set(wanted.names) <= set(getattr(first, "_fields", ())):
            self.labels = getattr(first, "_fields", ())
        if not isinstance(first, Mapping) and not is_frame(first) and not self.labels:
            has_scalar = any(_rank(x) == 0 for x in _items(first))
            lacking = [0] if are_batches else [1] if has_scalar else [0, 1]
            self.labels = wanted.labels(_items(first), lacking)
        row = wanted.picked(self._named(first))
        self.sources = tuple(row)
        self.are_batches = bool(are_batches)
        if are_batches is None and wanted.inputs:
            # The others may be off by an axis, which their inputs will then report.
            widest = max(wanted.inputs, key=lambda x: x.ndim)
            self.are_batches = _rank(row[str(widest.name)]) >= widest.ndim
        elif are_batches is None:
            self.are_batches = not has_size and all(map(_rank, row.values()))

    def __call__(self, item: object) -> Data:
        row = self._named(item)
        if missing := [name for name in self.sources if name not in row]:
            raise ValueError(f"An item of the data lacks {missing}; it has {list(row)}.")
        values = tuple(plain(in_known_order(x, row[x], self.wanted)) for x in self.sources)
        return tuple(map(stacked, values)) if self.are_batches else values

    def _named(self, item: object) -> Mapping[str, object]:
        if is_frame(item):
            return columns_of(item, self.wanted)
        return item if isinstance(item, Mapping) else labelled(self.labels, _items(item))


class Indexed(Dataset):
    """The examples of ``data``, which has a length and gives them by index."""

    def __init__(self, data: Any, reading: Reading) -> None:
        self.data, self._reading, self.provides_sources = data, reading, reading.sources
        super().__init__()

    @property
    def num_examples(self) -> int:
        return len(self.data)

    def get_data(self, state: None = None, request: Any = None) -> Data:
        # PyTorch's name for reading many at once, which Hugging Face's datasets have too.
        many = getattr(self.data, "__getitems__", None)
        examples = many(request) if many else [self.data[index] for index in request]
        return gathered([self._reading(example) for example in examples])


class Iterated(Dataset):
    """The batches that ``data`` gives, or its examples in batches, in its own order.

    Nothing is read before the first epoch if the sources are known: a look at a loader would
    change what it draws.
    """

    def __init__(self, data: Any, wanted: Wanted, batch_size: int | None, drop_last: bool) -> None:
        self.data, self.batch_size, self.drop_last = data, batch_size, drop_last
        # What is left of a look that could not be undone, and whether the next epoch is that.
        self.looked_at: Iterator[object] = iter(())
        self.has_begun = False
        self._wanted = wanted
        self._reading: Reading | None = None
        self._check: Callable[[Batch], None] | None = None
        self.provides_sources = wanted.names or self._look().sources
        super().__init__()

    def open(self) -> Cursor[Data]:
        return Cursor(self, repeats=False)

    def get_data(self, state: Any = None, request: Any = None) -> Data:
        return next(state)

    def __iter__(self) -> Iterator[Data]:
        items, self.has_begun = self.looked_at if self.has_begun else self._new_iterator(), False
        first = self._first_of(items)
        reading = self._reading_of(first)
        rows = map(reading, itertools.chain([first], items))
        if reading.are_batches:
            refuse_to_drop(self.data, self.drop_last)
            yield from rows
            return
        self._wanted.check_examples_come_first()
        while examples := list(itertools.islice(rows, self.batch_size)):
            if len(examples) == self.batch_size or not self.drop_last:
                yield self._checked(gathered(examples))

    def check_first_batch(self, check: Callable[[Batch], None]) -> None:
        """Have ``check`` see the first batch, if that is put together from examples."""
        self._check = check

    def _checked(self, batch: Data) -> Data:
        if self._check is not None:
            self._check(dict(zip(self.sources, batch, strict=True)))
            self._check = None
        return batch

    def epoch_length(self) -> int | None:
        """Return the number of batches, where that is known."""
        try:
            count = len(self.data)
        except TypeError:
            return None
        if is_loader(self.data) or (self._reading and self._reading.are_batches):
            return count
        if not self._reading or not self.batch_size:
            return None
        return count_batches(count, self.batch_size, self.drop_last)

    def known_batch_size(self) -> int | None:
        """Return the size of its batches. ``batch_size`` holds only for data that are examples."""
        if is_loader(self.data):
            return getattr(self.data, "batch_size", None)
        return self.batch_size if self._reading and not self._reading.are_batches else None

    def _new_iterator(self) -> Iterator[object]:
        if hasattr(self.data, "__iter__"):
            return iter(self.data)
        if is_indexed(self.data):
            return map(self.data.__getitem__, range(len(self.data)))
        return iter(self.data())

    def _first_of(self, items: Iterator[object]) -> object:
        if (first := next(items, _NOTHING)) is _NOTHING:
            raise ValueError(
                f"The data, a {type(self.data).__name__}, is empty in this epoch. A generator is "
                "used up after one: give the function that makes it, a list, or another object "
                "that can be iterated again."
            )
        return first

    def _reading_of(self, first: object) -> Reading:
        if self._reading is None:
            are_batches = is_loader(self.data) or None
            self._reading = Reading(first, self._wanted, are_batches, bool(self.batch_size))
        return self._reading

    def _look(self) -> Reading:
        """Read one item. Undo what that has changed, or else let the first epoch go on from it."""
        watch = Watch({"data": self.data, **global_generators()}, reads_data=True)
        items = self._new_iterator()
        first = self._first_of(items)
        changed = [x.node for x in watch.changes() if isinstance(x.node, Leaf)]
        is_for_good = any(leaf.first is NOT_KEPT for leaf in changed) or unstored(watch.entries())
        if items is self.data or is_for_good:
            self.looked_at, self.has_begun = itertools.chain([first], items), True
        else:
            watch.load([])
        return self._reading_of(first)


class IteratedStream(DataStream):
    """The stream of an `Iterated`."""

    dataset: Iterated

    def __init__(self, dataset: Iterated) -> None:
        super().__init__(dataset)
        self.produces_examples = False

    def epoch_length(self) -> int | None:
        return self.dataset.epoch_length()


def is_indexed(data: object) -> bool:
    return isinstance(data, Sized) and hasattr(data, "__getitem__")


def is_loader(data: object) -> bool:
    """Whether ``data`` is a ``DataLoader`` that makes batches."""
    return getattr(data, "batch_sampler", None) is not None


def refuse_to_drop(data: object, drop_last: bool) -> None:
    if drop_last and not getattr(data, "drop_last", False):
        raise ValueError(
            f"The data, a {type(data).__name__}, makes its own batches. Give drop_last=True to "
            "its loader or its scheme instead."
        )


def _items(item: object) -> Sequence[object]:
    return item if isinstance(item, list | tuple) else [item]


def _rank(value: object) -> int:
    array: np.ndarray = stacked(plain(value))
    return array.ndim

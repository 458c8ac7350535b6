"""Iteration schemes: which examples a stream asks its dataset for, and in what order."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from brickutils.data._settings import Rng, default_rng
from brickutils.data._streams.cursor import Cursor, is_sequence
from brickutils.data._streams.parts import batch_size_of, epoch_length, indices_of
from brickutils.data._streams.protocol import Request, Scheme
from brickutils.data._streams.state import Resumable

S = TypeVar("S", bound=Scheme)
T = TypeVar("T")


class IterationScheme(Resumable, ABC):
    """The base of schemes, which say what a stream asks its dataset for in each epoch.

    A request is an index, a list of indices or a batch size. ``requests_examples`` is true if each
    is for one example, and false if it is for a batch.
    """

    requests_examples: bool

    @abstractmethod
    def get_request_iterator(self) -> Iterator[Request]:
        """Return the requests of a new epoch."""

    def epoch_length(self) -> int | None:
        """Return the number of requests in an epoch, where that is known."""
        return getattr(self, "num_batches", None)


class BatchSizeScheme(IterationScheme):
    """A scheme whose requests are batch sizes."""

    requests_examples = False


class BatchScheme(IterationScheme):
    """A scheme whose requests are lists of indices.

    Args:
        examples: The number of examples in the dataset, or a list of the indices to use.
        batch_size: How many examples a batch has.
        drop_last: Leave out a last batch that is short.
    """

    requests_examples = False
    drop_last = False

    def __init__(
        self, examples: int | Iterable[int], batch_size: int, *, drop_last: bool = False
    ) -> None:
        self.indices = _indices(examples)
        self.batch_size = checked_size(batch_size)
        if drop_last:
            _check_one_is_left(len(self.indices), self.batch_size)
            self.drop_last = True

    def epoch_length(self) -> int | None:
        # A subclass may never have called `__init__`.
        if indices_of(self) is None or batch_size_of(self) is None:
            return super().epoch_length()
        return count_batches(len(self.indices), self.batch_size, self.drop_last)


class IndexScheme(IterationScheme):
    """A scheme whose requests are single indices.

    Args:
        examples: The number of examples in the dataset, or a list of the indices to use.
    """

    requests_examples = True

    def __init__(self, examples: int | Iterable[int]) -> None:
        self.indices = _indices(examples)

    def epoch_length(self) -> int | None:
        return super().epoch_length() if indices_of(self) is None else len(self.indices)


class ConstantScheme(BatchSizeScheme):
    """Requests batches by their size alone, as the transformer `Batch` needs.

    Args:
        batch_size: How many examples each request is for.
        num_examples: End the epoch after so many examples. With ``None`` or 0, there is no such
            limit.
        times: End the epoch after so many requests instead. With ``None`` or 0, there is no such
            limit.
        drop_last: Leave out a short request at the end of ``num_examples``, and have `Batch` leave
            out a short batch.
    """

    num_examples: int | None = None
    times: int | None = None
    drop_last = False

    def __init__(
        self,
        batch_size: int,
        num_examples: int | None = None,
        times: int | None = None,
        *,
        drop_last: bool = False,
    ) -> None:
        if num_examples and times:
            raise ValueError("Give ConstantScheme num_examples= or times=, not both.")
        self.batch_size = checked_size(batch_size)
        self.num_examples = _whole(num_examples)
        self.times = _whole(times)
        if drop_last:
            _check_one_is_left(self.num_examples or self.batch_size, self.batch_size)
            self.drop_last = True

    def get_request_iterator(self) -> Iterator[int]:
        total = self.times * self.batch_size if self.times else self.num_examples or None
        if total and self.drop_last:
            total -= total % self.batch_size
        return Cursor(_Sizes(self.batch_size, total))

    def epoch_length(self) -> int | None:
        if not self.num_examples:
            return self.times or None
        return count_batches(self.num_examples, self.batch_size, self.drop_last)


class SequentialScheme(BatchScheme):
    """Requests batches in order.

    Args:
        examples: The number of examples in the dataset, or a list of the indices to use.
        batch_size: How many examples a batch has.
        drop_last: Leave out a last batch that is short.

    >>> list(SequentialScheme(5, 2).get_request_iterator())
    [[0, 1], [2, 3], [4]]
    """

    def get_request_iterator(self) -> Iterator[list[int]]:
        return Cursor(_Batches(self.indices, self.batch_size, drop_last=self.drop_last))


class ShuffledScheme(BatchScheme):
    """Requests batches of the examples in a new order each epoch.

    Args:
        *args: ``examples``, the number of examples or a list of their indices, and ``batch_size``.
        rng: The NumPy generator that shuffles. ``None`` makes one from ``config.default_seed``.
        sorted_indices: Sort the indices within each batch, which reads faster from a disk.
        **kwargs: Those two by name, and ``drop_last=True`` to leave out a last batch that is short.

    >>> [len(batch) for batch in ShuffledScheme(5, batch_size=2).get_request_iterator()]
    [2, 2, 1]
    """

    state_attributes = ("rng",)

    def __init__(
        self, *args: Any, rng: Rng | None = None, sorted_indices: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.rng = default_rng(rng)
        self.sorted_indices = sorted_indices

    def get_request_iterator(self) -> Iterator[list[int]]:
        order = _shuffled(self.indices, self.rng)
        return Cursor(_Batches(order, self.batch_size, self.sorted_indices, self.drop_last))


class SequentialExampleScheme(IndexScheme):
    """Requests single examples in order.

    Args:
        examples: The number of examples in the dataset, or a list of the indices to use.
    """

    def get_request_iterator(self) -> Iterator[int]:
        return Cursor(self.indices)


class ShuffledExampleScheme(IndexScheme):
    """Requests single examples in a new order each epoch.

    Args:
        *args: ``examples``: the number of examples, or a list of their indices.
        rng: The NumPy generator that shuffles. ``None`` makes one from ``config.default_seed``.
        **kwargs: The same, given by name.
    """

    state_attributes = ("rng",)

    def __init__(self, *args: Any, rng: Rng | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rng = default_rng(rng)

    def get_request_iterator(self) -> Iterator[int]:
        return Cursor(_shuffled(self.indices, self.rng))


class ConcatenatedScheme(IterationScheme):
    """Makes one epoch of the requests of several schemes.

    Args:
        schemes: The schemes, in order. All request examples, or all batches.
    """

    def __init__(self, schemes: Iterable[Scheme]) -> None:
        self.schemes = list(schemes)
        if len({scheme.requests_examples for scheme in self.schemes}) != 1:
            raise ValueError("Concatenate schemes that all request examples, or all batches.")

    @property
    def requests_examples(self) -> bool:  # type: ignore[override]
        return self.schemes[0].requests_examples

    def get_request_iterator(self) -> Iterator[Request]:
        return _Chain([scheme.get_request_iterator() for scheme in self.schemes])

    def epoch_length(self) -> int | None:
        lengths = [epoch_length(scheme) for scheme in self.schemes]
        return None if None in lengths else sum(filter(None, lengths))


def cross_validation(
    scheme_class: Callable[..., S],
    num_examples: int,
    num_folds: int,
    strict: bool = True,
    **kwargs: Any,
) -> Iterator[tuple[S, S] | tuple[S, S, int]]:
    """Yield a training and a validation scheme for each fold.

    Args:
        scheme_class: What makes a scheme of a list of indices, such as `SequentialScheme`.
        num_examples: The size of the dataset.
        num_folds: Into how many consecutive parts it is cut. Each is the validation set once.
        strict: Refuse folds of unequal size. If false, they may differ, and the validation set's
            size is yielded as a third item.
        **kwargs: Further arguments for ``scheme_class``, such as ``batch_size``.
    """
    if strict and num_examples % num_folds:
        raise ValueError(
            f"{num_examples} examples do not divide into {num_folds} equal folds. "
            "Pass strict=False to allow unequal ones."
        )
    for fold in range(num_folds):
        start, stop = (num_examples * i // num_folds for i in (fold, fold + 1))
        train = scheme_class([*range(start), *range(stop, num_examples)], **kwargs)
        valid = scheme_class(range(start, stop), **kwargs)
        yield (train, valid) if strict else (train, valid, stop - start)


@dataclass
class _Batches:
    indices: Sequence[int]
    size: int
    sort: bool = False
    drop_last: bool = False

    def __iter__(self) -> Iterator[list[int]]:
        stop = count_batches(len(self.indices), self.size, self.drop_last) * self.size
        for start in range(0, stop, self.size):
            batch = self.indices[start : start + self.size]
            yield sorted(batch) if self.sort else list(batch)


@dataclass
class _Sizes:
    size: int
    total: int | None

    def __iter__(self) -> Iterator[int]:
        if self.total is None:
            return itertools.repeat(self.size)
        return (min(self.size, left) for left in range(self.total, 0, -self.size))


@dataclass
class _Chain(Iterator[Request]):
    """Like ``itertools.chain``, which newer Pythons cannot pickle."""

    iterators: list[Iterator[Request]]

    def __next__(self) -> Request:
        return next(itertools.chain(*self.iterators))


def count_batches(examples: int, batch_size: int, drop_last: bool) -> int:
    return examples // batch_size if drop_last else math.ceil(examples / batch_size)


def _check_one_is_left(examples: int, batch_size: int) -> None:
    if examples < batch_size:
        raise ValueError(
            f"drop_last=True leaves no batch of {batch_size} among {examples} examples. "
            "Choose a smaller batch_size."
        )


def _whole(number: T) -> T | int:
    """Return a count that was written as ``1e4`` or ``n / 2`` as an integer."""
    return (
        int(number) if isinstance(number, float | np.floating) and number.is_integer() else number
    )


def _indices(examples: Any) -> Sequence[int]:
    if isinstance(examples, Iterable):
        return examples if is_sequence(examples) else list(examples)
    examples = _whole(examples)
    if not isinstance(examples, Integral):
        raise TypeError(f"examples must be a whole number or a list of indices; got {examples!r}.")
    if examples < 0:
        raise ValueError(f"The number of examples cannot be negative; got {examples}.")
    return range(examples)


def checked_size(batch_size: int) -> int:
    batch_size = _whole(batch_size)
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number from 1 up; got {batch_size!r}.")
    return batch_size


def _shuffled(indices: Sequence[int], rng: Rng) -> list[int]:
    if type(indices) is range and type(rng) is np.random.RandomState:
        # The same order as a list would get, in less time.
        array = np.arange(indices.start, indices.stop, indices.step)
        rng.shuffle(array)
        return array.tolist()
    order = list(indices)
    rng.shuffle(order)
    return order

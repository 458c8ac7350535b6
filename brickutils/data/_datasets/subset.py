"""Some of the examples of an array, in memory or on disk."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from brickutils.data._streams.protocol import Request

Choice = slice | Sequence[int] | np.ndarray
Where = int | slice | np.ndarray


class RequestError(IndexError, ValueError):
    """A request does not fit the examples. NumPy raises the first base for it, Fuel the second."""


class Subset:
    """The examples that a list or a slice picks out of ``original_num_examples``.

    A subset is a set: it holds each example once, in the original order. A request to it means
    what it would to a NumPy array of those examples.

    >>> odd = Subset([5, 1, 3], 6)
    >>> odd.index_within_subset(np.arange(6) * 10, [-1, 0, 0])
    array([50, 10, 10])
    """

    def __init__(self, list_or_slice: Choice, original_num_examples: int) -> None:
        self.original_num_examples = count = original_num_examples
        try:
            # A range takes no memory, however large the file is.
            self._members: Any = _chosen(list_or_slice, count)
        except IndexError as error:
            raise ValueError(f"The subset does not fit {count} examples: {error}") from error

    @classmethod
    def subset_of(cls, subset: "Subset", list_or_slice: Choice) -> Self:
        """Return the part of ``subset`` that ``list_or_slice`` picks, counting within it."""
        inner = cls(list_or_slice, subset.num_examples)
        return cls(subset[inner.list_or_slice], subset.original_num_examples)

    @staticmethod
    def sorted_fancy_indexing(indexable: Any, request: Request) -> np.ndarray:
        """Return ``indexable[request]``, reading each row once and in order, as HDF5 needs."""
        wanted, order = np.unique(np.asarray(request, int), return_inverse=True)
        if not len(wanted):
            return indexable[0:0][order]
        first, last = int(wanted[0]), int(wanted[-1])
        adjacent = first >= 0 and last - first + 1 == len(wanted)
        return indexable[slice(first, last + 1) if adjacent else wanted][order]

    @property
    def list_or_slice(self) -> list[int] | slice:
        """The examples: a slice if they are adjacent, or else a list."""
        if self.is_list:
            return self.get_list_representation()
        return slice(self._members.start, self._members.stop)

    @property
    def is_list(self) -> bool:
        """Whether the examples are not all adjacent."""
        return not isinstance(self._members, range)

    @property
    def num_examples(self) -> int:
        return len(self._members)

    def get_list_representation(self) -> list[int]:
        return np.asarray(self._members, int).tolist()

    def index_within_subset(
        self, indexable: Any, subset_request: Request, sort_indices: bool = False
    ) -> Any:
        """Read a request from ``indexable``, which holds all the original examples.

        An array on a disk is read in order, whatever ``sort_indices`` is.
        """
        where = self.locate(subset_request)
        if isinstance(where, int | slice) or isinstance(indexable, np.ndarray):
            return indexable[where]
        if not hasattr(indexable, "shape"):
            return [indexable[index] for index in where.tolist()]
        return self.sorted_fancy_indexing(indexable, where)

    def __getitem__(self, request: Request) -> Any:
        """Translate a request within the subset into one among the original examples."""
        where = self.locate(request)
        return where.tolist() if isinstance(where, np.ndarray) else where

    def __add__(self, other: "Subset") -> "Subset":
        """Return the union."""
        count = self.original_num_examples
        if other.original_num_examples != count:
            raise ValueError(
                f"Cannot join subsets of {count} and of {other.original_num_examples} examples."
            )
        a, b = self._members, other._members
        if not (self.is_list or other.is_list) and max(a.start, b.start) <= min(a.stop, b.stop):
            return Subset(slice(min(a.start, b.start), max(a.stop, b.stop)), count)
        return Subset(np.concatenate([_as_array(a), _as_array(b)]), count)

    def locate(self, request: Request) -> Where:
        """Return where the requested examples are: an index, a slice or an array of indices."""
        where: Any
        if isinstance(request, slice):
            where = self._members[request]
            if isinstance(where, range) and where.step == 1:
                return slice(where.start, where.start + len(where))
            return _as_array(where)
        where = _positions(request, self.num_examples)
        where = self._members[where] if self.is_list else self._members.start + where
        return where if where.ndim else int(where)


def _chosen(choice: Choice, count: int) -> range | np.ndarray:
    if isinstance(choice, slice):
        if any(not -count <= end <= count for end in (choice.start or 0, choice.stop or 0)):
            raise IndexError(f"{choice} reaches beyond them.")
        choice = range(count)[choice]
        if choice.step == 1:
            return range(choice.start, choice.start + len(choice))
    if not isinstance(choice, range) and np.ndim(choice) != 1:
        raise IndexError(f"give a slice or a list of indices, not {choice!r}.")
    members = np.unique(_positions(choice, count))
    if not len(members):
        return range(0)
    span = range(members[0], members[-1] + 1)
    return span if len(span) == len(members) else members


def _positions(request: Request, count: int) -> np.ndarray:
    """Return indices or a mask as indices from 0, without making an array of ``count``."""
    indices = np.asarray(request)
    if indices.dtype == bool:
        if indices.shape != (count,):
            raise RequestError(f"A mask of shape {indices.shape} does not fit {count} examples.")
        return np.flatnonzero(indices)
    if indices.size and indices.dtype.kind not in "iu":
        raise RequestError(f"A request is an index, a slice or a list of indices; got {request!r}.")
    if (outside := (indices < -count) | (indices >= count)).any():
        raise RequestError(f"Index {indices[outside][0]} is out of range for {count} examples.")
    indices = indices.astype(int)
    return np.where(indices < 0, indices + count, indices)


def _as_array(members: range | np.ndarray) -> np.ndarray:
    if isinstance(members, range):
        return np.arange(members.start, members.stop, members.step)
    return members

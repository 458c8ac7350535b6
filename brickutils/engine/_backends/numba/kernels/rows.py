"""Reading some rows of a table, and adding to them, as a lookup and its gradient do."""

import math

import numpy as np

from brickutils.engine._backends.commits import Call
from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.threads import in_parallel, parallel_calls
from brickutils.engine._types import Array

_kernel = cached_kernel()
# Roughly the nanoseconds for an entry, most of them spent waiting for memory.
_ENTRY = 1.0


@_kernel
def _count_from_zero(indices: Array, length: int) -> bool:
    """Do so in place, and return whether all of them are in range."""
    fit = True
    for i in range(np.uintp(len(indices))):
        indices[i] += length if indices[i] < 0 else 0
        fit &= 0 <= indices[i] < length
    return fit


@_kernel
def _take(table: Array, indices: Array, rows: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        source, target = table[indices[i]], rows[i]
        for j in range(np.uintp(len(target))):
            target[j] = source[j]


@_kernel
def _add(table: Array, indices: Array, rows: Array, start: int, stop: int) -> None:
    """A thread has some rows of the table to itself, so each gets its terms in order."""
    for i, index in enumerate(indices):
        if start <= index < stop:
            source, target = rows[i], table[index]
            for j in range(np.uintp(len(target))):
                target[j] += source[j]


def _positions(indices: Array, length: int) -> Array:
    positions = indices.astype(np.intp, "C").ravel()
    if not _count_from_zero(positions, length):
        wrong = indices[(indices >= length) | (indices < -length)].flat[0]
        raise IndexError(f"index {wrong} is out of bounds for axis 0 with size {length}")
    return positions


def take_rows(table: Array, indices: Array) -> Array:
    """Return ``table[indices]``."""
    if not table.flags.c_contiguous:
        return table[indices]
    rows = np.empty(indices.shape + table.shape[1:], table.dtype)
    width = math.prod(table.shape[1:])
    positions = _positions(indices, len(table))
    arguments = table.reshape(len(table), width), positions, rows.reshape(indices.size, width)
    in_parallel(_take, indices.size, _ENTRY * rows.size, arguments)
    return rows


def _terms(table: Array, indices: Array, rows: Array) -> tuple[Array, Array, Array]:
    shape, width = indices.shape + table.shape[1:], math.prod(table.shape[1:])
    rows = rows if rows.shape == shape else np.broadcast_to(rows, shape)
    positions = _positions(indices, len(table))
    return table.reshape(len(table), width), positions, rows.reshape(indices.size, width)


def add_rows(table: Array, indices: Array, rows: Array) -> None:
    """Do ``numpy.add.at`` for whole rows of a contiguous table."""
    terms = _terms(table, indices, rows)
    in_parallel(_add, len(table), _ENTRY * terms[2].size, terms)


def add_rows_later(table: Array, rows: Array, indices: Array, calls: list[Call]) -> Array:
    """Check everything now, and return the table that the new ``calls`` will add to."""
    table = table if table.flags.carray else table.copy()
    terms = _terms(table, indices, rows)
    # Numba runs Python code to learn the types that it has not seen.
    _add(terms[0], terms[1][:0], terms[2], 0, 0)
    calls += parallel_calls(_add, len(table), _ENTRY * terms[2].size, terms)
    return table

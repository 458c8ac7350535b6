"""Sums of several kinds, and the softmax, each in one call."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from brickutils.engine.numba_backend.functions import exp
from brickutils.engine.numba_backend.threads import in_parallel

# Reordering a sum lets it use SIMD instructions. NaNs and infinities keep their meaning.
_kernel = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc"})


@_kernel
def _sum_around(x: Any, totals: Any, start: int, stop: int) -> None:
    """Sum ``x`` over its first and last axes, in float64."""
    partial = np.zeros(stop - start)
    for i in range(len(x)):
        if x.shape[2] == 1:
            row = x[i, start:stop].ravel()
            for j in range(len(partial)):
                partial[j] += row[j]
        else:
            for j in range(len(partial)):
                total = 0.0
                for k in range(x.shape[2]):
                    total += x[i, start + j, k]
                partial[j] += total
    for j in range(len(partial)):
        totals[start + j] = partial[j]


def sum_keeping(first: int, last: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that sums floats over all axes but those in ``range(first, last)``."""

    def total(x: np.ndarray) -> np.ndarray:
        shape = x.shape
        result = np.empty(shape[first:last], x.dtype)
        flat = result.ravel()
        blocks = x.ravel().reshape(math.prod(shape[:first]), flat.size, math.prod(shape[last:]))
        in_parallel(lambda *part: _sum_around(blocks, flat, *part), flat.size, 0.25 * x.size)
        return result

    return total


@_kernel
def _softmax_rows(x: Any, y: Any, logarithm: bool, start: int, stop: int) -> None:
    for i in range(start, stop):
        top = x.dtype.type(-np.inf)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        total = 0.0
        for j in range(x.shape[1]):
            y[i, j] = exp(x[i, j] - top)
            total += y[i, j]
        if logarithm:
            _subtract(x[i], top, x.dtype.type(np.log(total)), y[i])
        else:
            divisor = x.dtype.type(total)
            for j in range(x.shape[1]):
                y[i, j] /= divisor


@numba.njit(fastmath=False)
def _subtract(x: Any, first: Any, second: Any, y: Any) -> None:
    """Not to be reordered: added to a large ``first``, ``second`` would lose its digits."""
    for j in range(len(x)):
        y[j] = (x[j] - first) - second


def softmax(x: np.ndarray, logarithm: bool) -> np.ndarray:
    """Return the softmax over the last axis, or its logarithm."""
    rows = x.ravel().reshape(math.prod(x.shape[:-1]), x.shape[-1])
    result = np.empty(rows.shape, x.dtype)
    in_parallel(lambda *part: _softmax_rows(rows, result, logarithm, *part), len(rows), 2 * x.size)
    return result.reshape(x.shape)


@_kernel
def _add_rows(table: Any, indices: Any, rows: Any) -> None:
    for index in indices:
        if not -len(table) <= index < len(table):
            raise IndexError("A row to add to is out of range.")
    for i, index in enumerate(indices):
        for j in range(table.shape[1]):
            table[index, j] += rows[i, j]


def add_rows(table: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> None:
    """Do ``numpy.add.at`` for whole rows, as in the gradient of a lookup table."""
    width = math.prod(table.shape[1:])
    rows = np.broadcast_to(rows, indices.shape + table.shape[1:]).reshape(indices.size, width)
    _add_rows(table.reshape(len(table), width), indices.flatten().astype(np.intp), rows)

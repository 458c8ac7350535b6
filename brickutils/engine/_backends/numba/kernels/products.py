"""Matrix products, divided among the team of threads."""

import math

import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.one_row import dot_of_one_row
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._backends.numba.kernels.tiles import (
    LINE_BYTES,
    multiply_rows,
    multiply_stacks,
)
from brickutils.engine._types import Array

# Roughly the nanoseconds that one multiplication and addition take in BLAS.
MULTIPLY_ADD = 0.03
# Up to so many of those, BLAS leaves its own threads asleep.
_UNTHREADED = 2**18
# Beyond so many, it pays that BLAS rearranges the operands first.
_TILED = 2**22
# Threads take whole multiples of so many rows or columns.
_GRAIN = 32


def _fills_tiles(b: np.ndarray) -> bool:
    return b.dtype.char in "fd" and b.shape[-1] * b.itemsize >= LINE_BYTES


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two matrices of one dtype."""
    terms = a.size * b.shape[1]
    if terms <= _UNTHREADED or a.shape[1] != len(b):
        return a.dot(b)
    if len(a) == 1 and _fills_tiles(b) and b.flags.forc:
        return dot_of_one_row(a, b)
    is_tiled = _fills_tiles(b) and terms <= _TILED and b.flags.c_contiguous
    return dot_by_tiles(a, b) if is_tiled else dot_by_blas(a, b)


def dot_by_tiles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """On one thread this is no faster than BLAS, but the team starts on it much sooner."""
    product = np.empty((len(a), b.shape[1]), a.dtype)
    in_parallel(multiply_rows, len(a), a.size * b.shape[1] * MULTIPLY_ADD, (a, b, product))
    return product


def dot_by_blas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give BLAS some rows, or some columns, on each thread of the team."""
    product = np.empty((len(a), b.shape[1]), a.dtype)
    longer = max(product.shape)
    grains = max(1, longer // _GRAIN)

    def part(start: int, stop: int) -> None:
        # Each thread reads the whole of the other operand, so that should be the smaller one.
        span = slice(start * _GRAIN, longer if stop == grains else stop * _GRAIN)
        if len(a) == longer:
            np.matmul(a[span], b, product[span])
        else:
            np.matmul(a, b[:, span], product[:, span])

    in_parallel(part, grains, a.size * b.shape[1] * MULTIPLY_ADD, blas=True)
    return product


def matmul(paired: list[int], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two stacks of matrices of one rank. The ``paired`` axes do not broadcast."""
    if any(a.shape[axis] != b.shape[axis] for axis in paired):
        raise ValueError(f"Stacks of matrices differ in their batch: {a.shape} and {b.shape}.")
    rows, depth, columns = *a.shape[-2:], b.shape[-1]
    batch, small = a.shape[:-2], rows * depth * columns <= _UNTHREADED
    # BLAS has a routine of its own for a single row.
    if small and rows > 1 and b.shape[:-1] == (*batch, depth) and _fills_tiles(b):
        return _small_products(a, b)
    batch = np.broadcast_shapes(batch, b.shape[:-2])
    product = np.empty((*batch, rows, columns), a.dtype)

    def some(start: int, stop: int) -> None:
        first, second = (x[start:stop] if len(x) > 1 else x for x in (a, b))
        np.matmul(first, second, product[start:stop])

    in_parallel(some, len(product), product.size * depth * MULTIPLY_ADD, blas=not small)
    return product


def _small_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product, count = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype), math.prod(a.shape[:-2])
    stacks = [x.ravel().reshape(count, *x.shape[-2:]) for x in (a, b, product)]
    cost = product.size * a.shape[-1] * MULTIPLY_ADD
    in_parallel(multiply_stacks, count, cost, stacks)
    return product


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def affine(x: Array, weights: Array, biases: Array | None = None) -> Array:
    """Return ``x @ weights + biases``, over the last axis of ``x``."""
    product = dot(_rows(x), weights)
    if biases is not None:
        if biases.shape != product.shape[1:]:
            raise ValueError(f"Weights of the shape {weights.shape} got biases of {biases.shape}.")
        in_parallel(
            _add_to_rows, len(product), 0.2 * product.size, (product, np.ascontiguousarray(biases))
        )
    return product.reshape(*x.shape[:-1], weights.shape[1])


@cached_kernel()
def _add_to_rows(x: Array, biases: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        for j in range(np.uintp(len(biases))):
            x[i, j] += biases[j]


def weight_gradient(x: Array, slope: Array) -> Array:
    """Return the sum of the outer products of all rows."""
    return dot(_rows(x).T, _rows(slope))

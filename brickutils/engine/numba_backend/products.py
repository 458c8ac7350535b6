"""Matrix products, divided among the team of threads."""

import functools
import math

import numpy as np
from threadpoolctl import threadpool_info

from brickutils.engine.numba_backend.threads import in_parallel
from brickutils.engine.numba_backend.tiles import (
    HAS_AVX512,
    LINE_BYTES,
    multiply_block,
    multiply_rows,
    multiply_stacks,
)

# Roughly the nanoseconds that one multiplication and addition take in BLAS.
MULTIPLY_ADD = 0.03
# Up to so many of those, BLAS leaves its own threads asleep.
_UNTHREADED = 2**18
# Beyond so many, it pays that BLAS rearranges the operands first.
_TILED = 2**22
# With a longer inner axis, a strip of the right operand falls out of the cache.
_MAX_DEPTH = 4096
# Fewer rows than this do not repay the copying of the right operand.
_MIN_ROWS = 32
# Threads take whole multiples of so many rows or columns, which fill tiles.
_GRAIN = 32


@functools.cache
def _blas_lags() -> bool:
    """Say whether OpenBLAS runs its AVX2 kernels beside AVX-512, and so at half the speed."""
    kernels = {library.get("architecture") for library in threadpool_info()}
    return HAS_AVX512 and not kernels.isdisjoint({"Haswell", "Zen"})


def _fills_tiles(b: np.ndarray) -> bool:
    return b.dtype.char in "fd" and b.shape[-1] * b.itemsize >= LINE_BYTES


def _beats_blas(a: np.ndarray, b: np.ndarray) -> bool:
    rows, depth = a.shape[-2:]
    return _fills_tiles(b) and rows >= _MIN_ROWS and 0 < depth <= _MAX_DEPTH and _blas_lags()


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two matrices of one dtype."""
    terms = a.size * b.shape[1]
    if terms <= _UNTHREADED or a.shape[1] != len(b):
        return a.dot(b)
    product = np.empty((len(a), b.shape[1]), a.dtype)
    rows, columns = product.shape
    if _fills_tiles(b) and terms <= _TILED and b.flags.c_contiguous:
        in_parallel(multiply_rows, rows, terms * MULTIPLY_ADD, (a, b, product))
        return product

    own, longer = _beats_blas(a, b), max(rows, columns)
    grains = max(1, longer // _GRAIN)

    def part(start: int, stop: int) -> None:
        # Each thread reads the whole of the other operand, so that should be the smaller one.
        span = start * _GRAIN, longer if stop == grains else stop * _GRAIN
        box = (*span, 0, columns) if rows >= columns else (0, rows, *span)
        if own:
            multiply_block(a, b, product, *box)
        else:
            i, j = slice(*box[:2]), slice(*box[2:])
            np.matmul(a[i], b[:, j], product[i, j])

    in_parallel(part, grains, terms * MULTIPLY_ADD, blas=not own)
    return product


def matmul(paired: list[int], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two stacks of matrices of one rank. The ``paired`` axes do not broadcast."""
    if any(a.shape[axis] != b.shape[axis] for axis in paired):
        raise ValueError(f"Stacks of matrices differ in their batch: {a.shape} and {b.shape}.")
    rows, depth, columns = *a.shape[-2:], b.shape[-1]
    batch, small = a.shape[:-2], rows * depth * columns <= _UNTHREADED
    if small and b.shape[:-1] == (*batch, depth) and _fills_tiles(b):
        return _small_products(a, b)
    batch = np.broadcast_shapes(batch, b.shape[:-2])
    product = np.empty((*batch, rows, columns), a.dtype)
    own = len(batch) == 1 and b.shape[:-1] == (*a.shape[:-2], depth) and _beats_blas(a, b)

    def some(start: int, stop: int) -> None:
        if own:
            for i in range(start, stop):
                multiply_block(a[i], b[i], product[i], 0, rows, 0, columns)
            return
        first, second = (x[start:stop] if len(x) > 1 else x for x in (a, b))
        np.matmul(first, second, product[start:stop])

    in_parallel(some, len(product), product.size * depth * MULTIPLY_ADD, blas=not (small or own))
    return product


def _small_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product, count = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype), math.prod(a.shape[:-2])
    stacks = [x.ravel().reshape(count, *x.shape[-2:]) for x in (a, b, product)]
    cost = product.size * a.shape[-1] * MULTIPLY_ADD
    in_parallel(multiply_stacks, count, cost, stacks)
    return product

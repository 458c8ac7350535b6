"""Matrix products, divided among the team of threads."""

import math

import numpy as np

from brickutils.engine.numba_backend.threads import in_parallel
from brickutils.engine.numba_backend.tiles import multiply_rows, multiply_stacks

# Roughly the nanoseconds that one multiplication and addition take in BLAS.
MULTIPLY_ADD = 0.03
# Up to so many of those, BLAS leaves its own threads asleep.
_UNTHREADED = 2**18
# Beyond so many, it pays that BLAS rearranges the operands first.
_TILED = 2**22


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two matrices of one dtype."""
    terms = a.size * b.shape[1]
    if terms <= _UNTHREADED or a.shape[1] != len(b):
        return a.dot(b)
    product = np.empty((len(a), b.shape[1]), a.dtype)
    rows, columns = product.shape
    if terms <= _TILED and b.flags.c_contiguous and a.dtype.char in "fd":
        in_parallel(multiply_rows, rows, terms * MULTIPLY_ADD, (a, b, product))
        return product

    def some_rows(start: int, stop: int) -> None:
        np.matmul(a[start:stop], b, product[start:stop])

    def some_columns(start: int, stop: int) -> None:
        np.matmul(a, b[:, start:stop], product[:, start:stop])

    # Each thread reads the whole of the other operand, so that should be the smaller one.
    work = some_rows if rows >= columns else some_columns
    in_parallel(work, max(rows, columns), terms * MULTIPLY_ADD, blas=True)
    return product


def matmul(paired: list[int], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two stacks of matrices of one rank. The ``paired`` axes do not broadcast."""
    if any(a.shape[axis] != b.shape[axis] for axis in paired):
        raise ValueError(f"Stacks of matrices differ in their batch: {a.shape} and {b.shape}.")
    rows, depth, columns = *a.shape[-2:], b.shape[-1]
    batch, small = a.shape[:-2], rows * depth * columns <= _UNTHREADED
    if small and b.shape[:-1] == (*batch, depth) and a.dtype.char in "fd":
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

"""Matrix products, divided among the team of threads."""

import numpy as np

from brickutils.engine.numba_backend.threads import in_parallel

# Roughly the nanoseconds that one multiplication and addition take in BLAS.
MULTIPLY_ADD = 0.03
# Up to so many of those, BLAS leaves its own threads asleep.
_UNTHREADED = 2**18


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two matrices."""
    rows, columns = len(a), b.shape[1]
    if a.size * columns <= _UNTHREADED or a.shape[1] != len(b):
        return a.dot(b)
    product = np.empty((rows, columns), np.promote_types(a.dtype, b.dtype))

    def some_rows(start: int, stop: int) -> None:
        np.matmul(a[start:stop], b, product[start:stop])

    def some_columns(start: int, stop: int) -> None:
        np.matmul(a, b[:, start:stop], product[:, start:stop])

    # Each thread reads the whole of the other operand, so that should be the smaller one.
    work = some_rows if rows >= columns else some_columns
    in_parallel(work, max(rows, columns), a.size * columns * MULTIPLY_ADD, blas=True)
    return product


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two stacks of matrices, which have equally many axes."""
    batch = a.shape[:-2] if a.shape[:-2] == b.shape[:-2] else np.broadcast(a[..., :1, :1], b[..., :1, :1]).shape[:-2]
    product = np.empty((*batch, a.shape[-2], b.shape[-1]), np.promote_types(a.dtype, b.dtype))

    def some(start: int, stop: int) -> None:
        first, second = (x[start:stop] if len(x) > 1 else x for x in (a, b))
        np.matmul(first, second, product[start:stop])

    each = a.shape[-2] * a.shape[-1] * b.shape[-1]
    in_parallel(some, len(product), product.size * a.shape[-1] * MULTIPLY_ADD, each > _UNTHREADED)
    return product

"""One row times a large matrix, as in sampling a token.

Each weight is used once, so the time goes into fetching them. A core fetches faster from several
distant places at once than from one, which is all that these kernels do better than BLAS.
"""

import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._types import Array

# Roughly the nanoseconds that it takes to fetch a byte.
_BYTE = 0.05
_STREAMS = 8


@cached_kernel(fastmath={"contract"})
def _add_rows(row: Array, matrix: Array, product: Array, start: int, stop: int) -> None:
    gap, columns = len(row) // _STREAMS, range(np.uintp(start), np.uintp(stop))
    product[start:stop] = 0
    for i in range(gap):
        for j in columns:
            total = product[j]
            for k in range(_STREAMS):
                total += row[i + k * gap] * matrix[i + k * gap, j]
            product[j] = total
    for i in range(_STREAMS * gap, len(row)):
        for j in columns:
            product[j] += row[i] * matrix[i, j]


@cached_kernel(fastmath={"contract", "reassoc"})
def _dot_columns(row: Array, columns: Array, product: Array, start: int, stop: int) -> None:
    """``start`` and ``stop`` count groups of four columns. The last ones may repeat a column."""
    gap, last = (len(columns) + 3) // 4, len(columns) - 1
    for a in range(start, stop):
        b, c, d = min(a + gap, last), min(a + 2 * gap, last), min(a + 3 * gap, last)
        of_a = of_b = of_c = of_d = row.dtype.type(0)
        for j in range(np.uintp(len(row))):
            of_a += row[j] * columns[a, j]
            of_b += row[j] * columns[b, j]
            of_c += row[j] * columns[c, j]
            of_d += row[j] * columns[d, j]
        for k, total in enumerate((of_a, of_b, of_c, of_d)):
            if a + k * gap <= last:
                product[a + k * gap] = total


def dot_of_one_row(a: Array, b: Array) -> Array:
    """Multiply (1, n) by (n, m), which is contiguous by rows or by columns."""
    row, product = np.ascontiguousarray(a[0]), np.empty(b.shape[1], a.dtype)
    if b.flags.c_contiguous:
        in_parallel(_add_rows, len(product), _BYTE * b.nbytes, (row, b, product))
    else:
        in_parallel(_dot_columns, (len(product) + 3) // 4, _BYTE * b.nbytes, (row, b.T, product))
    return product[None]

"""Time the tiled matrix products of the Numba back end beside BLAS, on the shapes that use each.

python benchmarks/products.py
"""

import statistics
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from brickutils.engine._backends.numba.kernels import products, tiles

ROUNDS = 15
# The batch, then the rows, the depth and the columns of each product.
STACKS = [(64, 2, 64, 64), (256, 8, 32, 16), (128, 16, 16, 16), (64, 64, 32, 64)]
STEPS = [(8, 128, 512), (16, 128, 512), (16, 256, 1024), (32, 64, 64)]
SINGLE = [(64, 64, 128), (32, 128, 256), (128, 128, 128), (64, 256, 256), (50, 784, 100)]


def ratio(tiled, blas):
    """Return the median of the tile's time over BLAS's, from alternating rounds."""
    tiled()
    return statistics.median(
        timeit.timeit(tiled, number=200) / timeit.timeit(blas, number=200) for _ in range(ROUNDS)
    )


def operands(*sizes):
    *batch, rows, depth, columns = sizes
    shapes = (rows, depth), (depth, columns), (rows, columns)
    return [np.random.default_rng(0).random((*batch, *x), np.float32) for x in shapes]


def stack(*sizes):
    a, b, c = operands(*sizes)
    return ratio(lambda: tiles.multiply_stacks(a, b, c, 0, len(a)), lambda: np.matmul(a, b, c))


def step(*sizes):
    a, b, c = operands(*sizes)
    panels = tiles.panels_of(b)
    return ratio(lambda: tiles.multiply(a, panels, c), lambda: np.dot(a, b, c))


def single(*sizes):
    a, b, _ = operands(*sizes)
    return ratio(lambda: products.dot_by_tiles(a, b), lambda: products.dot_by_blas(a, b))


def show(label, measure, shapes):
    ratios = [measure(*sizes) for sizes in shapes]
    print(f"{label}: tiles / BLAS = {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    show("One mid-sized product, divided among the threads", single, SINGLE)
    with threadpool_limits(1):
        show("One mid-sized product, on one thread", single, SINGLE)
        show("A stack of small products, on one thread", stack, STACKS)
        show("A step of a recurrent loop, on one thread", step, STEPS)

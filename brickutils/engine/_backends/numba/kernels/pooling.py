"""Pooling kernels.

They see each image plane flat, through a table of where each window's entries lie. So they are
compiled once for each dtype, whatever the number of axes, the step and the padding.
"""

import functools

import numba
import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.threads import Work, in_parallel
from brickutils.engine._types import Array
from brickutils.engine.pooling import PoolingOp

# The members of each window, which of those are inside the image, and the divisors.
Layout = tuple[Array, Array, Array]
_kernel = cached_kernel(error_model="numpy")


@numba.njit(forceinline=True)
def _winner(images: Array, plane: int, members: Array, window: int) -> int:
    """Return the position of a window's first maximum. A NaN beats any number."""
    winner = members[window, 0]
    best = images[plane, winner]
    for k in range(1, members.shape[1]):
        position = members[window, k]
        entry = images[plane, position]
        # Without short cuts, since a branch on the data is mispredicted half of the time.
        wins = (not entry <= best) & (best == best)
        winner, best = position if wins else winner, entry if wins else best
    return winner


@_kernel
def _pool_max(
    images: Array, values: Array, members: Array, pooled: Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        for p in range(len(members)):
            pooled[i, p] = values[i, _winner(images, i, members, p)]


@_kernel
def _unpool_max(
    images: Array, values: Array, members: Array, spread: Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        spread[i] = 0
        for p in range(len(members)):
            spread[i, _winner(images, i, members, p)] += values[i, p]


@_kernel
def _pool_sum(values: Array, layout: Layout, pooled: Array, start: int, stop: int) -> None:
    members, inside, divisors = layout
    for i in range(start, stop):
        for p in range(len(members)):
            total = 0.0
            for k in range(members.shape[1]):
                total += values[i, members[p, k]] if inside[p, k] else 0
            pooled[i, p] = total / divisors[p]


@_kernel
def _unpool_sum(values: Array, layout: Layout, spread: Array, start: int, stop: int) -> None:
    members, inside, divisors = layout
    for i in range(start, stop):
        spread[i] = 0
        for p in range(len(members)):
            share = values[i, p] / divisors[p]
            for k in range(members.shape[1]):
                spread[i, members[p, k]] += share if inside[p, k] else 0


@functools.lru_cache(maxsize=32)
def _layout(op: PoolingOp, size: tuple[int, ...]) -> Layout:
    members, inside = op.members(size)
    divisors = np.full(len(inside), op.divisor) if op.divisor else inside.sum(axis=1)
    # An unsigned index spares the check for counting from the end.
    return members.astype(np.uintp, order="C"), np.ascontiguousarray(inside), divisors


def _run(by_maximum: Work, by_sum: Work, op: PoolingOp, images: Array, values: Array) -> Array:
    result = np.empty(op.checked(images.shape, values.shape), values.dtype)
    layout = _layout(op, images.shape[-len(op.window) :])
    planes, entries, out = (op.planes(np.ascontiguousarray(x)) for x in (images, values, result))
    cost = len(planes) * layout[0].size
    if op.mode == "max":
        in_parallel(by_maximum, len(planes), cost, (planes, entries, layout[0], out))
    else:
        in_parallel(by_sum, len(planes), cost, (entries, layout, out))
    return result


pool = functools.partial(_run, _pool_max, _pool_sum)
unpool = functools.partial(_run, _unpool_max, _unpool_sum)

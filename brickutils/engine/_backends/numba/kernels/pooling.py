"""Pooling kernels.

They see each image plane flat, through a table of where each window's entries lie. So they are
compiled once for each dtype, whatever the number of axes, the step and the padding.
"""

import functools
import math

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
def _find_winners(plane: Array, members: Array, winners: Array, best: Array, seen: Array) -> None:
    """Set the position of each window's first maximum. A NaN beats any number.

    All windows advance together, by SIMD. A branch on the data would often be mispredicted.
    """
    count = np.uintp(members.shape[1])
    for p in range(count):
        winners[p], best[p] = members[0, p], plane[members[0, p]]
    for k in range(1, len(members)):
        positions = members[k]
        for p in range(count):
            seen[p] = plane[positions[p]]
        for p in range(count):
            entry, top, position, winner = seen[p], best[p], positions[p], winners[p]
            wins = (not entry <= top) & (top == top)
            winners[p], best[p] = position if wins else winner, entry if wins else top


@numba.njit(forceinline=True)
def _two_rows(count: int, like: Array) -> tuple[Array, Array]:
    return np.empty(count, like.dtype), np.empty(count, like.dtype)


@_kernel
def _pool_max(
    images: Array, values: Array, members: Array, pooled: Array, start: int, stop: int
) -> None:
    winners, (best, seen) = members[0].copy(), _two_rows(members.shape[1], images)
    for i in range(start, stop):
        _find_winners(images[i], members, winners, best, seen)
        for p in range(np.uintp(len(winners))):
            pooled[i, p] = values[i, winners[p]]


@_kernel
def _unpool_max(
    images: Array, values: Array, members: Array, spread: Array, start: int, stop: int
) -> None:
    winners, (best, seen) = members[0].copy(), _two_rows(members.shape[1], images)
    for i in range(start, stop):
        _find_winners(images[i], members, winners, best, seen)
        spread[i] = 0
        for p in range(np.uintp(len(winners))):
            spread[i, winners[p]] += values[i, p]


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


@functools.lru_cache(maxsize=32)
def _by_member(op: PoolingOp, size: tuple[int, ...]) -> Array:
    """Return a row for each member, with a column for each window."""
    return op.members(size)[0].T.astype(np.uint32 if math.prod(size) < 2**32 else np.uintp, "C")


def _run(by_maximum: Work, by_sum: Work, op: PoolingOp, images: Array, values: Array) -> Array:
    result = np.empty(op.checked(images.shape, values.shape), values.dtype)
    size = images.shape[-len(op.window) :]
    planes, entries, out = (op.planes(np.ascontiguousarray(x)) for x in (images, values, result))
    if op.mode == "max":
        members = _by_member(op, size)
        in_parallel(by_maximum, len(out), len(out) * members.size, (planes, entries, members, out))
    else:
        layout = _layout(op, size)
        in_parallel(by_sum, len(out), len(out) * layout[0].size, (entries, layout, out))
    return result


pool = functools.partial(_run, _pool_max, _pool_sum)
unpool = functools.partial(_run, _unpool_max, _unpool_sum)

"""Sums of several kinds, and the softmax, each in one call."""

import math

import numba
import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.functions import exp
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._types import Array

# Reordering a sum lets it use SIMD instructions. NaNs and infinities keep their meaning.
_kernel = cached_kernel(error_model="numpy", fastmath={"reassoc"})


@_kernel
def _sum_around(x: Array, totals: Array, before: int, start: int, stop: int) -> None:
    """See ``x`` as (before, len(totals), after), and sum over the outer axes in float64."""
    partial = np.zeros(stop - start)
    after = len(x) // max(1, before * len(totals))
    for i in range(before):
        first = np.uintp(i * len(totals) + start)
        if after == 1:
            for j in range(np.uintp(len(partial))):
                partial[j] += x[first + j]
            continue
        for j in range(np.uintp(len(partial))):
            total = 0.0
            for k in range(np.uintp(after)):
                total += x[(first + j) * np.uintp(after) + k]
            partial[j] += total
    for j in range(len(partial)):
        totals[start + j] = partial[j]


@_kernel
def _sum_within(x: Array, totals: Array, start: int, stop: int) -> None:
    """Sum over the middle one of three axes in float64."""
    partial = np.empty(x.shape[2])
    for i in range(start, stop):
        partial[:] = 0
        for k in range(x.shape[1]):
            row = x[i, k]
            for j in range(np.uintp(len(partial))):
                partial[j] += row[j]
        for j in range(np.uintp(len(partial))):
            totals[i, j] = partial[j]


@_kernel
def total(x: Array) -> float:
    """Sum a vector in float64."""
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result


@_kernel
def rough_total(x: Array) -> float:
    """Sum a vector in float32, by blocks, so that the error does not grow with its length."""
    result = 0.0
    for start in range(0, len(x), 4096):
        block = np.float32(0)
        for i in range(np.uintp(start), np.uintp(min(start + 4096, len(x)))):
            block += x[i]
        result += float(block)
    return result


def sum_keeping(x: Array, first: int, last: int) -> Array:
    """Sum floats over all axes but those in ``range(first, last)``."""
    shape = x.shape
    totals = np.empty(shape[first:last], x.dtype)
    arguments = x.ravel(), totals.ravel(), math.prod(shape[:first])
    in_parallel(_sum_around, totals.size, 0.25 * x.size, arguments)
    return totals


def sum_over(x: Array, first: int, last: int) -> Array:
    """Sum floats over the axes in ``range(first, last)``."""
    parts = x.shape[:first], x.shape[first:last], x.shape[last:]
    before, count, after = map(math.prod, parts)
    totals = np.empty((before, after), x.dtype)
    in_parallel(
        _sum_within, before, 0.25 * x.size, (x.ravel().reshape(before, count, after), totals)
    )
    return totals.reshape(parts[0] + parts[2])


@numba.njit(fastmath={"nnan", "nsz"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def largest(x: Array) -> float:
    """Return the maximum, by SIMD. It may miss a NaN, which then shows in the exponentials."""
    top = x.dtype.type(-np.inf)
    for j in range(np.uintp(len(x))):
        top = x[j] if x[j] > top else top
    return top


@_kernel
def _softmax_rows(x: Array, y: Array, logarithm: bool, start: int, stop: int) -> None:
    for i in range(start, stop):
        top = largest(x[i])
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] - top
    # In one loop, as a row is often too short for SIMD.
    shifted = y[start:stop].ravel()
    powers = np.empty_like(shifted) if logarithm else shifted
    if logarithm:
        for k in range(len(shifted)):
            powers[k] = exp(shifted[k])
    else:
        for k in range(len(shifted)):
            shifted[k] = exp(shifted[k])
    for i in range(start, stop):
        total = 0.0
        for j in range(np.uintp(x.shape[1])):
            total += powers[np.uintp((i - start) * x.shape[1]) + j]
        total = x.dtype.type(np.log(total) if logarithm else total)
        for j in range(x.shape[1]):
            y[i, j] = y[i, j] - total if logarithm else y[i, j] / total


def softmax(x: Array, logarithm: bool) -> Array:
    """Return the softmax over the last axis, or its logarithm."""
    if x.ndim != 2:
        return softmax(x.reshape(math.prod(x.shape[:-1]), x.shape[-1]), logarithm).reshape(x.shape)
    result = np.empty(x.shape, x.dtype)
    in_parallel(_softmax_rows, len(x), 2 * x.size, (np.ascontiguousarray(x), result, logarithm))
    return result

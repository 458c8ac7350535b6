"""Standardizing an array of (before, channels, after) over its outer axes, and its gradient."""

import math

import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._ops.layers.standardizing import Standardize, StandardizeGradient
from brickutils.engine._types import Array

# Reordering a sum lets it use SIMD instructions. NaNs and infinities keep their meaning.
_kernel = cached_kernel(error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def _standardize(
    x: Array, y: Array, means: Array, deviations: Array, epsilon: float, start: int, stop: int
) -> None:
    before, _, after = x.shape
    for c in range(start, stop):
        total = squares = 0.0
        for i in range(before):
            for k in range(np.uintp(after)):
                total += x[i, c, k]
        means[c] = mean = x.dtype.type(total / (before * after))
        for i in range(before):
            for k in range(np.uintp(after)):
                y[i, c, k] = difference = x[i, c, k] - mean
                squares += difference * difference
        deviations[c] = np.sqrt(squares / (before * after) + epsilon)
        scale = x.dtype.type(1) / deviations[c]
        for i in range(before):
            for k in range(np.uintp(after)):
                y[i, c, k] *= scale


@_kernel
def _standardize_columns(
    x: Array, y: Array, means: Array, deviations: Array, epsilon: float, start: int, stop: int
) -> None:
    totals, squares = np.zeros(stop - start), np.zeros(stop - start)
    first, columns = np.uintp(start), range(np.uintp(stop - start))
    for i in range(len(x)):
        for j in columns:
            totals[j] += x[i, first + j]
    for j in columns:
        means[first + j] = totals[j] / len(x)
    for i in range(len(x)):
        for j in columns:
            y[i, first + j] = difference = x[i, first + j] - means[first + j]
            squares[j] += difference * difference
    for j in columns:
        deviations[first + j] = np.sqrt(squares[j] / len(x) + epsilon)
    for i in range(len(x)):
        for j in columns:
            y[i, first + j] /= deviations[first + j]


@_kernel
def _gradient(
    y: Array, slope: Array, result: Array, deviations: Array, start: int, stop: int
) -> None:
    before, _, after = y.shape
    for c in range(start, stop):
        total = along = 0.0
        for i in range(before):
            for k in range(np.uintp(after)):
                total += slope[i, c, k]
                along += slope[i, c, k] * y[i, c, k]
        mean, share = y.dtype.type(total / (before * after)), y.dtype.type(along / (before * after))
        scale = y.dtype.type(1) / deviations[c]
        for i in range(before):
            for k in range(np.uintp(after)):
                result[i, c, k] = (slope[i, c, k] - mean - y[i, c, k] * share) * scale


@_kernel
def _gradient_of_columns(
    y: Array, slope: Array, result: Array, deviations: Array, start: int, stop: int
) -> None:
    totals, alongs = np.zeros(stop - start), np.zeros(stop - start)
    first, columns = np.uintp(start), range(np.uintp(stop - start))
    for i in range(len(y)):
        for j in columns:
            totals[j] += slope[i, first + j]
            alongs[j] += slope[i, first + j] * y[i, first + j]
    means, shares = (totals / len(y)).astype(y.dtype), (alongs / len(y)).astype(y.dtype)
    for i in range(len(y)):
        for j in columns:
            c = first + j
            result[i, c] = (slope[i, c] - means[j] - y[i, c] * shares[j]) / deviations[c]


def _by_channel(op: Standardize | StandardizeGradient, *arrays: Array) -> list[Array]:
    """Return each as (before, channels, after), without that last axis if its size is 1."""
    shape = arrays[0].shape
    sizes = [
        math.prod(part) for part in (shape[: op.first], shape[op.first : op.last], shape[op.last :])
    ]
    return [
        np.require(x, requirements=["C", "W"]).reshape(sizes[: 2 + (sizes[2] != 1)]) for x in arrays
    ]


def standardize(op: Standardize, x: Array) -> list[Array]:
    shape = [n if op.first <= axis < op.last else 1 for axis, n in enumerate(x.shape)]
    y, (means, deviations) = (
        np.empty(x.shape, x.dtype),
        (np.empty(shape[x.ndim - op.rank :], x.dtype) for _ in range(2)),
    )
    source, target = _by_channel(op, x, y)
    kernel = _standardize if source.ndim == 3 else _standardize_columns
    arguments = source, target, means.reshape(-1), deviations.reshape(-1), op.epsilon
    in_parallel(kernel, means.size, 0.6 * x.size, arguments)
    return [y, means, deviations]


def gradient(op: StandardizeGradient, y: Array, deviations: Array, slope: Array) -> Array:
    if slope.shape != y.shape:
        raise ValueError(f"An array of the shape {y.shape} got a gradient of {slope.shape}.")
    result = np.empty(y.shape, y.dtype)
    arrays = _by_channel(op, y, slope, result)
    kernel = _gradient if arrays[0].ndim == 3 else _gradient_of_columns
    in_parallel(kernel, deviations.size, 0.6 * y.size, (*arrays, deviations.flatten()))
    return result

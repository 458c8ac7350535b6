"""The softmax with its logarithm at the right class, and the gradient of that."""

import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.functions import exp
from brickutils.engine._backends.numba.kernels.reductions import largest
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._types import Array

_kernel = cached_kernel(error_model="numpy", fastmath={"reassoc"})


@_kernel
def _picked(
    logits: Array, labels: Array, picked: Array, shares: Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        top = largest(logits[i])
        for j in range(np.uintp(logits.shape[1])):
            shares[i, j] = logits[i, j] - top
        picked[i] = shares[i, labels[i]]
    # In one loop, as a row is often too short for SIMD.
    flat = shares[start:stop].ravel()
    for k in range(len(flat)):
        flat[k] = exp(flat[k])
    for i in range(start, stop):
        total = 0.0
        for j in range(np.uintp(logits.shape[1])):
            total += shares[i, j]
        picked[i] -= np.log(total)
        for j in range(np.uintp(logits.shape[1])):
            shares[i, j] /= logits.dtype.type(total)


@_kernel
def _gradient(
    shares: Array, labels: Array, slope: Array, result: Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        for j in range(np.uintp(shares.shape[1])):
            result[i, j] = -slope[i] * shares[i, j]
        result[i, labels[i]] += slope[i]


def _rows(x: Array, count: int) -> Array:
    return x if x.ndim == 2 else x.reshape(count, x.shape[-1])


def picked(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The graph has checked that each row has a label, and that those are in range."""
    count, results = (
        len(labels),
        (np.empty(len(labels), logits.dtype), np.empty(logits.shape, logits.dtype)),
    )
    arguments = (
        _rows(np.ascontiguousarray(logits), count),
        labels,
        results[0],
        _rows(results[1], count),
    )
    in_parallel(_picked, count, 2 * logits.size, arguments)
    return results


def gradient(shares: Array, labels: Array, slope: Array) -> Array:
    if slope.shape != labels.shape:
        raise ValueError(f"{len(labels)} cross-entropies got a gradient of {len(slope)}.")
    count, result = len(labels), np.empty(shares.shape, shares.dtype)
    in_parallel(
        _gradient,
        count,
        0.3 * shares.size,
        (_rows(shares, count), labels, slope, _rows(result, count)),
    )
    return result

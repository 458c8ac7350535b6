"""Attention, for one head of one example at a time, and within that for a block of queries.

So no more weights are ever held than those of a block, and a causal one skips what it cannot see.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.functions import exp
from brickutils.engine._backends.numba.kernels.products import MULTIPLY_ADD
from brickutils.engine._backends.numba.kernels.reductions import largest
from brickutils.engine._backends.numba.kernels.threads import Work, in_parallel
from brickutils.engine._backends.numba.kernels.tiles import multiply_rows
from brickutils.engine._ops.layers.attention import Attention, AttentionGradient
from brickutils.engine._types import Array

_BLOCK = 16
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_kernel = cached_kernel(**_OPTIONS)
_part = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


@_part
def _multiply(a: Array, b: Array, c: Array) -> None:
    # Sliced, so that all layouts are one type, and the tiles are compiled once.
    multiply_rows(a[::1, ::1], b[::1, ::1], c[::1, ::1], np.intp(0), len(a))


@_part
def _head(x: Array, example: int, head: int, scale: float) -> Array:
    """Return a head's part of (time, batch, heads, width) as a matrix of its own."""
    part = np.empty((len(x), x.shape[3]), x.dtype)
    for t in range(len(x)):
        for j in range(np.uintp(x.shape[3])):
            part[t, j] = x[t, example, head, j] * x.dtype.type(scale)
    return part


@_part
def _put(x: Array, example: int, head: int, scale: float, part: Array) -> None:
    for t in range(len(x)):
        for j in range(np.uintp(x.shape[3])):
            x[t, example, head, j] = part[t, j] * x.dtype.type(scale)


@_part
def _transposed(x: Array) -> Array:
    result = np.empty((x.shape[1], len(x)), x.dtype)
    for i in range(np.uintp(len(x))):
        for j in range(np.uintp(x.shape[1])):
            result[j, i] = x[i, j]
    return result


@_part
def _weights(queries: Array, keys: Array, mask: Array, reach: int) -> Array:
    """Return those of a block. Its first query sees ``reach`` keys, and each next one more.

    ``keys`` has a column for each.
    """
    real, count = queries.dtype.type, max(0, min(keys.shape[1], reach + len(queries) - 1))
    weights = np.empty((len(queries), count), queries.dtype)
    _multiply(queries, keys[:, :count], weights)
    for i in range(len(queries)):
        row = weights[i]
        for j in range(np.uintp(count)):
            row[j] = row[j] if mask[j] & (np.intp(j) < reach + i) else real(-np.inf)
        top = largest(row)
        # A query with nothing to attend to gets zeros.
        top = real(0) if top == -np.inf else top
        for j in range(np.uintp(count)):
            row[j] -= top
    # In one loop, as a row is often too short for SIMD.
    flat = weights.ravel()
    for k in range(np.uintp(len(flat))):
        # Underflow is slow, so what is masked takes no part in it.
        is_masked = flat[k] == -np.inf
        power = exp(real(0) if is_masked else flat[k])
        flat[k] = real(0) if is_masked else power
    for i in range(len(queries)):
        row, total = weights[i], real(0)
        for j in range(np.uintp(count)):
            total += row[j]
        scale = real(1) / total if total != 0 else real(0)
        for j in range(np.uintp(count)):
            row[j] *= scale
    return weights


@_kernel
def _attend(
    q: Array, k: Array, v: Array, mask: Array, reach: int, result: Array, start: int, stop: int
) -> None:
    scale = q.shape[3] ** -0.5
    for pair in range(start, stop):
        n, h = divmod(pair, q.shape[2])
        queries, keys, values = (
            _head(q, n, h, scale),
            _transposed(_head(k, n, h, 1.0)),
            _head(v, n, h, 1.0),
        )
        found = np.empty_like(queries)
        for t in range(0, len(q), _BLOCK):
            weights = _weights(queries[t : t + _BLOCK], keys, mask[n], reach + t)
            _multiply(weights, values[: weights.shape[1]], found[t : t + _BLOCK])
        _put(result, n, h, 1.0, found)


@_part
def _add_product(a: Array, b: Array, total: Array) -> None:
    product = np.empty((len(a), b.shape[1]), b.dtype)
    _multiply(a, b, product)
    for i in range(len(a)):
        for j in range(np.uintp(b.shape[1])):
            total[i, j] += product[i, j]


@_kernel
def _gradients(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    reach: int,
    slope: Array,
    dq: Array,
    dk: Array,
    dv: Array,
    start: int,
    stop: int,
) -> None:
    scale = q.shape[3] ** -0.5
    for pair in range(start, stop):
        n, h = divmod(pair, q.shape[2])
        queries, keys, slopes = _head(q, n, h, scale), _head(k, n, h, 1.0), _head(slope, n, h, 1.0)
        key_columns, value_columns = _transposed(keys), _transposed(_head(v, n, h, 1.0))
        of_queries, of_keys, of_values = (
            np.empty_like(queries),
            np.zeros_like(keys),
            np.zeros_like(keys),
        )
        for t in range(0, len(q), _BLOCK):
            block = slice(t, t + _BLOCK)
            weights = _weights(queries[block], key_columns, mask[n], reach + t)
            count, of_scores = weights.shape[1], np.empty_like(weights)
            _add_product(weights.T, slopes[block], of_values)
            _multiply(slopes[block], value_columns[:, :count], of_scores)
            for i in range(len(weights)):
                mean = q.dtype.type(0)
                for j in range(np.uintp(count)):
                    mean += weights[i, j] * of_scores[i, j]
                for j in range(np.uintp(count)):
                    of_scores[i, j] = weights[i, j] * (of_scores[i, j] - mean)
            _multiply(of_scores, keys[:count], of_queries[block])
            _add_product(of_scores.T, queries[block], of_keys)
        _put(dq, n, h, scale, of_queries)
        _put(dk, n, h, 1.0, of_keys)
        _put(dv, n, h, 1.0, of_values)


def _run(
    kernel: Work,
    op: Attention | AttentionGradient,
    operands: Sequence[Array],
    others: Sequence[Array],
    products: int,
) -> None:
    (q, k, v, *masks), dim = operands, op.heads * op.width
    mask = masks[0] != 0 if masks else np.ones(k.shape[:2], bool)
    if not (
        q.shape[1:] == k.shape[1:] == (q.shape[1], dim)
        and k.shape == v.shape
        and mask.shape == k.shape[:2]
        and others[0].shape == q.shape
    ):
        raise ValueError(f"Attention cannot take the shapes {[x.shape for x in operands]}.")
    arrays = [
        np.require(x, requirements=["C", "W"]).reshape(*x.shape[:2], op.heads, op.width)
        for x in (q, k, v, *others)
    ]
    reach = len(k) - len(q) + 1 if op.causal else len(k)
    arguments = *arrays[:3], np.ascontiguousarray(mask.T), reach, *arrays[3:]
    in_parallel(kernel, q.shape[1] * op.heads, products * q.size * len(k) * MULTIPLY_ADD, arguments)


def attend(op: Attention, *operands: Array) -> Array:
    result = np.empty(operands[0].shape, operands[0].dtype)
    _run(_attend, op, operands, [result], products=2)
    return result


def gradients(op: AttentionGradient, *inputs: Array) -> list[Array]:
    results = [np.empty(x.shape, x.dtype) for x in inputs[:3]]
    _run(_gradients, op, inputs[:-1], [inputs[-1], *results], products=5)
    return results

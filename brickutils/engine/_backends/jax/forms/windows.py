"""JAX forms of convolution and pooling."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from pytensor.graph.basic import Apply

from brickutils._util.types import Shape
from brickutils.engine._backends.jax.tracing import Trace, Value, lower
from brickutils.engine._ops.windows import dilated, exchanged
from brickutils.engine.convolution import (
    Convolution,
    ConvolutionFilterGradient,
    ConvolutionInputGradient,
    ConvolutionOp,
)
from brickutils.engine.pooling import Pool, PoolingOp, Unpool


def _padded(x: Value, edges: list[tuple[int, int, int]]) -> jax.Array:
    """Add zeros before, after and between the pixels, where XLA cannot take them away again.

    XLA swaps the operands of a convolution whose first is the smaller, and can abort on the result.
    """
    return lax.optimization_barrier(lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * 2 + edges))


def _is_smaller(first: Sequence[int], second: Sequence[int]) -> bool:
    return any(a < b for a, b in zip(first[2:], second[2:], strict=True))


def _convolve(op: ConvolutionOp, images: Any, filters: Any, may_swap: bool = False) -> Value:
    padding = op.padding(filters.shape[2:])
    if may_swap:
        images, padding = _padded(images, [(pad, pad, 0) for pad in padding]), (0,) * len(padding)
    if op.flip:
        filters = jnp.flip(filters, range(2, filters.ndim))
    return _correlate(op, images, filters, op.step, [(pad, pad) for pad in padding])


def _correlate(op: ConvolutionOp, images: Any, filters: Any, step: Shape, padding: Any) -> Value:
    return lax.conv_general_dilated(
        images, filters, step, padding, rhs_dilation=op.dilation, feature_group_count=op.groups
    )


def _reach(op: ConvolutionOp, filters: Value) -> Shape:
    return (*filters.shape[:2], *dilated(filters.shape[2:], op.dilation))


def _spread(op: ConvolutionOp, maps: Value, filters: Value, shape: Sequence[int]) -> Value:
    """Return the transposed convolution as a plain one, over maps that are spaced out."""
    window, padding = _reach(op, filters)[2:], op.padding(filters.shape[2:])
    axes = zip(shape[2:], maps.shape[2:], window, op.step, padding, strict=True)
    edges = [
        (k - 1 - pad, n + pad - 1 - (count - 1) * step, step - 1) for n, count, k, step, pad in axes
    ]
    if not op.flip:
        filters = jnp.flip(filters, range(2, filters.ndim))
    filters = exchanged(filters, filters.shape, op.groups)
    return _correlate(op, _padded(maps, edges), filters, (1,) * len(window), "VALID")


def _transposed(linear: Callable[[Any], Any], shape: Sequence[int], values: Value) -> Value:
    """Apply to ``values`` the transpose of a function of arrays of ``shape``."""
    operand = jax.ShapeDtypeStruct(shape, values.dtype)
    return jax.linear_transpose(linear, operand)(jnp.asarray(values))[0]


@lower.register(Convolution)
def _maps(op: ConvolutionOp, node: Apply, trace: Trace, images: Value, filters: Value) -> Value:
    op.checked(images.shape, filters.shape)
    return _convolve(op, images, filters, _is_smaller(images.shape, _reach(op, filters)))


@lower.register(ConvolutionInputGradient)
def _images(
    op: ConvolutionOp, node: Apply, trace: Trace, maps: Value, filters: Value, size: Value
) -> Value:
    shape = op.images_shape(maps.shape, filters.shape, trace.known(size).tolist())
    op.checked(shape, filters.shape, maps.shape)
    if _is_smaller(maps.shape, _reach(op, filters)):
        return _spread(op, maps, filters, shape)
    return _transposed(lambda images: _convolve(op, images, filters), shape, maps)


@lower.register(ConvolutionFilterGradient)
def _filters(
    op: ConvolutionOp, node: Apply, trace: Trace, images: Value, maps: Value, size: Value
) -> Value:
    shape = op.filters_shape(images.shape, maps.shape, trace.known(size).tolist())
    op.checked(images.shape, shape, maps.shape)
    may_swap = _is_smaller(images.shape, maps.shape)
    return _transposed(lambda filters: _convolve(op, images, filters, may_swap), shape, maps)


def _reduce(op: PoolingOp, operands: Any, identity: Any, combine: Callable, shape: Shape) -> Any:
    leading = len(shape) - len(op.window)
    axes = zip(shape[leading:], op.pooled_shape(shape)[leading:], op.window, op.step, strict=True)
    padding = [(0, 0)] * leading + [
        (pad, max(0, (count - 1) * step + window - size - pad))
        for (size, count, window, step), pad in zip(axes, op.padding, strict=True)
    ]
    ones = (1,) * leading
    return lax.reduce_window(operands, identity, combine, ones + op.window, ones + op.step, padding)


def _linear_pool(op: PoolingOp, values: Value) -> Value:
    zero, size = np.zeros((), values.dtype), values.shape[-len(op.window) :]
    divisor = op.divisor or _reduce(op, jnp.ones(size, values.dtype), zero, lax.add, size)
    return _reduce(op, values, zero, lax.add, values.shape) / divisor


def _better(first: tuple[Value, Value], second: tuple[Value, Value]) -> tuple[Any, Any]:
    """Of two (value, position), return the larger or else the earlier. A NaN is the largest."""
    (a, i), (b, j) = first, second
    tie = (a == b) | (jnp.isnan(a) & jnp.isnan(b))
    wins = jnp.where(tie, i < j, (a > b) | jnp.isnan(a))
    return jnp.where(wins, a, b), jnp.where(wins, i, j)


def _winners(op: PoolingOp, images: Value) -> Value:
    """Return the flat position of each window's first maximum."""
    dtype = np.int32 if images.size < 2**31 else np.int64
    positions = jnp.arange(images.size, dtype=dtype).reshape(images.shape)
    padding = np.array(-np.inf, images.dtype), dtype(np.iinfo(dtype).max)
    return _reduce(op, (images, positions), padding, _better, images.shape)[1]


@lower.register(Pool)
def _pool(op: PoolingOp, node: Apply, trace: Trace, images: Value, values: Value) -> Value:
    op.checked(images.shape, values.shape)
    if op.mode != "max":
        return _linear_pool(op, values)
    if images is values:
        return _reduce(op, images, np.array(-np.inf, images.dtype), lax.max, images.shape)
    return jnp.ravel(values)[_winners(op, images)]


@lower.register(Unpool)
def _unpool(op: PoolingOp, node: Apply, trace: Trace, images: Value, values: Value) -> Value:
    shape = op.checked(images.shape, values.shape)
    if op.mode != "max":
        return _transposed(functools.partial(_linear_pool, op), shape, values)
    spread = jnp.zeros(math.prod(shape), values.dtype)
    return spread.at[_winners(op, images)].add(values).reshape(shape)

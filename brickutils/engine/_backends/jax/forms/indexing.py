"""JAX forms of indexing. JAX would clamp an index that is out of range, so each is checked."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Nonzero

from brickutils.engine._backends.jax.tracing import Trace, Value, is_traced, lower
from brickutils.engine._passes.matching import is_plain_addition
from brickutils.engine._versions import READS, WRITES


def _read(op: Op, node: Apply, trace: Trace, x: Value, *operands: Value) -> jax.Array:
    indices, starts, sizes = _indices(op, trace, x.shape, operands)
    return _window(x, starts, sizes)[indices]


def _write(op: Op, node: Apply, trace: Trace, x: Value, y: Value, *operands: Value) -> jax.Array:
    indices, starts, sizes = _indices(op, trace, x.shape, operands)
    window, y = _window(x, starts, sizes), jnp.asarray(y, x.dtype)
    if (block := _block(window.shape, indices)) is not None:
        old = window[indices]
        new = jnp.broadcast_to(y, old.shape)
        window = _with_block(window, block, new if op.set_instead_of_inc else old + new)
    elif op.set_instead_of_inc:
        window = window.at[indices].set(y)
    elif not is_plain_addition(op):
        window = window.at[indices].set(window[indices] + y)
    elif window.dtype == bool:
        window = window.at[indices].max(y)
    else:
        window = window.at[indices].add(y)
    return lax.dynamic_update_slice(x, window, starts) if any(map(is_traced, starts)) else window


def _block(shape: Sequence[int], indices: Sequence[Any]) -> list[Any] | None:
    """Return a range or a single index for each axis, if the entries lie side by side."""
    padded = [*indices, *[slice(None)] * (len(shape) - len(indices))]
    block = [range(n)[i] if isinstance(i, slice) else i for n, i in zip(shape, padded, strict=True)]
    apart = (len(i) > 1 and abs(i.step) > 1 if isinstance(i, range) else np.ndim(i) for i in block)
    return None if any(apart) else block


def _with_block(x: jax.Array, block: list[Any], values: jax.Array) -> jax.Array:
    """Write without a scatter: XLA can abort on one that covers a reversed array."""
    if not values.size:
        return x
    values = values.reshape([len(i) if isinstance(i, range) else 1 for i in block])
    backwards = [axis for axis, i in enumerate(block) if isinstance(i, range) and i.step < 0]
    starts = [min(i[0], i[-1]) if isinstance(i, range) else i for i in block]
    return lax.dynamic_update_slice(x, jnp.flip(values, backwards), starts)


for _reads, _writes in zip(READS, WRITES, strict=True):
    lower.register(_reads, _read)
    lower.register(_writes, _write)


@lower.register(Nonzero)
def _nonzero(op: Nonzero, node: Apply, trace: Trace, x: Value) -> Sequence[Value]:
    return _positions(trace, x)


def _positions(trace: Trace, mask: Value) -> tuple[Any, ...]:
    if not is_traced(mask):
        return np.nonzero(mask)
    return jnp.nonzero(mask, size=int(trace.known(jnp.count_nonzero(mask))))


def _window(x: Value, starts: list[Any], sizes: list[int]) -> jax.Array:
    return lax.dynamic_slice(x, starts, sizes) if any(map(is_traced, starts)) else jnp.asarray(x)


def _indices(
    op: Op, trace: Trace, shape: Sequence[int], operands: Sequence[Any]
) -> tuple[tuple[Any, ...], list[Any], list[int]]:
    """Return the indices, and the starts and sizes of the window that they apply to.

    A slice with traced bounds becomes that window, so that moving it compiles nothing.
    """
    indices: list[Any] = []
    starts: list[Any] = [np.int64(0)] * len(shape)
    sizes = list(shape)
    for index in subtensor.indices_from_subtensor(operands, op.idx_list):
        axis = len(indices)
        if isinstance(index, slice):
            bounds = index.start, index.stop, index.step
            if index.step is None and any(map(is_traced, bounds)):
                starts[axis] = _clipped(index.start, 0, shape[axis])
                length = _clipped(index.stop, shape[axis], shape[axis]) - starts[axis]
                sizes[axis] = int(trace.known(jnp.maximum(length, 0)))
                indices.append(slice(None))
            else:
                indices.append(slice(*(n if n is None else int(trace.known(n)) for n in bounds)))
        elif index.dtype == bool:
            if index.shape != tuple(shape[axis : axis + index.ndim]):
                raise IndexError(f"A mask of shape {index.shape} does not fit the shape {shape}.")
            indices += _positions(trace, index)
        else:
            indices.append(_checked(trace, index.astype("int64"), axis, shape[axis]))
    return tuple(indices), starts, sizes


def _clipped(bound: Value | None, default: int, size: int) -> jax.Array:
    bound = jnp.asarray(default if bound is None else bound, "int64")
    return jnp.clip(jnp.where(bound < 0, bound + size, bound), 0, size)


def _checked(trace: Trace, index: Value, axis: int, size: int) -> Value | int:
    message = f"an index is out of bounds for axis {axis} with size {size}"
    if index.size and not size:
        raise IndexError(message)
    trace.check(((index < size) & (index >= -size)).all(), lambda: IndexError(message))
    return index if is_traced(index) or index.ndim else int(np.clip(index, -size, size - 1))

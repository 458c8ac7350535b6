"""The Numba forms of convolution and pooling. Importing this module registers them.

The loops see each image plane flat, through a table of where each window's entries lie. So they
are compiled once for each dtype, whatever the number of axes, the step and the padding.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from brickutils.engine.convolution import (
    EMPTY,
    WRONG_CHANNELS,
    WRONG_MAPS,
    Convolution,
    ConvolutionFilterGradient,
    ConvolutionInputGradient,
)
from brickutils.engine.pooling import WRONG_VALUES, Pool, Unpool
from brickutils.engine.windows import TOO_SMALL

# PyTensor keys its cache by an Op's settings, and would not notice that a kernel has changed.
_VERSION = zlib.crc32(Path(__file__).read_bytes())
# Images are unfolded a few at a time: enough columns for BLAS, and few enough for the CPU's cache.
_COLUMNS = 256
# In place of a padding, where that depends on the filters.
_HALF, _FULL = -1, -2


@numba_njit
def _vector(sizes: Any) -> Any:
    vector = np.empty(len(sizes), np.int64)
    for axis in range(len(sizes)):
        vector[axis] = sizes[axis]
    return vector


@numba_njit
def _product(sizes: Any) -> int:
    product = 1
    for size in sizes:
        product *= size
    return product


@numba_njit
def _layout(size: Any, window: Any, step: Any, padding: Any, whole: Any, flip: Any) -> Any:
    """Return the number of windows along each axis, and the table of their entries.

    ``table[k, p]`` is the flat position of entry ``k`` of window ``p``, or -1 outside the image.
    """
    counts = np.empty(len(size), np.int64)
    table = np.empty((1, 1), np.int64)
    table[0, 0] = 0
    for axis in range(len(size)):
        n, k, stride, pad = size[axis], window[axis], step[axis], padding[axis]
        if pad < 0:
            pad = k // 2 if pad == _HALF else k - 1
        if n < 1 or k < 1 or (whole and n + 2 * pad < k):
            raise ValueError(TOO_SMALL)
        reach = n + 2 * pad - k if whole else max(0, n - max(k, stride) + stride - 1)
        count = counts[axis] = reach // stride + 1
        grown = np.empty((table.shape[0] * k, table.shape[1] * count), np.int64)
        for row in range(len(grown)):
            offset = (k - 1 - row % k if flip else row % k) - pad
            for p in range(table.shape[1]):
                outer = table[row // k, p]
                for j in range(count):
                    inner = j * stride + offset
                    inside = outer >= 0 and 0 <= inner < n
                    grown[row, p * count + j] = outer * n + inner if inside else -1
        table = grown
    return counts, table


@numba_njit
def _convolution_layout(size: Any, window: Any, step: Any, padding: Any, flip: Any) -> Any:
    for axis in range(len(size)):
        if size[axis] < 1 or window[axis] < 1:
            raise ValueError(EMPTY)
    return _layout(size, window, step, padding, np.bool_(True), flip)


@numba_njit
def _unfold(images: Any, start: int, stop: int, table: Any) -> Any:
    """Return a row for each entry of a filter, and a column for each window of these images."""
    channels, (taps, windows) = images.shape[1], table.shape
    columns = np.empty((channels * taps, (stop - start) * windows), images.dtype)
    for n in range(stop - start):
        for c in range(channels):
            plane = images[start + n, c]
            for k in range(taps):
                row, positions = columns[c * taps + k, n * windows :], table[k]
                for p in range(windows):
                    # An unsigned index spares the check for counting from the end.
                    row[p] = plane[np.uint64(positions[p])] if positions[p] >= 0 else 0
    return columns


@numba_njit
def _side_by_side(maps: Any, start: int, stop: int) -> Any:
    """Return a row for each filter, and a column for each window of these feature maps."""
    _, filters, windows = maps.shape
    matrix = np.empty((filters, (stop - start) * windows), maps.dtype)
    for n in range(stop - start):
        for f in range(filters):
            row, source = matrix[f, n * windows :], maps[start + n, f]
            for p in range(windows):
                row[p] = source[p]
    return matrix


@numba_njit
def _convolve(images: Any, filters: Any, table: Any) -> Any:
    windows = table.shape[1]
    maps = np.empty((len(images), len(filters), windows), images.dtype)
    length = _COLUMNS // windows + 1
    for start in range(0, len(images), length):
        stop = min(start + length, len(images))
        product = np.dot(filters, _unfold(images, start, stop, table))
        for n in range(stop - start):
            for f in range(len(filters)):
                target, row = maps[start + n, f], product[f, n * windows :]
                for p in range(windows):
                    target[p] = row[p]
    return maps


@numba_njit
def _input_gradient(maps: Any, filters: Any, table: Any, pixels: int) -> Any:
    taps, windows = table.shape
    images = np.zeros((len(maps), filters.shape[1] // taps, pixels), maps.dtype)
    length = _COLUMNS // windows + 1
    for start in range(0, len(maps), length):
        stop = min(start + length, len(maps))
        columns = np.dot(filters.T, _side_by_side(maps, start, stop))
        for n in range(stop - start):
            for c in range(images.shape[1]):
                plane = images[start + n, c]
                for k in range(taps):
                    row, positions = columns[c * taps + k, n * windows :], table[k]
                    for p in range(windows):
                        if positions[p] >= 0:
                            plane[np.uint64(positions[p])] += row[p]
    return images


@numba_njit
def _filter_gradient(images: Any, maps: Any, table: Any) -> Any:
    filters = np.zeros((maps.shape[1], images.shape[1] * len(table)), maps.dtype)
    length = _COLUMNS // table.shape[1] + 1
    for start in range(0, len(maps), length):
        stop = min(start + length, len(maps))
        product = np.dot(_side_by_side(maps, start, stop), _unfold(images, start, stop, table).T)
        for f in range(len(filters)):
            for i in range(filters.shape[1]):
                filters[f, i] += product[f, i]
    return filters


@numba_njit
def _stacks(array: Any) -> Any:
    shape = array.shape
    return np.ascontiguousarray(array).reshape((shape[0], shape[1], _product(shape[2:])))


@numba_njit
def _rows(array: Any) -> Any:
    return np.ascontiguousarray(array).reshape((len(array), _product(array.shape[1:])))


def _settings(op: Any) -> tuple[Any, ...]:
    ndim, padding = len(op.step), op.border_mode
    if isinstance(padding, str):
        padding = (_HALF if padding == "half" else _FULL,) * ndim
    return ndim, np.array(op.step), np.array(padding), np.bool_(op.flip)


@register_funcify_default_op_cache_key(Convolution)
def _convolution(op: Convolution, **kwargs: Any) -> Any:
    ndim, step, padding, flip = _settings(op)

    @numba_njit
    def convolution(images: Any, filters: Any) -> Any:
        if images.shape[1] != filters.shape[1]:
            raise ValueError(WRONG_CHANNELS)
        size, window = _vector(images.shape[2:]), _vector(filters.shape[2:])
        counts, table = _convolution_layout(size, window, step, padding, flip)
        maps = _convolve(_stacks(images), _rows(filters), table)
        return maps.reshape(maps.shape[:2] + to_fixed_tuple(counts, ndim))

    return convolution, _VERSION


@register_funcify_default_op_cache_key(ConvolutionInputGradient)
def _convolution_input_gradient(op: ConvolutionInputGradient, **kwargs: Any) -> Any:
    ndim, step, padding, flip = _settings(op)

    @numba_njit
    def input_gradient(maps: Any, filters: Any, image_size: Any) -> Any:
        size, window = to_fixed_tuple(image_size, ndim), _vector(filters.shape[2:])
        counts, table = _convolution_layout(_vector(size), window, step, padding, flip)
        if maps.shape[1] != len(filters) or maps.shape[2:] != to_fixed_tuple(counts, ndim):
            raise ValueError(WRONG_MAPS)
        images = _input_gradient(_stacks(maps), _rows(filters), table, _product(size))
        return images.reshape(images.shape[:2] + size)

    return input_gradient, _VERSION


@register_funcify_default_op_cache_key(ConvolutionFilterGradient)
def _convolution_filter_gradient(op: ConvolutionFilterGradient, **kwargs: Any) -> Any:
    ndim, step, padding, flip = _settings(op)

    @numba_njit
    def filter_gradient(images: Any, maps: Any, filter_size: Any) -> Any:
        size, window = _vector(images.shape[2:]), to_fixed_tuple(filter_size, ndim)
        counts, table = _convolution_layout(size, _vector(window), step, padding, flip)
        if len(maps) != len(images) or maps.shape[2:] != to_fixed_tuple(counts, ndim):
            raise ValueError(WRONG_MAPS)
        filters = _filter_gradient(_stacks(images), _stacks(maps), table)
        return filters.reshape(maps.shape[1:2] + images.shape[1:2] + window)

    return filter_gradient, _VERSION


@numba_njit
def _winners(plane: Any, table: Any, winners: Any) -> None:
    """Note the position of each window's first maximum. A NaN beats any number."""
    for p in range(table.shape[1]):
        winner, best = -1, plane[0]
        for k in range(len(table)):
            position = table[k, p]
            if position >= 0:
                entry = plane[np.uint64(position)]
                # Without short cuts, since a branch on the data is mispredicted half of the time.
                wins = (winner < 0) | (entry > best) | ((entry != entry) & (best == best))
                winner, best = position if wins else winner, entry if wins else best
        winners[p] = winner


@numba_njit
def _pool_max(images: Any, values: Any, table: Any, divisor: int) -> Any:
    pooled = np.empty((len(images), table.shape[1]), values.dtype)
    winners = np.empty(table.shape[1], np.int64)
    for i in range(len(images)):
        _winners(images[i], table, winners)
        for p in range(len(winners)):
            pooled[i, p] = values[i, winners[p]]
    return pooled


@numba_njit
def _unpool_max(images: Any, values: Any, table: Any, divisor: int) -> Any:
    spread = np.zeros(images.shape, values.dtype)
    winners = np.empty(table.shape[1], np.int64)
    for i in range(len(images)):
        _winners(images[i], table, winners)
        for p in range(len(winners)):
            spread[i, winners[p]] += values[i, p]
    return spread


@numba_njit
def _pool_sum(images: Any, values: Any, table: Any, divisor: int) -> Any:
    """Divide each window's sum by ``divisor``, or by its number of pixels if that is 0."""
    pooled = np.empty((len(images), table.shape[1]), values.dtype)
    for i in range(len(images)):
        for p in range(table.shape[1]):
            total, pixels = 0.0, 0
            for k in range(len(table)):
                if table[k, p] >= 0:
                    total += values[i, table[k, p]]
                    pixels += 1
            pooled[i, p] = total / (divisor or pixels)
    return pooled


@numba_njit
def _unpool_sum(images: Any, values: Any, table: Any, divisor: int) -> Any:
    spread = np.zeros(images.shape, values.dtype)
    for p in range(table.shape[1]):
        pixels = 0
        for k in range(len(table)):
            pixels += table[k, p] >= 0
        for i in range(len(images)):
            share = values[i, p] / (divisor or pixels)
            for k in range(len(table)):
                if table[k, p] >= 0:
                    spread[i, table[k, p]] += share
    return spread


@register_funcify_default_op_cache_key(Pool)
@register_funcify_default_op_cache_key(Unpool)
def _pooling(op: Pool | Unpool, node: Any, **kwargs: Any) -> Any:
    ndim, forward, whole = len(op.window), isinstance(op, Pool), np.bool_(op.ignore_border)
    split = node.inputs[0].ndim - ndim
    window, step, padding = np.array(op.window), np.array(op.step), np.array(op.padding)
    divisor = op.divisor
    if op.mode == "max":
        kernel = _pool_max if forward else _unpool_max
    else:
        kernel = _pool_sum if forward else _unpool_sum

    @numba_njit
    def pooling(images: Any, values: Any) -> Any:
        size = images.shape[split:]
        counts, table = _layout(_vector(size), window, step, padding, whole, np.bool_(False))
        pooled = images.shape[:split] + to_fixed_tuple(counts, ndim)
        if values.shape != (images.shape if forward else pooled):
            raise ValueError(WRONG_VALUES)
        pixels = _product(size)
        planes = images.size // pixels
        result = kernel(
            np.ascontiguousarray(images).reshape((planes, pixels)),
            np.ascontiguousarray(values).reshape((planes, _product(values.shape[split:]))),
            table,
            divisor,
        )
        return result.reshape(pooled if forward else images.shape)

    # The kernel depends on the number of leading axes, which is not among the Op's settings.
    return pooling, _VERSION * 64 + split

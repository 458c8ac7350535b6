"""Convolution kernels: a few images at a time are unfolded into a matrix, for BLAS to multiply.

This serves any shape. Where `sliding` pays, that takes over.

The images of a block lie interleaved on a padded canvas, pixel by pixel. What a filter entry meets
along one line of windows is then a single long run to copy, however small the images are.
"""

import functools
import math
from typing import NamedTuple

import numba
import numpy as np

from brickutils._util.types import Shape
from brickutils.engine._backends.numba.kernels import sliding
from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.products import MULTIPLY_ADD
from brickutils.engine._backends.numba.kernels.threads import Work, in_parallel
from brickutils.engine._ops.windows import dilated
from brickutils.engine._types import Array
from brickutils.engine.convolution import ConvolutionOp

# The shortest run that is copied at full speed, and the fewest columns that BLAS needs for that.
_RUN, _COLUMNS = 64, 256
# The entries of a matrix that stays in the CPU's cache.
_CACHED = 2**16

_kernel = cached_kernel(error_model="numpy")
_part = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _Layout(NamedTuple):
    """Positions on a canvas, which is flat. A line runs along the last axis."""

    rows: np.ndarray  # Where each line of an image starts.
    lines: np.ndarray  # Where each line of windows starts.
    taps: np.ndarray  # Where each filter entry lies, from the start of its window.
    pixels: int
    windows: int  # In a line.
    step: int  # Along a line.
    images_at_once: int
    lines_at_once: int
    groups: int


@functools.lru_cache(maxsize=64)
def _layout(op: ConvolutionOp, size: tuple[int, ...], filters: tuple[int, ...]) -> _Layout:
    window, padding = filters[2:], op.padding(filters[2:])
    counts = op.checked((1, None, *size), filters)[2:]
    padded = [n + 2 * pad for n, pad in zip(size, padding, strict=True)]
    positions = functools.partial(sliding.positions_in, tuple(padded))
    images = max(_RUN // counts[-1] if op.step[-1] == 1 else 16, _COLUMNS // math.prod(counts), 1)
    columns = max(_COLUMNS, _CACHED // max(1, op.groups * math.prod(filters[1:])))
    return _Layout(
        rows=positions((*size[:-1], 1), start=padding),
        lines=positions((*counts[:-1], 1), op.step),
        taps=positions(window, op.dilation)[:: -1 if op.flip else 1].copy(),
        pixels=math.prod(padded),
        windows=counts[-1],
        step=op.step[-1],
        images_at_once=images,
        lines_at_once=max(1, columns // (images * counts[-1])),
        groups=op.groups,
    )


@_part
def _interleave(stacks: Array, start: int, length: int, matrix: Array, at: int) -> None:
    """Copy ``length`` entries of each plane of ``stacks`` into the row of its channel."""
    count = np.uintp(len(stacks))
    for c in range(stacks.shape[1]):
        for n in range(count):
            for i in range(np.uintp(length)):
                matrix[c, (np.uintp(at) + i) * count + n] = stacks[n, c, np.uintp(start) + i]


@_part
def _separate(stacks: Array, start: int, length: int, matrix: Array, at: int) -> None:
    """The inverse of `_interleave`."""
    count = np.uintp(len(stacks))
    for c in range(stacks.shape[1]):
        for n in range(count):
            for i in range(np.uintp(length)):
                stacks[n, c, np.uintp(start) + i] = matrix[c, (np.uintp(at) + i) * count + n]


@_part
def _canvas(images: Array, layout: _Layout) -> Array:
    canvas = np.zeros((images.shape[1], layout.pixels * len(images)), images.dtype)
    width = images.shape[2] // len(layout.rows)
    for row in range(len(layout.rows)):
        _interleave(images, row * width, width, canvas, layout.rows[row])
    return canvas


@_part
def _runs(layout: _Layout, count: int) -> tuple[int, int]:
    """Return how many runs a line of windows has, and the length of each."""
    return (1, layout.windows * count) if layout.step == 1 else (layout.windows, count)


@_part
def _unfold(canvas: Array, lines: Array, layout: _Layout) -> Array:
    """Return a row for each filter entry, and a column for each window on ``lines``."""
    count, taps = canvas.shape[1] // layout.pixels, layout.taps
    runs, length = _runs(layout, count)
    matrix = np.empty((len(canvas) * len(taps), len(lines) * runs * length), canvas.dtype)
    for c in range(len(canvas)):
        for k in range(len(taps)):
            for line in range(len(lines)):
                for run in range(runs):
                    source = np.uintp((lines[line] + taps[k] + run * layout.step) * count)
                    target = np.uintp((line * runs + run) * length)
                    for i in range(np.uintp(length)):
                        matrix[c * len(taps) + k, target + i] = canvas[c, source + i]
    return matrix


@_part
def _fold(matrix: Array, canvas: Array, lines: Array, layout: _Layout) -> None:
    """Add each entry of ``matrix`` to the pixel that `_unfold` would take it from."""
    count, taps = canvas.shape[1] // layout.pixels, layout.taps
    runs, length = _runs(layout, count)
    for c in range(len(canvas)):
        for k in range(len(taps)):
            for line in range(len(lines)):
                for run in range(runs):
                    target = np.uintp((lines[line] + taps[k] + run * layout.step) * count)
                    source = np.uintp((line * runs + run) * length)
                    for i in range(np.uintp(length)):
                        canvas[c, target + i] += matrix[c * len(taps) + k, source + i]


@_part
def _side_by_side(maps: Array, start: int, length: int) -> Array:
    matrix = np.empty((maps.shape[1], length * len(maps)), maps.dtype)
    _interleave(maps, start, length, matrix, np.intp(0))
    return matrix


@_part
def _group(matrix: Array, number: int, layout: _Layout) -> Array:
    """Return the rows, of channels or of filters, that belong to one group."""
    count = len(matrix) // layout.groups
    return matrix[number * count : (number + 1) * count]


@_kernel
def _convolve(images: Array, filters: Array, maps: Array, layout: _Layout) -> None:
    for n in range(0, len(images), layout.images_at_once):
        block = slice(n, n + layout.images_at_once)
        canvas = _canvas(images[block], layout)
        for first in range(0, len(layout.lines), layout.lines_at_once):
            lines = layout.lines[first : first + layout.lines_at_once]
            length = len(lines) * layout.windows
            product = np.empty((len(filters), length * len(images[block])), images.dtype)
            for g in range(layout.groups):
                matrix = _unfold(_group(canvas, g, layout), lines, layout)
                np.dot(_group(filters, g, layout), matrix, _group(product, g, layout))
            _separate(maps[block], first * layout.windows, length, product, np.intp(0))


@_kernel
def _input_gradient(images: Array, filters: Array, maps: Array, layout: _Layout) -> None:
    width = images.shape[2] // len(layout.rows)
    for n in range(0, len(images), layout.images_at_once):
        block = slice(n, n + layout.images_at_once)
        canvas = np.zeros((images.shape[1], layout.pixels * len(images[block])), images.dtype)
        for first in range(0, len(layout.lines), layout.lines_at_once):
            lines = layout.lines[first : first + layout.lines_at_once]
            part = _side_by_side(maps[block], first * layout.windows, len(lines) * layout.windows)
            for g in range(layout.groups):
                matrix = np.dot(_group(filters, g, layout).T, _group(part, g, layout))
                _fold(matrix, _group(canvas, g, layout), lines, layout)
        for row in range(len(layout.rows)):
            _separate(images[block], row * width, width, canvas, layout.rows[row])


@_kernel
def _filter_gradient(images: Array, filters: Array, maps: Array, layout: _Layout) -> None:
    for n in range(0, len(images), layout.images_at_once):
        block = slice(n, n + layout.images_at_once)
        canvas = _canvas(images[block], layout)
        for first in range(0, len(layout.lines), layout.lines_at_once):
            lines = layout.lines[first : first + layout.lines_at_once]
            part = _side_by_side(maps[block], first * layout.windows, len(lines) * layout.windows)
            for g in range(layout.groups):
                matrix = _unfold(_group(canvas, g, layout), lines, layout)
                product, own = np.dot(_group(part, g, layout), matrix.T), _group(filters, g, layout)
                for f in range(len(own)):
                    for i in range(own.shape[1]):
                        own[f, i] += product[f, i]


def _flat(array: Array, kept: int) -> Array:
    array = np.require(array, requirements=["C", "W"])
    return array.reshape(*array.shape[:kept], math.prod(array.shape[kept:]))


def _over_images(work: Work, op: ConvolutionOp, images: Array, filters: Array, maps: Array) -> None:
    layout = _layout(op, images.shape[2:], filters.shape)
    stacks, rows, features = _flat(images, 2), _flat(filters, 1), _flat(maps, 2)
    in_parallel(
        lambda start, stop: work(stacks[start:stop], rows, features[start:stop], layout, start),
        len(images),
        maps.size * rows.shape[1] * MULTIPLY_ADD + maps.size,
        blas=True,
    )


def _sliding_canvas(op: ConvolutionOp, images: Array, window: Shape) -> sliding.Canvas:
    padding = op.padding(window)
    return sliding.canvas_for(images.shape[1:], window, padding, op.step, op.dilation, op.flip)


def convolve(op: ConvolutionOp, images: Array, filters: Array) -> Array:
    maps = np.empty(op.checked(images.shape, filters.shape), images.dtype)
    if images.size and op.groups == 1 and sliding.pays(len(filters), maps.itemsize):
        canvas = _sliding_canvas(op, images, filters.shape[2:])
        sliding.convolve(canvas, _flat(images, 1), _flat(filters, 1), _flat(maps, 2))
    else:
        _over_images(lambda *part: _convolve(*part[:-1]), op, images, filters, maps)
    return maps


def input_gradient(op: ConvolutionOp, maps: Array, filters: Array, size: Array) -> Array:
    shape = op.images_shape(maps.shape, filters.shape, size.tolist())
    op.checked(shape, filters.shape, maps.shape)
    images = np.empty(shape, maps.dtype)
    window = filters.shape[2:]
    reach = dilated(window, op.dilation)
    rest = tuple(k - 1 - pad for k, pad in zip(reach, op.padding(window), strict=True))
    # Without strides, this is a convolution of the maps, with the rest of a full padding.
    if (
        images.size
        and maps.size
        and max(op.step) == op.groups == 1
        and min(rest) >= 0
        and sliding.pays(shape[1], images.itemsize, min(1, maps[0, 0].size / images[0, 0].size))
    ):
        canvas = sliding.canvas_for(maps.shape[1:], window, rest, op.step, op.dilation, not op.flip)
        sliding.convolve(canvas, _flat(maps, 1), _flat(filters.swapaxes(0, 1), 1), _flat(images, 2))
    else:
        _over_images(lambda *part: _input_gradient(*part[:-1]), op, images, filters, maps)
    return images


def filter_gradient(op: ConvolutionOp, images: Array, maps: Array, window: Array) -> Array:
    shape = op.filters_shape(images.shape, maps.shape, window.tolist())
    op.checked(images.shape, shape, maps.shape)
    if images.size and op.groups == 1 and sliding.pays(shape[0], maps.itemsize):
        canvas = _sliding_canvas(op, images, shape[2:])
        return sliding.filter_gradient(canvas, _flat(images, 1), _flat(maps, 2)).reshape(shape)
    filters, shares = np.zeros(shape, maps.dtype), {}

    def work(stacks: Array, rows: Array, features: Array, layout: _Layout, start: int) -> None:
        shares[start] = np.zeros_like(rows)
        _filter_gradient(stacks, shares[start], features, layout)

    _over_images(work, op, images, filters, maps)
    # In the order of the images, so that the rounding is the same in each run.
    for start in sorted(shares):
        filters += shares[start].reshape(shape)
    return filters

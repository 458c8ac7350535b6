"""Convolution without unfolding: tiles read each window where it lies on the padded images.

A tile's columns are filters, so this pays where those fill whole lines of the cache, or nearly.
"""

import functools
import math
from typing import NamedTuple

import numba
import numpy as np

from brickutils._util.types import Shape
from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.products import MULTIPLY_ADD
from brickutils.engine._backends.numba.kernels.threads import in_parallel
from brickutils.engine._backends.numba.kernels.tiles import multiply_gathered, whole_panels
from brickutils.engine._ops.windows import dilated, window_counts
from brickutils.engine._types import Array

# The windows in one product, whose result then stays in the CPU's first cache.
_WINDOWS = 192
# The share of the multiplications that must be of use, for this to be quicker than unfolding.
_USEFUL = 0.6

_kernel = cached_kernel(error_model="numpy")
_part = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Canvas(NamedTuple):
    """Positions among a few padded images, which lie one after the other in a flat array."""

    rows: np.ndarray  # Where each line of an image starts, channel by channel.
    windows: np.ndarray  # Where each window starts, image by image.
    taps: np.ndarray  # Where each entry of a filter lies, from the start of its window.
    pixels: int  # Of one padded image, with all of its channels.
    images: int


def pays(filters: int, itemsize: int, useful: float = 1) -> bool:
    """Whether tiles suit so many filters, if that share of the windows is ``useful``."""
    return filters > 0 and filters * useful >= _USEFUL * math.prod(whole_panels(filters, itemsize))


def positions_in(plane: Shape, grid: Shape, step: int | Shape = 1, start: int | Shape = 0) -> Array:
    """Return where each point of a ``grid`` lies in a flat array of the shape ``plane``."""
    places = np.indices(grid).reshape(len(grid), -1).T * step + start
    return np.ravel_multi_index(tuple(places.T), plane)


@functools.lru_cache(maxsize=128)
def canvas_for(
    image: Shape, window: Shape, padding: Shape, step: Shape, dilation: Shape, flip: bool
) -> Canvas:
    """Lay out images of the shape ``image``, which starts with the channels."""
    channels, *size = image
    padded = [n + 2 * pad for n, pad in zip(size, padding, strict=True)]
    counts = window_counts(size, dilated(window, dilation), step, padding)
    plane, images = math.prod(padded), max(1, _WINDOWS // math.prod(counts))
    positions = functools.partial(positions_in, tuple(padded))

    def repeated(places: Array, count: int, distance: int) -> Array:
        return np.add.outer(np.arange(count) * distance, places).ravel()

    return Canvas(
        rows=repeated(positions((*size[:-1], 1), start=padding), channels, plane),
        windows=repeated(positions(counts, step), images, channels * plane),
        taps=repeated(positions(window, dilation)[:: -1 if flip else 1], channels, plane),
        pixels=channels * plane,
        images=images,
    )


@_part
def _paint(images: Array, canvas: Canvas, pixels: Array) -> None:
    width = images.shape[1] // len(canvas.rows)
    for n in range(len(images)):
        for row in range(len(canvas.rows)):
            source, target = np.uintp(row * width), np.uintp(n * canvas.pixels + canvas.rows[row])
            for i in range(np.uintp(width)):
                pixels[target + i] = images[n, source + i]


@_part
def _spans(first: int, count: int, area: int) -> list[tuple[int, int, int, int]]:
    """Divide some windows by image: its number, and the start there, the start here, the length."""
    spans, done = [], 0
    while done < count:
        n, start = divmod(first + done, area)
        spans.append((n, start, done, min(area - start, count - done)))
        done += spans[-1][3]
    return spans


@_kernel
def _convolve(
    images: Array, panels: Array, maps: Array, canvas: Canvas, start: int, stop: int
) -> None:
    pixels = np.zeros(canvas.images * canvas.pixels, images.dtype)
    product = np.empty((_WINDOWS, len(panels) * panels.shape[2]), images.dtype)
    for block in range(start, stop, canvas.images):
        count = min(canvas.images, stop - block)
        _paint(images[block : block + count], canvas, pixels)
        for first in range(0, count * maps.shape[2], _WINDOWS):
            windows = canvas.windows[first : min(first + _WINDOWS, count * maps.shape[2])]
            multiply_gathered((pixels, windows, canvas.taps), panels, product)
            for n, there, here, length in _spans(first, len(windows), maps.shape[2]):
                for f in range(np.uintp(maps.shape[1])):
                    for i in range(np.uintp(length)):
                        maps[block + n, f, np.uintp(there) + i] = product[np.uintp(here) + i, f]


@_kernel
def _filter_gradient(
    images: Array, maps: Array, canvas: Canvas, width: int, total: Array, start: int, stop: int
) -> None:
    pixels, product = np.zeros(canvas.images * canvas.pixels, images.dtype), np.empty_like(total)
    for block in range(start, stop, canvas.images):
        count = min(canvas.images, stop - block)
        _paint(images[block : block + count], canvas, pixels)
        for first in range(0, count * maps.shape[2], _WINDOWS):
            windows = canvas.windows[first : min(first + _WINDOWS, count * maps.shape[2])]
            panels = np.zeros((total.shape[1] // width, len(windows), width), images.dtype)
            for n, there, here, length in _spans(first, len(windows), maps.shape[2]):
                for f in range(maps.shape[1]):
                    panel, column = np.uintp(f // width), np.uintp(f % width)
                    for i in range(np.uintp(length)):
                        entry = maps[block + n, f, np.uintp(there) + i]
                        panels[panel, np.uintp(here) + i, column] = entry
            multiply_gathered((pixels, canvas.taps, windows), panels, product)
            for k in range(np.uintp(len(total))):
                for f in range(np.uintp(total.shape[1])):
                    total[k, f] += product[k, f]


def convolve(canvas: Canvas, images: Array, filters: Array, maps: Array) -> None:
    """Fill ``maps``, of (image, filter, window). The others have a row for an image or a filter."""
    count, width = whole_panels(len(filters), filters.itemsize)
    padded = np.zeros((count * width, filters.shape[1]), filters.dtype)
    padded[: len(filters)] = filters
    panels = np.ascontiguousarray(padded.reshape(count, width, -1).swapaxes(1, 2))
    cost = maps.size * (filters.shape[1] * MULTIPLY_ADD + 1)
    in_parallel(_convolve, len(images), cost, (images, panels, maps, canvas))


def filter_gradient(canvas: Canvas, images: Array, maps: Array) -> Array:
    """Return a row for each filter, from arrays as `convolve` takes them."""
    (count, width), shares = whole_panels(maps.shape[1], maps.itemsize), {}

    def work(start: int, stop: int) -> None:
        shares[start] = np.zeros((len(canvas.taps), count * width), maps.dtype)
        _filter_gradient(images, maps, canvas, width, shares[start], start, stop)

    in_parallel(work, len(images), maps.size * (len(canvas.taps) * MULTIPLY_ADD + 1))
    # In the order of the images, so that the rounding is the same in each run.
    total = functools.reduce(np.add, (shares[x] for x in sorted(shares)))
    return np.ascontiguousarray(total.T[: maps.shape[1]])

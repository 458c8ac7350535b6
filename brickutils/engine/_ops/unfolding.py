"""Images as matrices, so that NumPy can convolve by multiplying."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from brickutils._util.types import Shape
from brickutils.engine._types import Sizes

# The most entries of unfolded images to hold at once.
_MAX_UNFOLDED = 2**21


class Geometry(Protocol):
    """How a convolution lays its windows over the images."""

    step: Shape
    dilation: Shape
    flip: bool

    def padding(self, window: Sizes) -> Shape: ...


class Unfolding:
    """Lays images out as a matrix with a row for each entry of a filter, and back.

    The batch axis goes last, which gives NumPy long runs to copy however small the images are.
    """

    def __init__(self, op: Geometry, images: Shape, filters: Shape, maps: Shape) -> None:
        window, self.counts = filters[2:], maps[2:]
        self.batch_size, self.channels = images[:2]
        edges = list(zip(images[2:], op.padding(window), strict=True))
        self.padded_size = [n + 2 * pad for n, pad in edges]
        self.interior = (slice(None), *(slice(pad, pad + n) for n, pad in edges))
        # For each entry of a filter, the pixels that it meets.
        reaches = [
            [slice(at, at + (count - 1) * stride + 1, stride) for at in range(0, k * gap, gap)]
            for k, gap, count, stride in zip(window, op.dilation, self.counts, op.step, strict=True)
        ]
        self.taps = [
            (slice(None), *(reach[i] for reach, i in zip(reaches, offset, strict=True)))
            for offset in np.ndindex(window)
        ][:: -1 if op.flip else 1]

    def parts(self) -> Iterator[slice]:
        per_image = self.channels * len(self.taps) * math.prod(self.counts)
        length = max(1, _MAX_UNFOLDED // max(1, per_image))
        return (slice(start, start + length) for start in range(0, self.batch_size, length))

    def unfold(self, images: np.ndarray) -> np.ndarray:
        padded = self._canvas(images)
        padded[self.interior] = batch_last(images)
        columns = np.stack([padded[tap] for tap in self.taps], axis=1)
        return columns.reshape(self.channels * len(self.taps), math.prod(columns.shape[2:]))

    def fold(self, matrix: np.ndarray, images: np.ndarray) -> None:
        padded = self._canvas(images)
        columns = matrix.reshape(self.channels, len(self.taps), *self.counts, len(images))
        for i, tap in enumerate(self.taps):
            padded[tap] += columns[:, i]
        batch_last(images)[...] = padded[self.interior]

    def _canvas(self, images: np.ndarray) -> np.ndarray:
        return np.zeros((self.channels, *self.padded_size, len(images)), images.dtype)


def batch_last(array: np.ndarray) -> np.ndarray:
    return np.moveaxis(array, 0, -1)


def as_rows(array: np.ndarray, groups: int) -> np.ndarray:
    """Return a matrix for each group, with its share of the first axis as the rows."""
    return array.reshape(groups, len(array) // groups, math.prod(array.shape[1:]))

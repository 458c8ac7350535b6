"""Pooling over the last axes of a tensor, however many.

Once the images have chosen each window's winner, pooling is linear. So both Ops take the images
that choose apart from the values that they map, and each is the other's gradient.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from brickutils.engine._ops import windows
from brickutils.engine._ops.windows import TOO_SMALL, PerAxis
from brickutils.engine._types import Array, Size, Sizes, Storage, TensorLike, Variables
from brickutils.engine._versions import without_graph

__all__ = ["pool"]

MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")
WRONG_VALUES = "The values to pool or to spread do not have the shape that the images call for"


class PoolingOp(Op):
    """What both Ops share: their settings, their checks, and where the windows lie."""

    __props__ = ("mode", "window", "step", "padding", "ignore_border")

    def __init__(
        self,
        mode: str,
        window: Sequence[int],
        step: PerAxis | None = None,
        padding: PerAxis = 0,
        ignore_border: bool = True,
    ) -> None:
        if mode not in MODES:
            raise ValueError(f"There is no pooling mode {mode!r}. Choose from {', '.join(MODES)}.")
        if not isinstance(window, Sequence | np.ndarray) or not len(window):
            raise ValueError(f"The window is {window!r}. Give a size for each axis, as in (2, 2).")
        self.mode, self.ignore_border = mode, bool(ignore_border)
        self.window = windows.per_axis("The window", window, len(window))
        self.step = self.window if step is None else windows.per_axis("step", step, len(window))
        self.padding = windows.per_axis("padding", padding, len(window), least=0)
        if any(self.padding) and not ignore_border:
            raise ValueError("Padding needs ignore_border=True. Pass that, or leave padding out.")
        if any(pad >= k for pad, k in zip(self.padding, self.window, strict=True)):
            raise ValueError(
                f"The padding {self.padding} would fill a whole window of {self.window}. "
                "Make it smaller than the window along each axis."
            )

    @property
    def divisor(self) -> int:
        """What a window's sum is divided by, or 0 for the number of pixels that it holds."""
        if self.mode == "sum":
            return 1
        # What a partial window lacks is not padding, and never counts.
        counts_padding = self.mode == "average_inc_pad" and self.ignore_border
        return math.prod(self.window) if counts_padding else 0

    def pooled_shape(self, shape: Sizes) -> tuple[Any, ...]:
        """Return the shape after pooling. Sizes may be symbolic, or ``None`` if unknown."""
        leading, size = shape[: -len(self.window)], shape[-len(self.window) :]
        if any(isinstance(n, int) and n < 1 for n in size):
            raise ValueError(f"{TOO_SMALL}: the images are {tuple(size)}.")
        if self.ignore_border:
            return (*leading, *windows.window_counts(size, self.window, self.step, self.padding))
        return (*leading, *map(_covering_count, size, self.window, self.step))

    def make_node(self, images: TensorLike, values: TensorLike) -> Apply:
        images, values = windows.as_floats(images, values)
        if images.ndim < len(self.window) or values.ndim != images.ndim:
            raise ValueError(
                f"A window of {self.window} needs images of at least {len(self.window)} axes; "
                f"these have {images.ndim}."
            )
        shape = self.checked(images.type.shape, values.type.shape)
        return Apply(self, [images, values], [pt.tensor(dtype=images.dtype, shape=shape)])

    def _shapes(self, images: Sizes) -> tuple[Any, Any]:
        """Return the shapes of the values and of the output, for images of this shape."""
        raise NotImplementedError

    def checked(self, images: Sizes, values: Sizes) -> tuple[Any, ...]:
        expected, output = self._shapes(images)
        if windows.differ(values, expected):
            raise ValueError(f"{WRONG_VALUES}: they are {values}, not {expected}.")
        return output

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return [tuple(self._shapes(shapes[0])[1])]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        kind = Unpool if isinstance(self, Pool) else Pool
        adjoint = kind(self.mode, self.window, self.step, self.padding, self.ignore_border)
        return [pt.zeros_like(inputs[0]), adjoint(inputs[0], cotangents[0])]

    def planes(self, array: Array) -> Array:
        split = -len(self.window)
        return array.reshape(math.prod(array.shape[:split]), math.prod(array.shape[split:]))

    def members(self, shape: Sequence[int]) -> tuple[Any, Any]:
        """Return the flat positions of each window's entries, and which of those are inside.

        An entry outside takes the position of the nearest pixel, which is in the same window.
        """
        ndim = len(self.window)
        size, counts = shape[-ndim:], self.pooled_shape(shape)[-ndim:]
        starts = np.indices(counts).reshape(ndim, -1).T * self.step - self.padding
        places = starts[:, None] + np.indices(self.window).reshape(ndim, -1).T
        inside = ((places >= 0) & (places < size)).all(axis=-1)
        return np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), size, "clip"), inside

    def _winners(self, images: Array) -> Array:
        """Return the position of each window's first maximum, counted through all planes."""
        members, _ = self.members(images.shape)
        planes = self.planes(images)
        best = planes.take(members, axis=1).argmax(axis=-1)
        within = members.take(best + np.arange(len(members)) * members.shape[1])
        return within + np.arange(len(planes))[:, None] * planes.shape[1]


class Pool(PoolingOp):
    """Reduces each window of the values. For a maximum, the images say which entry to take."""

    def _shapes(self, images: Sizes) -> tuple[Any, Any]:
        return images, self.pooled_shape(images)

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        images, values = inputs
        shape = self.checked(images.shape, values.shape)
        if self.mode == "max":
            pooled = values.take(self._winners(images))
        else:
            members, inside = self.members(images.shape)
            entries = np.where(inside.T, self.planes(values).take(members.T, axis=1), 0)
            pooled = entries.sum(axis=1) / (self.divisor or inside.sum(axis=1, dtype=values.dtype))
        outputs[0][0] = pooled.reshape(shape)


class Unpool(PoolingOp):
    """Spreads one value for each window back over the images: the gradient of `Pool`."""

    def _shapes(self, images: Sizes) -> tuple[Any, Any]:
        return self.pooled_shape(images), images

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        images, values = inputs
        spread = np.zeros(self.checked(images.shape, values.shape), values.dtype)
        if self.mode == "max":
            np.add.at(spread.reshape(-1), self._winners(images).ravel(), values.ravel())
        else:
            members, inside = self.members(images.shape)
            planes = self.planes(spread)
            shares = self.planes(values) / (self.divisor or inside.sum(axis=1, dtype=values.dtype))
            # The same entry of different windows is never the same pixel.
            for positions, real in zip(members.T, inside.T, strict=True):
                planes[:, positions[real]] += shares[:, real]
        outputs[0][0] = spread


def _covering_count(size: Size | None, window: int, step: int) -> Size | None:
    """Count windows, partial ones too, until they cover the axis or would start beyond it."""
    if size is None:
        return None
    maximum = pt.maximum if isinstance(size, Variable) else max
    return maximum(0, size - max(window, step) + step - 1) // step + 1


def pool(
    images: TensorLike,
    window: Sequence[int],
    step: PerAxis | None = None,
    padding: PerAxis = 0,
    mode: str = "max",
    ignore_border: bool = True,
) -> Variable:
    """Reduce each window over the last axes to one number.

    Args:
        images: The input. Axes in front of the pooled ones, such as batch and channels, stay as
            they are.
        window: The window's size along each of the last axes, such as ``(2, 2)``.
        step: The distance between windows; by default their size.
        padding: How far windows reach beyond both ends of each axis. It never wins a maximum.
        mode: ``"max"``, ``"sum"``, or an average that counts the padding as zeros,
            ``"average_inc_pad"``, or does not, ``"average_exc_pad"``.
        ignore_border: Whether to drop the partial windows at the far ends.

    Where entries tie for a maximum, the first one gets the gradient.

    >>> from brickutils import function
    >>> function([], pool([1.0, 3.0, 2.0, 0.0, 5.0], [2], ignore_border=False))().tolist()
    [3.0, 2.0, 5.0]
    """
    (images,) = windows.as_floats(images)
    return Pool(mode, window, step, padding, ignore_border)(images, images)

"""Convolution over any number of spatial axes, as matrix products.

Images are (batch, channels, *size), and filters are (filters, channels / groups, *window). The
convolution and its two gradients are each linear in two operands, and are each other's gradients.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.tensor.basic import MakeVector

from brickutils._util.types import Shape
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops import windows
from brickutils.engine._ops.unfolding import Unfolding, as_rows, batch_last
from brickutils.engine._ops.windows import BorderMode, PerAxis
from brickutils.engine._types import Array, Sizes, Storage, TensorLike, Variables
from brickutils.engine._versions import without_graph

__all__ = ["convolve", "convolve_transposed"]

WRONG_CHANNELS = (
    "The images and the filters differ in their number of channels, which is axis 1 of both. "
    "Put the channels before the spatial axes, and set num_channels to their number"
)
WRONG_MAPS = (
    "The feature maps do not have the shape that convolving such images with such filters gives. "
    "In a transposed convolution, make the channels and the sizes agree with its input"
)
EMPTY = "A convolution needs images and filters of at least one entry along each spatial axis"


class ConvolutionOp(Op):
    """What the three Ops share: their settings, their checks, and unfolding in NumPy."""

    __props__ = ("step", "border_mode", "flip", "dilation", "groups")
    groups = 1

    def __init__(
        self,
        step: Shape,
        border_mode: BorderMode,
        flip: bool,
        dilation: Shape | None = None,
        groups: int = 1,
    ) -> None:
        self.step, self.border_mode, self.flip, self.groups = step, border_mode, flip, groups
        if dilation is not None:
            self.dilation = dilation

    @cached_property
    def dilation(self) -> Shape:
        """The distance between the pixels that neighbouring entries of a filter meet."""
        return (1,) * len(self.step)

    def padding(self, window: Sizes) -> tuple[Any, ...]:
        """Return how many zeros go on both ends of each axis, for filters of that size."""
        return windows.padding_of(self.border_mode, windows.dilated(window, self.dilation))

    def images_shape(self, maps: Sizes, filters: Sizes, size: Sizes) -> tuple[Any, ...]:
        """Return the shape of the images of ``size`` that go with the other two."""
        return (maps[0], self._in_all_groups(filters[1]), *size)

    def filters_shape(self, images: Sizes, maps: Sizes, window: Sizes) -> tuple[Any, ...]:
        """Return the shape of the filters of the size ``window`` that go with the other two."""
        channels = images[1] if images[1] is None or self.groups == 1 else images[1] // self.groups
        return (maps[1], channels, *window)

    def _in_all_groups(self, channels: Any) -> Any:
        return channels if channels is None or self.groups == 1 else channels * self.groups

    def _sibling(self, kind: type["ConvolutionOp"]) -> Op:
        return kind(self.step, self.border_mode, self.flip, self.dilation, self.groups)

    def _operands(self, first: TensorLike, second: TensorLike) -> Variables:
        operands = windows.as_floats(first, second)
        if any(x.ndim != len(self.step) + 2 for x in operands):
            raise ValueError(
                f"A convolution over {len(self.step)} axes takes operands of {len(self.step) + 2} "
                f"axes, such as (batch, channels, ...). Got {[x.ndim for x in operands]} axes."
            )
        return operands

    def _maps_shape(self, images: Sizes, filters: Sizes) -> tuple[Any, ...]:
        reach, padding = windows.dilated(filters[2:], self.dilation), self.padding(filters[2:])
        counts = windows.window_counts(images[2:], reach, self.step, padding)
        return (images[0], filters[0], *counts)

    def checked(self, images: Sizes, filters: Sizes, maps: Sizes | None = None) -> tuple[Any, ...]:
        """Return the shape of the feature maps, if all three shapes agree."""
        shapes = f"the images are {images} and the filters are {filters}"
        if any(n is not None and n < 1 for n in (*images[2:], *filters[2:])):
            raise ValueError(f"{EMPTY}: {shapes}.")
        if self.groups > 1:
            shapes += f", in {self.groups} groups that each have their own channels"
        if filters[0] is not None and filters[0] % self.groups:
            raise ValueError(f"The groups must divide the number of filters: {shapes}.")
        if windows.differ(images[1:2], [self._in_all_groups(filters[1])]):
            raise ValueError(f"{WRONG_CHANNELS}: {shapes}.")
        expected = self._maps_shape(images, filters)
        if maps is not None and windows.differ(maps, expected):
            raise ValueError(f"{WRONG_MAPS}: {shapes}, which gives {expected}, not {maps}.")
        return expected


class Convolution(ConvolutionOp):
    """Feature maps from images and filters."""

    def make_node(self, images: TensorLike, filters: TensorLike) -> Apply:
        images, filters = self._operands(images, filters)
        shape = self.checked(images.type.shape, filters.type.shape)
        return Apply(self, [images, filters], [pt.tensor(dtype=images.dtype, shape=shape)])

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return [self._maps_shape(*shapes)]

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        images, filters = inputs
        maps = np.empty(self.checked(images.shape, filters.shape), images.dtype)
        unfolding = Unfolding(self, images.shape, filters.shape, maps.shape)
        for part in unfolding.parts():
            target = batch_last(maps[part])
            columns = as_rows(unfolding.unfold(images[part]), self.groups)
            target[...] = (as_rows(filters, self.groups) @ columns).reshape(target.shape)
        outputs[0][0] = maps

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (images, filters), (maps,) = inputs, cotangents
        return [
            self._sibling(ConvolutionInputGradient)(maps, filters, windows.shape_of(images)[2:]),
            self._sibling(ConvolutionFilterGradient)(images, maps, windows.shape_of(filters)[2:]),
        ]


class _GradientOp(ConvolutionOp):
    """A gradient. Its third input is its own spatial size, which a step leaves ambiguous."""

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [False]]

    def _size(self, size: Variable | Sizes) -> tuple[Variable, tuple[Any, ...]]:
        """Return ``size`` as a vector, and those of its entries that are known already."""
        if not isinstance(size, Variable):
            if len(size) != len(self.step):
                raise ValueError(f"Give a size for each of {len(self.step)} axes; got {size}.")
            size = MakeVector("int64")(*(as_dtype(n, "int64") for n in size))
        if isinstance(size, Constant):
            return size, tuple(size.data.tolist())
        if size.owner and isinstance(size.owner.op, MakeVector):
            entries = size.owner.inputs
            return size, tuple(int(n.data) if isinstance(n, Constant) else None for n in entries)
        return size, (None,) * len(self.step)

    def _entries(self, node: Apply) -> Variables:
        return [node.inputs[2][axis] for axis in range(len(self.step))]


class ConvolutionInputGradient(_GradientOp):
    """Images from feature maps and filters: the transposed convolution."""

    def make_node(self, maps: TensorLike, filters: TensorLike, size: Variable | Sizes) -> Apply:
        maps, filters = self._operands(maps, filters)
        size, known = self._size(size)
        shape = self.images_shape(maps.type.shape, filters.type.shape, known)
        self.checked(shape, filters.type.shape, maps.type.shape)
        return Apply(self, [maps, filters, size], [pt.tensor(dtype=maps.dtype, shape=shape)])

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return [self.images_shape(shapes[0], shapes[1], self._entries(node))]

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        maps, filters, image_size = inputs
        shape = self.images_shape(maps.shape, filters.shape, image_size.tolist())
        self.checked(shape, filters.shape, maps.shape)
        images = np.empty(shape, maps.dtype)
        unfolding = Unfolding(self, shape, filters.shape, maps.shape)
        for part in unfolding.parts():
            rows = as_rows(batch_last(maps[part]), self.groups)
            unfolding.fold(as_rows(filters, self.groups).mT @ rows, images[part])
        outputs[0][0] = images

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (maps, filters, _), (images,) = inputs, cotangents
        return [
            self._sibling(Convolution)(images, filters),
            self._sibling(ConvolutionFilterGradient)(images, maps, windows.shape_of(filters)[2:]),
            DisconnectedType()(),
        ]


class ConvolutionFilterGradient(_GradientOp):
    """Filters from images and feature maps."""

    def make_node(self, images: TensorLike, maps: TensorLike, size: Variable | Sizes) -> Apply:
        images, maps = self._operands(images, maps)
        size, known = self._size(size)
        shape = self.filters_shape(images.type.shape, maps.type.shape, known)
        self.checked(images.type.shape, shape, maps.type.shape)
        return Apply(self, [images, maps, size], [pt.tensor(dtype=maps.dtype, shape=shape)])

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return [self.filters_shape(shapes[0], shapes[1], self._entries(node))]

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        images, maps, filter_size = inputs
        shape = self.filters_shape(images.shape, maps.shape, filter_size.tolist())
        self.checked(images.shape, shape, maps.shape)
        filters = np.zeros(shape, maps.dtype)
        unfolding = Unfolding(self, images.shape, shape, maps.shape)
        for part in unfolding.parts():
            columns = as_rows(unfolding.unfold(images[part]), self.groups)
            filters += (as_rows(batch_last(maps[part]), self.groups) @ columns.mT).reshape(shape)
        outputs[0][0] = filters

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (images, maps, _), (filters,) = inputs, cotangents
        return [
            self._sibling(ConvolutionInputGradient)(maps, filters, windows.shape_of(images)[2:]),
            self._sibling(Convolution)(images, filters),
            DisconnectedType()(),
        ]


def _settings(
    images: Variable,
    border_mode: str | PerAxis,
    subsample: PerAxis,
    flip: bool,
    dilation: PerAxis,
    groups: int,
) -> tuple[Any, ...]:
    ndim = images.ndim - 2
    if ndim < 1:
        raise ValueError(
            f"Images are (batch, channels, ...), with at least 3 axes; these have {images.ndim}."
        )
    step = windows.per_axis("subsample", subsample, ndim)
    mode = windows.checked_border_mode(border_mode, ndim)
    gaps = windows.per_axis("dilation", dilation, ndim)
    return step, mode, bool(flip), gaps, windows.checked_groups(groups)


def convolve(
    images: TensorLike,
    filters: TensorLike,
    border_mode: str | PerAxis = "valid",
    subsample: PerAxis = 1,
    filter_flip: bool = True,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """Convolve over any number of spatial axes, and return (batch, filters, ...).

    Args:
        images: The input, (batch, channels, ...).
        filters: The weights, (filters, channels, ...), with as many spatial axes.
        border_mode: The zeros on both ends of each axis: none for ``"valid"``, ``k // 2`` for
            ``"half"``, ``k - 1`` for ``"full"``, or else their number.
        subsample: The step between windows, for all axes or for each.
        filter_flip: Whether filters are reversed along each axis. If not, this is a correlation.
        dilation: The distance between the pixels that neighbouring entries of a filter meet.
        groups: Into how many parts the channels and the filters are cut. A filter sees its own part
            alone, so axis 1 of ``filters`` is ``channels / groups``.

    >>> from brickutils import function
    >>> function([], convolve([[[1.0, 2.0, 4.0]]], [[[1.0, -1.0]]]))().tolist()
    [[[1.0, 2.0]]]
    """
    images = pt.as_tensor_variable(images)
    settings = _settings(images, border_mode, subsample, filter_flip, dilation, groups)
    return Convolution(*settings)(images, filters)


def convolve_transposed(
    maps: TensorLike,
    filters: TensorLike,
    image_size: Sizes,
    border_mode: str | PerAxis = "valid",
    subsample: PerAxis = 1,
    filter_flip: bool = True,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """Return the gradient of `convolve` for its images, given that of its result.

    The result is (batch, channels, *image_size).

    Args:
        maps: The input, in the shape of the convolution's result: (batch, filters, ...).
        filters: The convolution's weights, (filters, channels / groups, ...).
        image_size: The size of each spatial axis of the result.
        border_mode: The padding of that convolution, as in `convolve`.
        subsample: Its step between windows, and so about the factor by which the maps grow.
        filter_flip: Whether it reverses the filters along each axis.
        dilation: The distance between the pixels that neighbouring entries of a filter meet.
        groups: Into how many separate parts the channels and the filters are cut.

    >>> from brickutils import function
    >>> images = convolve_transposed([[[1.0, 2.0]]], [[[1.0, 1.0]]], [4], subsample=2)
    >>> function([], images)().tolist()
    [[[1.0, 1.0, 2.0, 2.0]]]
    """
    maps = pt.as_tensor_variable(maps)
    settings = _settings(maps, border_mode, subsample, filter_flip, dilation, groups)
    return ConvolutionInputGradient(*settings)(maps, filters, tuple(image_size))

"""Convolution, and its transpose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.types import Shape
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import LinearLike
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.conv._spatial import Dims, Sizes, Spatial
from brickutils.engine._ops import windows
from brickutils.engine._ops.windows import PerAxis
from brickutils.engine._types import Size
from brickutils.engine.convolution import convolve, convolve_transposed
from brickutils.graph._paths import path_of
from brickutils.graph.roles import FILTER


class Convolutional(Spatial, LinearLike):
    """Convolves images with the flipped filters ``W``, and adds the biases ``b``.

    PyTorch and Keras do not flip their filters. Where an argument has an entry for the rows and one
    for the columns, a single number stands for both, except in ``image_size``.

    Args:
        filter_size: The rows and columns of a filter.
        num_filters: The number of filters, and so of output channels.
        num_channels: The number of input channels. A `ConvolutionalSequence` fills it in.
        batch_size: Has no effect: any batch size works.
        image_size: The rows and columns of the input, with ``None`` for what is unknown. Only
            `get_dim` and untied biases need it.
        step: The stride: how many rows and columns lie between one window and the next.
        border_mode: How many zeros pad both ends of each axis: none for ``"valid"``, ``k // 2`` for
            ``"half"``, ``k - 1`` for ``"full"``, or else their number. ``k`` is the filter's size;
            see ``dilation``.
        tied_biases: If true, there is one bias for each filter. If false, there is one for each
            entry of an example's output.
        dilation: The distance between the pixels that neighbouring entries of a filter meet. The
            filter then reaches over ``k = dilation·(filter_size - 1) + 1`` pixels.
        groups: Into how many parts the channels and the filters are cut. A filter sees its own part
            alone, so ``W`` is (filters, channels / groups, rows, columns).
        **kwargs: The options of `Initializable`, such as ``weights_init``, ``use_bias`` and
            ``name``.

    >>> Convolutional((5, 5), 20, 1, image_size=(28, 28)).get_dim("output")
    (20, 24, 24)
    """

    dilation: PerAxis = 1
    groups = 1

    @lazy(allocation=["filter_size", "num_filters", "num_channels"])
    def __init__(
        self,
        filter_size: PerAxis,
        num_filters: int,
        num_channels: int,
        batch_size: int | None = None,
        image_size: Sizes | None = (None, None),
        step: PerAxis = (1, 1),
        border_mode: str | PerAxis = "valid",
        tied_biases: bool = True,
        dilation: PerAxis = 1,
        groups: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filter_size = filter_size
        self.num_filters = num_filters
        self.num_channels = num_channels
        self.batch_size = batch_size
        self.image_size = image_size
        self.step = step
        self.border_mode = border_mode
        self.tied_biases = tied_biases
        self.dilation = dilation
        self.groups = groups

    @property
    def num_output_channels(self) -> int:
        """The number of filters."""
        return self.num_filters

    def _per_axis(self, name: str) -> Shape:
        with self._naming_errors():
            return windows.per_axis(name, getattr(self, name), self.spatial_ndim)

    def _geometry(self) -> tuple[Shape, Shape, Shape]:
        """Return the filter's reach, the step and the padding, each with an entry for each axis."""
        window = windows.dilated(self._per_axis("filter_size"), self._per_axis("dilation"))
        step = self._per_axis("step")
        with self._naming_errors():
            border_mode = windows.checked_border_mode(self.border_mode, self.spatial_ndim)
        return window, step, windows.padding_of(border_mode, window)

    def _filter_shape(self) -> tuple[int, ...]:
        with self._naming_errors():
            groups = windows.checked_groups(self.groups)
        if groups > 1 and (self.num_filters % groups or self.num_channels % groups):
            raise ValueError(
                f"{path_of(self)} cannot cut {self.num_channels} channels and {self.num_filters} "
                f"filters into {groups} groups. Choose a number of groups that divides both."
            )
        channels = self.num_channels if groups == 1 else self.num_channels // groups
        return (self.num_filters, channels, *self._per_axis("filter_size"))

    def _output_size(self) -> Dims:
        with self._naming_errors():
            size = self._sizes("image_size", self.image_size)
            return windows.window_counts(size, *self._geometry())

    def _allocate(self) -> None:
        output = self.get_dim("output")
        if self.use_bias and not self.tied_biases and None in output[1:]:
            raise ValueError(
                f"{path_of(self)} has a bias for each entry of its output, whose shape is "
                f"{output}. Give image_size, or pass tied_biases=True."
            )
        biases: tuple[Any, ...] = (self.num_filters,) if self.tied_biases else output
        self._allocate_linear(self._filter_shape(), biases, FILTER)

    def from_pytorch(self, module: PyTorchModule) -> None:
        module.fill(self.W, "weight", convert=self._filters_from_pytorch)
        if self.use_bias:
            module.fill(self.b, "bias")

    def _filters_from_pytorch(self, weight: np.ndarray) -> np.ndarray:
        # PyTorch correlates.
        return np.flip(weight, tuple(range(2, weight.ndim)))

    def conv2d_impl(
        self,
        input_: Variable,
        W: Variable,
        input_shape: Dims,
        subsample: PerAxis,
        border_mode: str | PerAxis,
        filter_shape: Shape,
    ) -> Variable:
        """Return the output without biases. Override this to convolve in another way."""
        filters = pt.specify_shape(W, filter_shape)
        return convolve(input_, filters, border_mode, subsample, True, self.dilation, self.groups)

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (batch, num_channels, rows, columns) to (batch, num_filters, rows, columns).

        In a convolution, an axis of the size ``n`` becomes ``(n + 2·padding - k) // step + 1``.
        ``get_dim("output")`` gives the shape of one example.
        """
        if np.ndim(input_) != self.spatial_ndim + 2:
            raise ValueError(
                f"{path_of(self)} takes {self.spatial_ndim + 2} axes: batch, channels and "
                f"{self.spatial_ndim} spatial ones. Its input has {np.ndim(input_)}. Reshape it, "
                "or use bricks.conv for images and bricks.conv3d for volumes."
            )
        with self._naming_errors():
            output = self.conv2d_impl(
                input_,
                self.W,
                input_shape=(self.batch_size, *self.get_dim("input_")),
                subsample=self.step,
                border_mode=self.border_mode,
                filter_shape=self._filter_shape(),
            )
        if not self.use_bias:
            return output
        shape = self.get_dim("output")[: self.b.ndim]
        biases = pt.specify_shape(self.b, shape)
        return output + pt.shape_padright(biases, self.spatial_ndim + 1 - self.b.ndim)

    def get_dim(self, name: str) -> Dims:
        if name == "input_":
            return (self.num_channels or None, *self._sizes("image_size", self.image_size))
        if name == "output":
            return (self.num_filters or None, *self._output_size())
        return super().get_dim(name)


class ConvolutionalTranspose(Convolutional):
    """The input gradient of a convolution, as a layer that makes images larger.

    ``W`` is laid out as in `Convolutional`.

    Args:
        filter_size: The rows and columns of a filter.
        num_filters: The number of this brick's output channels.
        num_channels: The number of its input channels.
        original_image_size: The rows and columns of the output. With ``None``, an input of the size
            ``i`` gives ``step·(i - 1) + k - 2·padding + unused_edge``, where ``k`` is the size of
            the dilated filter.
        unused_edge: Rows and columns to add at the far ends of the output, fewer than ``step``. The
            convolution that is transposed would leave them over.
        **kwargs: The options of `Convolutional`. ``image_size`` describes this brick's input.
            ``step``, ``border_mode``, ``dilation`` and ``groups`` are those of the convolution that
            it transposes.

    >>> ConvolutionalTranspose((4, 4), 3, 16, image_size=(7, 7), step=(2, 2)).get_dim("output")
    (3, 16, 16)
    """

    @lazy(allocation=["filter_size", "num_filters", "num_channels"])
    def __init__(
        self,
        filter_size: PerAxis,
        num_filters: int,
        num_channels: int,
        original_image_size: Sizes | None = None,
        unused_edge: PerAxis = (0, 0),
        **kwargs: Any,
    ) -> None:
        super().__init__(filter_size, num_filters, num_channels, **kwargs)
        self.original_image_size = original_image_size
        self.unused_edge = unused_edge

    @property
    def original_image_size(self) -> Dims:
        """The size of the output, as it was given or else as ``image_size`` implies."""
        return self._enlarged(self._sizes("image_size", self.image_size))

    @original_image_size.setter
    def original_image_size(self, value: Sizes | None) -> None:
        self._original_image_size = value

    def _enlarged(self, size: Sequence[Size | None]) -> tuple[Size | None, ...]:
        window, step, padding = self._geometry()
        with self._naming_errors():
            edges = windows.per_axis("unused_edge", self.unused_edge, self.spatial_ndim, least=0)
        if any(edge >= stride for edge, stride in zip(edges, step, strict=True)):
            raise ValueError(
                f"{path_of(self)}: a convolution with the step {step} cannot leave {edges} unused. "
                "Make unused_edge smaller than the step along each axis."
            )
        implied = [
            None if n is None else stride * (n - 1) + k - 2 * pad + edge
            for n, k, stride, pad, edge in zip(size, window, step, padding, edges, strict=True)
        ]
        given = self._sizes("original_image_size", self._original_image_size)
        result = tuple(n or default for n, default in zip(given, implied, strict=True))
        if any(isinstance(n, int) and n < 1 for n in result):
            raise ValueError(
                f"{path_of(self)}: the padding {padding} leaves an output of the size {result}. "
                "Use less padding, or larger images."
            )
        return result

    def _output_size(self) -> Dims:
        return self.original_image_size

    def _filters_from_pytorch(self, weight: np.ndarray) -> np.ndarray:
        return windows.exchanged(super()._filters_from_pytorch(weight), weight.shape, self.groups)

    def conv2d_impl(
        self,
        input_: Variable,
        W: Variable,
        input_shape: Dims,
        subsample: PerAxis,
        border_mode: str | PerAxis,
        filter_shape: Shape,
    ) -> Variable:
        input_ = pt.as_tensor_variable(input_)
        filters = windows.exchanged(pt.specify_shape(W, filter_shape), filter_shape, self.groups)
        size = self._enlarged(windows.shape_of(input_)[2:])
        return convolve_transposed(
            input_, filters, size, border_mode, subsample, True, self.dilation, self.groups
        )

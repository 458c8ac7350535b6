"""Theano's convolutions. Shapes that were hints to its compiler are accepted, and not needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.compat._patching import either
from brickutils.engine._ops.windows import (
    checked_border_mode,
    dilated,
    padding_of,
    per_axis,
    shape_of,
)
from brickutils.engine._types import Size, Sizes, TensorLike
from brickutils.engine.convolution import ConvolutionFilterGradient, convolve, convolve_transposed

Steps = int | Sequence[int]
# The name of a mode, or the padding of all axes or of each; a pair is the zeros before and after.
Border = str | int | Sequence[int | tuple[int, int]]


def _paddings(border_mode: Border, window: Sizes) -> list[tuple[Any, Any]]:
    """Return the zeros before and after each axis."""
    if isinstance(border_mode, tuple) and any(isinstance(x, tuple) for x in border_mode):
        return [per_axis("border_mode", x, 2, least=0) for x in border_mode]
    return [(n, n) for n in padding_of(checked_border_mode(border_mode, len(window)), window)]


def get_conv_output_shape(
    image_shape: Sizes,
    kernel_shape: Sizes,
    border_mode: Border,
    subsample: Sequence[int],
    filter_dilation: Sequence[int] | None = None,
) -> Sizes:
    """Return the shape of the feature maps, with ``None`` for what is not known."""
    ndim = len(subsample)
    dilation = filter_dilation or (1,) * ndim
    window = dilated([kernel_shape[i - ndim] for i in range(ndim)], tuple(dilation))
    axes = zip(image_shape[2:], window, _paddings(border_mode, window), subsample, strict=True)
    sizes = [
        None if n is None or k is None else (n + sum(pads) - k) // step + 1
        for n, k, pads, step in axes
    ]
    return (image_shape[0], kernel_shape[0], *sizes)


class ConvOp:
    """The oldest convolution, of which scripts use the arithmetic of shapes."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("ConvOp computes nothing here. Use theano.tensor.nnet.conv2d.")

    @staticmethod
    def getOutputShape(
        inshp: Sizes, kshp: Sizes, stride: Sequence[int] = (1, 1), mode: str = "valid"
    ) -> Sizes:
        return get_conv_output_shape((1, 1, *inshp), (1, 1, *kshp), mode, stride)[2:]


class _Convolution:
    """The settings of a convolution, which its gradients share."""

    ndim = 2

    def __init__(
        self,
        imshp: Sizes | None = None,
        kshp: Sizes | None = None,
        border_mode: Border = "valid",
        subsample: Steps | None = None,
        filter_flip: bool = True,
        filter_dilation: Steps | None = None,
        num_groups: int = 1,
        unshared: bool = False,
    ) -> None:
        if unshared:
            raise NotImplementedError("Unshared filters are left out. Use images2neibs and a dot.")
        if num_groups < 1:
            raise ValueError(f"num_groups must be at least 1, and is {num_groups}.")
        _paddings(border_mode, (1,) * self.ndim)
        self.imshp, self.kshp, self.border_mode = imshp, kshp, border_mode
        self.subsample = per_axis("subsample", 1 if subsample is None else subsample, self.ndim)
        dilation = 1 if filter_dilation is None else filter_dilation
        self.filter_dilation = per_axis("filter_dilation", dilation, self.ndim)
        self.filter_flip, self.num_groups = filter_flip, num_groups
        self._uneven = isinstance(border_mode, tuple) and tuple in map(type, border_mode)

    @property
    def _settings(self) -> tuple[Any, ...]:
        border_mode = checked_border_mode(0 if self._uneven else self.border_mode, self.ndim)
        flip = bool(self.filter_flip)
        return border_mode, self.subsample, flip, self.filter_dilation, self.num_groups

    def _operands(self, *operands: TensorLike) -> list[Variable]:
        tensors = [pt.as_tensor_variable(x) for x in operands]
        if any(x.ndim != self.ndim + 2 for x in tensors):
            ranks = " and ".join(str(x.ndim) for x in tensors)
            raise TypeError(f"This convolution takes {self.ndim + 2} axes in both; got {ranks}.")
        return tensors

    def _canvas(self, size: Sequence[Size]) -> tuple[list[Any], tuple[Any, ...]]:
        """Return the size of images with their uneven padding, and where they lie in that."""
        pads = _paddings(self.border_mode if self._uneven else 0, (1,) * self.ndim)
        inside = (slice(before, before + size[i]) for i, (before, _) in enumerate(pads))
        padded = [size[i] + sum(pair) if any(pair) else size[i] for i, pair in enumerate(pads)]
        return padded, (..., *inside)

    def _padded(self, images: Variable) -> Variable:
        if not self._uneven:
            return images
        shape = shape_of(images)
        size, inside = self._canvas(shape[2:])
        return pt.zeros((*shape[:2], *size), images.dtype)[inside].set(images)


class AbstractConv2d(_Convolution):
    """Feature maps from images and filters."""

    def __call__(self, img: TensorLike, kern: TensorLike) -> Variable:
        images, filters = self._operands(img, kern)
        return convolve(self._padded(images), filters, *self._settings)


class AbstractConv2d_gradInputs(_Convolution):
    """Images of the size ``shape`` from filters and feature maps."""

    def __call__(self, kern: TensorLike, topgrad: TensorLike, shape: Sequence[Size]) -> Variable:
        filters, maps = self._operands(kern, topgrad)
        size, inside = self._canvas(shape)
        images = convolve_transposed(maps, filters, size, *self._settings)
        return images[inside] if self._uneven else images


class AbstractConv2d_gradWeights(_Convolution):
    """Filters of the size ``shape`` from images and feature maps."""

    def __call__(self, img: TensorLike, topgrad: TensorLike, shape: Sequence[Size]) -> Variable:
        images, maps = self._operands(img, topgrad)
        border_mode, step, *others = self._settings
        window = [shape[i] for i in range(self.ndim)]
        return ConvolutionFilterGradient(step, border_mode, *others)(
            self._padded(images), maps, window
        )


class AbstractConv3d(AbstractConv2d):
    ndim = 3


class AbstractConv3d_gradInputs(AbstractConv2d_gradInputs):
    ndim = 3


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: Sizes | None = None,
    filter_shape: Sizes | None = None,
    border_mode: Border = "valid",
    subsample: Steps = (1, 1),
    filter_flip: bool = True,
    image_shape: Sizes | None = None,
    filter_dilation: Steps = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
    **hints: object,
) -> Variable:
    """Convolve (batch, channels, rows, columns) with (filters, channels, rows, columns)."""
    input_shape = either(input_shape=input_shape, image_shape=image_shape)
    settings = border_mode, subsample, filter_flip, filter_dilation, num_groups, unshared
    return AbstractConv2d(input_shape, filter_shape, *settings)(input, filters)


def conv3d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: Sizes | None = None,
    filter_shape: Sizes | None = None,
    *args: Any,
    **kwargs: Any,
) -> Variable:
    """Convolve over three axes, with the settings of `AbstractConv3d`."""
    return AbstractConv3d(input_shape, filter_shape, *args, **kwargs)(input, filters)


def conv2d_grad_wrt_inputs(
    output_grad: TensorLike,
    filters: TensorLike,
    input_shape: Sizes,
    filter_shape: Sizes | None = None,
    *args: Any,
    **kwargs: Any,
) -> Variable:
    op = AbstractConv2d_gradInputs(input_shape, filter_shape, *args, **kwargs)
    return op(filters, output_grad, input_shape[-2:])


def conv2d_grad_wrt_weights(
    input: TensorLike,
    output_grad: TensorLike,
    filter_shape: Sizes,
    input_shape: Sizes | None = None,
    *args: Any,
    **kwargs: Any,
) -> Variable:
    op = AbstractConv2d_gradWeights(input_shape, filter_shape, *args, **kwargs)
    return op(input, output_grad, filter_shape[-2:])


def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Sizes,
    filter_shape: Sizes | None = None,
    border_mode: Border = "valid",
    input_dilation: Steps = (1, 1),
    *args: Any,
    **kwargs: Any,
) -> Variable:
    """Return `conv2d_grad_wrt_inputs`, whose step is called ``input_dilation`` here."""
    return conv2d_grad_wrt_inputs(
        input, filters, output_shape, filter_shape, border_mode, input_dilation, *args, **kwargs
    )


def causal_conv1d(
    input: TensorLike,
    filters: TensorLike,
    filter_shape: Sequence[int],
    input_shape: Sizes | None = None,
    subsample: int = 1,
    filter_flip: bool = True,
    filter_dilation: int = 1,
    num_groups: int = 1,
) -> Variable:
    """Convolve (batch, channels, time) such that no output depends on a later input."""
    images, filters = pt.as_tensor_variable(input), pt.as_tensor_variable(filters)
    if (images.ndim, filters.ndim) != (3, 3):
        raise ValueError(f"causal_conv1d takes 3 axes in both; got {images.ndim}, {filters.ndim}.")
    border_mode = ((filter_dilation * (filter_shape[2] - 1), 0), 0)
    settings = border_mode, (subsample, 1), filter_flip, (filter_dilation, 1), num_groups
    return AbstractConv2d(None, None, *settings)(images[..., None], filters[..., None])[..., 0]


def conv3d_time_first(
    signals: TensorLike,
    filters: TensorLike,
    signals_shape: Sizes | None = None,
    filters_shape: Sizes | None = None,
    border_mode: str = "valid",
) -> Variable:
    """Convolve (batch, time, channels, rows, columns) with filters of the same layout."""
    swapped = (pt.swapaxes(x, 1, 2) for x in (signals, filters))
    return AbstractConv3d(border_mode=border_mode)(*swapped).swapaxes(1, 2)


def signal_conv2d(
    input: TensorLike,
    filters: TensorLike,
    image_shape: Sizes | None = None,
    filter_shape: Sizes | None = None,
    border_mode: str = "valid",
    subsample: Steps = (1, 1),
    **hints: object,
) -> Variable:
    """Convolve an image, or each of a stack, with a filter, or with each of a stack."""
    operands = [pt.as_tensor_variable(x) for x in (input, filters)]
    if any(x.ndim not in (2, 3) for x in operands):
        raise AssertionError("signal.conv.conv2d takes matrices, or stacks of them.")
    images, kernels = (pt.shape_padleft(x, 3 - x.ndim)[:, None] for x in operands)
    maps = convolve(images, kernels, border_mode, subsample)
    return maps[tuple(0 if x.ndim == 2 else slice(None) for x in operands)]


def bilinear_upsampling(
    input: TensorLike,
    ratio: int,
    batch_size: Size | None = None,
    num_input_channels: Size | None = None,
    use_1D_kernel: bool = True,
) -> Variable:
    """Enlarge images by linear interpolation. Their edges count as repeated."""
    images = pt.as_tensor_variable(input)
    for axis in (2, 3):
        size = images.shape[axis]
        # Pixel i lands on i * ratio + (ratio - 1) // 2.
        places = pt.arange(size * ratio) - (ratio - 1) // 2
        before, share = places // ratio, pt.cast(places % ratio, images.dtype) / np.int8(ratio)
        left, right = (images.take(pt.clip(before + i, 0, size - 1), axis) for i in (0, 1))
        images = left + (right - left) * pt.shape_padright(share, 3 - axis)
    return images

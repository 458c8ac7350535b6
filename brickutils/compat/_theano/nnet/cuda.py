"""Spellings that needed a GPU. They compute the same on any back end."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.compat._theano.nnet import convolution
from brickutils.compat._theano.nnet.convolution import Border, Steps
from brickutils.compat._theano.nnet.pooling import pool_2d
from brickutils.engine._types import Size, Sizes, TensorLike

logger = logging.getLogger(__name__)

available = False


def dnn_available(*context: object) -> bool:
    """Say that there is no cuDNN, so that scripts take their general path."""
    return False


dnn_available.msg = "For a GPU, set BRICKUTILS_BACKEND=jax."  # type: ignore[attr-defined]


def use(device: str, *args: object, **kwargs: object) -> None:
    """Tell that the back end chooses the device."""
    if device != "cpu":
        logger.warning("use(%r) has no effect. For a GPU, set BRICKUTILS_BACKEND=jax.", device)


def in_place(x: TensorLike, *context: object) -> Variable:
    """Return ``x``: the back end decides where it lies, and in which layout."""
    return pt.as_tensor_variable(x)


def gpu_alloc_empty(*shape: Size) -> Variable:
    """Return a floatX tensor of ``shape``."""
    return pt.zeros(shape)


def register_opt(*tags: str, **options: object) -> Callable[[Any], Any]:
    """Return a decorator for a rewrite that would move an Op to CUDA, and so never applies."""
    return lambda rewrite: rewrite


def _flips(conv_mode: str) -> bool:
    if conv_mode not in ("conv", "cross"):
        raise ValueError(f"conv_mode is {conv_mode!r}. Choose 'conv' or 'cross'.")
    return conv_mode == "conv"


def dnn_conv(
    img: TensorLike,
    kerns: TensorLike,
    border_mode: Border = "valid",
    subsample: Steps = (1, 1),
    conv_mode: str = "conv",
    *hints: object,
    dilation: Steps = (1, 1),
    num_groups: int = 1,
    **more_hints: object,
) -> Variable:
    """Convolve, or with ``conv_mode="cross"`` correlate."""
    settings = border_mode, subsample, _flips(conv_mode), dilation, num_groups
    return convolution.AbstractConv2d(None, None, *settings)(img, kerns)


def dnn_conv3d(
    img: TensorLike,
    kerns: TensorLike,
    border_mode: Border = "valid",
    subsample: Steps = (1, 1, 1),
    conv_mode: str = "conv",
    **hints: Any,
) -> Variable:
    settings = border_mode, subsample, _flips(conv_mode), hints.get("dilation")
    return convolution.AbstractConv3d(None, None, *settings)(img, kerns)


def dnn_pool(
    img: TensorLike,
    ws: Sequence[int],
    stride: Sequence[int] | None = None,
    mode: str = "max",
    pad: Sequence[int] | None = None,
) -> Variable:
    """Pool whole windows, by default with a step of 1."""
    mode = {"average": "average_inc_pad", "max_deterministic": "max"}.get(mode, mode)
    return pool_2d(img, ws, True, (1,) * len(ws) if stride is None else stride, pad, mode)


class GpuDnnConvDesc:
    """The settings for `GpuDnnConv` and its gradients."""

    def __init__(
        self,
        border_mode: Border,
        subsample: Steps = (1, 1),
        conv_mode: str = "conv",
        **hints: object,
    ) -> None:
        self.settings = None, None, border_mode, subsample, _flips(conv_mode)

    def __call__(self, *shapes: object) -> "GpuDnnConvDesc":
        return self


class GpuDnnConv:
    """Called with two operands, a tensor in the result's shape, and a `GpuDnnConvDesc`."""

    _gradient: type | None = None

    def __init__(self, *hints: object, **more_hints: object) -> None:
        """The hints chose among algorithms with one result."""

    def __call__(
        self, first: Variable, second: Variable, output: Variable, desc: GpuDnnConvDesc
    ) -> Variable:
        if self._gradient:
            return self._gradient(*desc.settings)(first, second, output.shape[2:])
        return convolution.AbstractConv2d(*desc.settings)(first, second)

    @staticmethod
    def get_out_shape(
        ishape: Sizes, kshape: Sizes, border_mode: Border, subsample: Sequence[int]
    ) -> Sizes:
        return convolution.get_conv_output_shape(tuple(ishape), kshape, border_mode, subsample)


class GpuDnnConvGradI(GpuDnnConv):
    _gradient = convolution.AbstractConv2d_gradInputs


class GpuDnnConvGradW(GpuDnnConv):
    _gradient = convolution.AbstractConv2d_gradWeights


class GpuCorrMM(convolution.AbstractConv2d):
    """A correlation."""

    def __init__(
        self,
        border_mode: Border = "valid",
        subsample: Steps | None = None,
        filter_dilation: Steps | None = None,
        pad: Sequence[int] | None = None,
    ) -> None:
        super().__init__(None, None, pad or border_mode, subsample, False, filter_dilation)


class GpuCorr3dMM(GpuCorrMM):
    ndim = 3

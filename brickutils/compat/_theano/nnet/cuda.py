"""Spellings that needed a GPU. They compute the same on any back end."""

import logging
from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.compat._theano.nnet import convolution
from brickutils.compat._theano.nnet.pooling import pool_2d

logger = logging.getLogger(__name__)

available = False


def dnn_available(*context: Any) -> bool:
    """Say that there is no cuDNN, so that scripts take their general path."""
    return False


dnn_available.msg = "For a GPU, set BRICKUTILS_BACKEND=jax."  # type: ignore[attr-defined]


def use(device: str, *args: Any, **kwargs: Any) -> None:
    """Tell that the back end chooses the device."""
    if device != "cpu":
        logger.warning("use(%r) has no effect. For a GPU, set BRICKUTILS_BACKEND=jax.", device)


def in_place(x: Any, *context: Any) -> Variable:
    """Return ``x``: the back end decides where it lies, and in which layout."""
    return pt.as_tensor_variable(x)


def gpu_alloc_empty(*shape: Any) -> Variable:
    """Return a floatX tensor of ``shape``."""
    return pt.zeros(shape)


def register_opt(*tags: str, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator for a rewrite that would move an Op to CUDA, and so never applies."""
    return lambda rewrite: rewrite


def _flips(conv_mode: str) -> bool:
    if conv_mode not in ("conv", "cross"):
        raise ValueError(f"conv_mode is {conv_mode!r}. Choose 'conv' or 'cross'.")
    return conv_mode == "conv"


def dnn_conv(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    conv_mode: str = "conv",
    *hints: Any,
    dilation: Any = (1, 1),
    num_groups: int = 1,
    **more_hints: Any,
) -> Variable:
    """Convolve, or with ``conv_mode="cross"`` correlate."""
    settings = border_mode, subsample, _flips(conv_mode), dilation, num_groups
    return convolution.AbstractConv2d(None, None, *settings)(img, kerns)


def dnn_conv3d(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: Any = (1, 1, 1),
    conv_mode: str = "conv",
    **hints: Any,
) -> Variable:
    """The same over three axes."""
    settings = border_mode, subsample, _flips(conv_mode), hints.get("dilation")
    return convolution.AbstractConv3d(None, None, *settings)(img, kerns)


def dnn_pool(img: Any, ws: Any, stride: Any = None, mode: str = "max", pad: Any = None) -> Variable:
    """Pool whole windows, by default with a step of 1."""
    mode = {"average": "average_inc_pad", "max_deterministic": "max"}.get(mode, mode)
    return pool_2d(img, ws, True, (1,) * len(ws) if stride is None else stride, pad, mode)


class GpuDnnConvDesc:
    """The settings for `GpuDnnConv` and its gradients."""

    def __init__(
        self, border_mode: Any, subsample: Any = (1, 1), conv_mode: str = "conv", **hints: Any
    ) -> None:
        self.settings = None, None, border_mode, subsample, _flips(conv_mode)

    def __call__(self, *shapes: Any) -> "GpuDnnConvDesc":
        return self


class GpuDnnConv:
    """Called with two operands, a tensor in the result's shape, and a `GpuDnnConvDesc`."""

    def __init__(self, *hints: Any, **more_hints: Any) -> None:
        """The hints chose among algorithms with one result."""

    def __call__(self, first: Any, second: Any, output: Variable, desc: GpuDnnConvDesc) -> Variable:
        return convolution.AbstractConv2d(*desc.settings)(first, second)

    @staticmethod
    def get_out_shape(ishape: Any, kshape: Any, border_mode: Any, subsample: Any) -> Any:
        """Return the shape of the feature maps."""
        return convolution.get_conv_output_shape(tuple(ishape), kshape, border_mode, subsample)


class GpuDnnConvGradI(GpuDnnConv):
    """Images from filters and feature maps."""

    def __call__(self, first: Any, second: Any, output: Variable, desc: GpuDnnConvDesc) -> Variable:
        op = convolution.AbstractConv2d_gradInputs(*desc.settings)
        return op(first, second, output.shape[2:])


class GpuDnnConvGradW(GpuDnnConv):
    """Filters from images and feature maps."""

    def __call__(self, first: Any, second: Any, output: Variable, desc: GpuDnnConvDesc) -> Variable:
        op = convolution.AbstractConv2d_gradWeights(*desc.settings)
        return op(first, second, output.shape[2:])


class GpuCorrMM(convolution.AbstractConv2d):
    """A correlation."""

    def __init__(
        self,
        border_mode: Any = "valid",
        subsample: Any = (1, 1),
        filter_dilation: Any = (1, 1),
        pad: Any = None,
    ) -> None:
        super().__init__(None, None, pad or border_mode, subsample, False, filter_dilation)

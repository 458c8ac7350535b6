"""The bricks for volumes and video, which are (batch, channels, depth, rows, columns).

Each derives from its namesake in `brickutils.bricks.conv`, and takes the same arguments, with
three entries where that takes two.
"""

from typing import Any

from brickutils.bricks import conv
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.conv import Flattener

__all__ = [
    "AveragePooling",
    "Convolutional",
    "ConvolutionalActivation",
    "ConvolutionalLayer",
    "ConvolutionalSequence",
    "ConvolutionalTranspose",
    "Flattener",
    "MaxPooling",
    "Pooling",
]


class Convolutional(conv.Convolutional):
    """Convolves volumes with the flipped filters ``W``, and adds the biases ``b``.

    >>> Convolutional((3, 5, 5), 8, 1, image_size=(16, 28, 28)).get_dim("output")
    (8, 14, 24, 24)
    """

    spatial_ndim = 3

    @lazy(allocation=["filter_size", "num_filters", "num_channels"])
    def __init__(
        self,
        filter_size: Any,
        num_filters: int,
        num_channels: int,
        batch_size: int | None = None,
        image_size: Any = (None, None, None),
        step: Any = (1, 1, 1),
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filter_size, num_filters, num_channels, batch_size, image_size, step, *args, **kwargs
        )


class ConvolutionalTranspose(conv.ConvolutionalTranspose, Convolutional):
    """The input gradient of a convolution, as a layer that makes volumes larger."""

    @lazy(allocation=["filter_size", "num_filters", "num_channels"])
    def __init__(
        self,
        filter_size: Any,
        num_filters: int,
        num_channels: int,
        original_image_size: Any = None,
        unused_edge: Any = (0, 0, 0),
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filter_size, num_filters, num_channels, original_image_size, unused_edge, **kwargs
        )


class Pooling(conv.Pooling):
    """Reduces each window over the last three axes to one number."""

    spatial_ndim = 3


class MaxPooling(conv.MaxPooling, Pooling):
    """The maximum of each window of a volume."""

    @lazy(allocation=["pooling_size"])
    def __init__(
        self,
        pooling_size: Any,
        step: Any = None,
        input_dim: Any = None,
        ignore_border: bool = True,
        padding: Any = (0, 0, 0),
        **kwargs: Any,
    ) -> None:
        super().__init__(pooling_size, step, input_dim, ignore_border, padding, **kwargs)


class AveragePooling(conv.AveragePooling, Pooling):
    """The mean of each window of a volume."""

    @lazy(allocation=["pooling_size"])
    def __init__(
        self,
        pooling_size: Any,
        step: Any = None,
        input_dim: Any = None,
        ignore_border: bool = True,
        padding: Any = (0, 0, 0),
        include_padding: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pooling_size, step, input_dim, ignore_border, padding, include_padding, **kwargs
        )


class ConvolutionalSequence(conv.ConvolutionalSequence):
    """Applies ``layers`` to volumes, and tells each the channels and the size of its input."""

    spatial_ndim = 3

    @lazy(allocation=["num_channels"])
    def __init__(
        self,
        layers: Any,
        num_channels: int,
        batch_size: int | None = None,
        image_size: Any = (None, None, None),
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(layers, num_channels, batch_size, image_size, *args, **kwargs)


class ConvolutionalActivation(conv.ConvolutionalActivation):
    """A `Convolutional` over volumes, and then an activation."""

    spatial_ndim = 3
    _convolution_class = Convolutional


class ConvolutionalLayer(conv.ConvolutionalLayer):
    """A `ConvolutionalActivation` over volumes, and then a `MaxPooling`."""

    spatial_ndim = 3
    _convolution_class = ConvolutionalActivation
    _pooling_class = MaxPooling

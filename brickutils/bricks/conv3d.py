"""The bricks for volumes and video, which are (batch, channels, depth, rows, columns).

Each derives from its namesake in `brickutils.bricks.conv`, and takes the same arguments, with
three entries where that takes two.
"""

import inspect
from typing import Any, TypeVar

from brickutils.bricks import conv
from brickutils.bricks._core.base import Brick
from brickutils.bricks.conv import Flattener

__all__ = [
    "AveragePooling", "Convolutional", "ConvolutionalActivation", "ConvolutionalLayer",
    "ConvolutionalSequence", "ConvolutionalTranspose", "Flattener", "MaxPooling", "Pooling",
]  # fmt: skip


B = TypeVar("B", bound=Brick)


def _with_three_entries(cls: type[B]) -> type[B]:
    """Give ``cls`` its base's constructor, with a third entry in each default that has two."""
    signature = inspect.signature(cls.__init__)
    arguments = [
        x.replace(default=x.default[:1] * 3) if isinstance(x.default, tuple) else x
        for x in signature.parameters.values()
    ]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        left_out = [x for x in arguments[1 + len(args) :] if isinstance(x.default, tuple)]
        super(cls, self).__init__(*args, **{x.name: x.default for x in left_out} | kwargs)

    vars(__init__)["__signature__"] = signature.replace(parameters=arguments)
    cls.__init__ = __init__  # type: ignore[method-assign]
    return cls


@_with_three_entries
class Convolutional(conv.Convolutional):
    """Convolves volumes with the flipped filters ``W``, and adds the biases ``b``.

    It takes the arguments of `conv.Convolutional`, with entries for depth, rows and columns.

    >>> Convolutional((3, 5, 5), 8, 1, image_size=(16, 28, 28)).get_dim("output")
    (8, 14, 24, 24)
    """

    spatial_ndim = 3


@_with_three_entries
class ConvolutionalTranspose(conv.ConvolutionalTranspose, Convolutional):
    """The input gradient of a convolution, as a layer that makes volumes larger.

    It takes the arguments of `conv.ConvolutionalTranspose`, with entries for depth, rows and
    columns.
    """


class Pooling(conv.Pooling):
    """Reduces each window over the last three axes to one number."""

    spatial_ndim = 3


@_with_three_entries
class MaxPooling(conv.MaxPooling, Pooling):
    """The maximum of each window of a volume.

    It takes the arguments of `conv.MaxPooling`, with entries for depth, rows and columns.
    """


@_with_three_entries
class AveragePooling(conv.AveragePooling, Pooling):
    """The mean of each window of a volume.

    It takes the arguments of `conv.AveragePooling`, with entries for depth, rows and columns.
    """


@_with_three_entries
class ConvolutionalSequence(conv.ConvolutionalSequence):
    """Applies ``layers`` to volumes, and tells each the channels and the size of its input.

    It takes the arguments of `conv.ConvolutionalSequence`, with entries for depth, rows and
    columns.
    """

    spatial_ndim = 3


class ConvolutionalActivation(conv.ConvolutionalActivation):
    """A `Convolutional` over volumes, and then an activation."""

    spatial_ndim = 3
    _convolution_class = Convolutional


class ConvolutionalLayer(conv.ConvolutionalLayer):
    """A `ConvolutionalActivation` over volumes, and then a `MaxPooling`."""

    spatial_ndim = 3
    _convolution_class = ConvolutionalActivation
    _pooling_class = MaxPooling


def get_convolution_classes() -> tuple[type[conv.Convolutional], type[Convolutional]]:
    """Return the 2-D and the 3-D ``Convolutional`` class.

    >>> isinstance(Convolutional((3, 3, 3), 8, 1), get_convolution_classes())
    True
    """
    return conv.Convolutional, Convolutional

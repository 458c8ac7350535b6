"""Helpers for code that handles the bricks for images and for volumes alike."""

from types import ModuleType

from brickutils.bricks import conv3d
from brickutils.bricks._core.base import Brick
from brickutils.bricks.conv import Convolutional, ConvolutionalActivation, ConvolutionalLayer
from brickutils.graph._paths import path_of


def get_convolution_classes() -> tuple[type[Convolutional], type[Convolutional]]:
    """Return the 2-D and the 3-D ``Convolutional`` class.

    >>> isinstance(conv3d.Convolutional((3, 3, 3), 8, 1), get_convolution_classes())
    True
    """
    return Convolutional, conv3d.Convolutional


def get_conv_activation(brick: Brick, conv: ModuleType | None = None) -> Brick:
    """Return the activation brick of a ``ConvolutionalActivation`` or a ``ConvolutionalLayer``.

    ``conv``, the module that the brick came from, is accepted and not needed.

    >>> from brickutils.bricks import Tanh
    >>> get_conv_activation(ConvolutionalLayer(Tanh(), (3, 3), 8, (2, 2), 1)).name
    'tanh'
    """
    if isinstance(brick, ConvolutionalLayer):
        brick = brick.convolution
    if not isinstance(brick, ConvolutionalActivation):
        culprit = path_of(brick) if isinstance(brick, Brick) else repr(brick)
        raise TypeError(
            f"{culprit} is a {type(brick).__name__}, which has no activation of its own. "
            "Pass a ConvolutionalActivation or a ConvolutionalLayer."
        )
    return brick.application_methods[-1].brick

"""The bricks for images, which are (batch, channels, rows, columns)."""

from brickutils.bricks.conv._convolutions import Convolutional, ConvolutionalTranspose
from brickutils.bricks.conv._pooling import AveragePooling, MaxPooling, Pooling
from brickutils.bricks.conv._sequences import (
    ConvolutionalActivation,
    ConvolutionalLayer,
    ConvolutionalSequence,
    Flattener,
)

__all__ = [
    "AveragePooling", "Convolutional", "ConvolutionalActivation", "ConvolutionalLayer",
    "ConvolutionalSequence", "ConvolutionalTranspose", "Flattener", "MaxPooling", "Pooling",
]  # fmt: skip

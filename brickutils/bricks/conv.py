"""The bricks for images, which are (batch, channels, rows, columns)."""

from brickutils.bricks.conv_sequences import (
    ConvolutionalActivation,
    ConvolutionalLayer,
    ConvolutionalSequence,
    Flattener,
)
from brickutils.bricks.convolutions import Convolutional, ConvolutionalTranspose
from brickutils.bricks.pooling import AveragePooling, MaxPooling, Pooling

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

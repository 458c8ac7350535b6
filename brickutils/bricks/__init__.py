"""Bricks: named, nested pieces of a model that own parameters and annotate what they compute."""

from brickutils.bricks._activations import (
    GELU,
    Identity,
    LeakyRectifier,
    Logistic,
    NDimensionalSoftmax,
    Rectifier,
    Softmax,
    Softplus,
    Tanh,
)
from brickutils.bricks._attention.cache import KeyValueCache
from brickutils.bricks._attention.multi_head import MultiHeadAttention
from brickutils.bricks._attention.rotary import RotaryPositions
from brickutils.bricks._attention.transformer import TransformerBlock
from brickutils.bricks._composition.parallel import Distribute, Fork, Merge, Parallel
from brickutils.bricks._composition.sequences import MLP, FeedforwardSequence, Sequence
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import (
    Activation,
    Feedforward,
    Initializable,
    LinearLike,
    Random,
)
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._core.wrappers import WithExtraDims
from brickutils.bricks._cost import (
    AbsoluteError,
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    MisclassificationRate,
    SquaredError,
)
from brickutils.bricks._dense.linear import Bias, Linear, LinearMaxout, Maxout
from brickutils.bricks._dense.lookup import LookupTable
from brickutils.bricks._dropout import Dropout
from brickutils.bricks._normalization.batch import (
    BatchNormalization,
    BatchNormalizedMLP,
    SpatialBatchNormalization,
)
from brickutils.bricks._normalization.layer import LayerNormalization
from brickutils.bricks._normalization.rms import RMSNorm
from brickutils.bricks.conv import (
    AveragePooling,
    Convolutional,
    ConvolutionalSequence,
    ConvolutionalTranspose,
    Flattener,
    MaxPooling,
)
from brickutils.bricks.recurrent import (
    LSTM,
    BaseRecurrent,
    Bidirectional,
    GatedRecurrent,
    RecurrentStack,
    SimpleRecurrent,
)

__all__ = [
    "GELU", "LSTM", "MLP", "AbsoluteError", "Activation", "AveragePooling", "BaseRecurrent",
    "BatchNormalization", "BatchNormalizedMLP", "Bias", "Bidirectional", "BinaryCrossEntropy",
    "Brick", "CategoricalCrossEntropy", "Convolutional", "ConvolutionalSequence",
    "ConvolutionalTranspose", "Distribute", "Dropout", "Feedforward", "FeedforwardSequence",
    "Flattener", "Fork", "GatedRecurrent", "Identity", "Initializable", "KeyValueCache",
    "LayerNormalization", "LeakyRectifier", "Linear", "LinearLike", "LinearMaxout", "Logistic",
    "LookupTable", "MaxPooling", "Maxout", "Merge", "MisclassificationRate", "MultiHeadAttention",
    "NDimensionalSoftmax", "Parallel", "PyTorchModule", "RMSNorm", "Random", "Rectifier",
    "RecurrentStack", "RotaryPositions", "Sequence", "SimpleRecurrent", "Softmax", "Softplus",
    "SpatialBatchNormalization", "SquaredError", "Tanh", "TransformerBlock", "WithExtraDims",
    "application", "lazy",
]  # fmt: skip

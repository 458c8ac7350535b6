"""Bricks: named, nested pieces of a model that own parameters and annotate what they compute."""

from brickutils.bricks.activations import (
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
from brickutils.bricks.applications import application
from brickutils.bricks.base import Brick
from brickutils.bricks.bn import BatchNormalization, BatchNormalizedMLP, SpatialBatchNormalization
from brickutils.bricks.conv import (
    AveragePooling,
    Convolutional,
    ConvolutionalSequence,
    ConvolutionalTranspose,
    Flattener,
    MaxPooling,
)
from brickutils.bricks.cost import (
    AbsoluteError,
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    MisclassificationRate,
    SquaredError,
)
from brickutils.bricks.interfaces import Activation, Feedforward, Initializable, LinearLike, Random
from brickutils.bricks.layer_norm import LayerNormalization
from brickutils.bricks.laziness import lazy
from brickutils.bricks.lookup import LookupTable
from brickutils.bricks.multi_head import MultiHeadAttention
from brickutils.bricks.parallel import Distribute, Fork, Merge, Parallel
from brickutils.bricks.recurrent import (
    LSTM,
    BaseRecurrent,
    Bidirectional,
    GatedRecurrent,
    RecurrentStack,
    SimpleRecurrent,
)
from brickutils.bricks.sequences import MLP, FeedforwardSequence, Sequence
from brickutils.bricks.simple import Bias, Linear, LinearMaxout, Maxout
from brickutils.bricks.wrappers import WithExtraDims

__all__ = [
    "GELU",
    "LSTM",
    "MLP",
    "AbsoluteError",
    "Activation",
    "AveragePooling",
    "BaseRecurrent",
    "BatchNormalization",
    "BatchNormalizedMLP",
    "Bias",
    "Bidirectional",
    "BinaryCrossEntropy",
    "Brick",
    "CategoricalCrossEntropy",
    "Convolutional",
    "ConvolutionalSequence",
    "ConvolutionalTranspose",
    "Distribute",
    "Feedforward",
    "FeedforwardSequence",
    "Flattener",
    "Fork",
    "GatedRecurrent",
    "Identity",
    "Initializable",
    "LayerNormalization",
    "LeakyRectifier",
    "Linear",
    "LinearLike",
    "LinearMaxout",
    "Logistic",
    "LookupTable",
    "MaxPooling",
    "Maxout",
    "Merge",
    "MisclassificationRate",
    "MultiHeadAttention",
    "NDimensionalSoftmax",
    "Parallel",
    "Random",
    "Rectifier",
    "RecurrentStack",
    "Sequence",
    "SimpleRecurrent",
    "Softmax",
    "Softplus",
    "SpatialBatchNormalization",
    "SquaredError",
    "Tanh",
    "WithExtraDims",
    "application",
    "lazy",
]

"""Bricks: named, nested pieces of a model that own parameters and annotate what they compute."""

from brickutils.bricks.activations import (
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
from brickutils.bricks.cost import (
    AbsoluteError,
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    MisclassificationRate,
    SquaredError,
)
from brickutils.bricks.interfaces import Activation, Feedforward, Initializable, LinearLike, Random
from brickutils.bricks.laziness import lazy
from brickutils.bricks.lookup import LookupTable
from brickutils.bricks.parallel import Distribute, Fork, Merge, Parallel
from brickutils.bricks.sequences import MLP, FeedforwardSequence, Sequence
from brickutils.bricks.simple import Bias, Linear, LinearMaxout, Maxout
from brickutils.bricks.wrappers import WithExtraDims

__all__ = [
    "MLP",
    "AbsoluteError",
    "Activation",
    "Bias",
    "BinaryCrossEntropy",
    "Brick",
    "CategoricalCrossEntropy",
    "Distribute",
    "Feedforward",
    "FeedforwardSequence",
    "Fork",
    "Identity",
    "Initializable",
    "LeakyRectifier",
    "Linear",
    "LinearLike",
    "LinearMaxout",
    "Logistic",
    "LookupTable",
    "Maxout",
    "Merge",
    "MisclassificationRate",
    "NDimensionalSoftmax",
    "Parallel",
    "Random",
    "Rectifier",
    "Sequence",
    "Softmax",
    "Softplus",
    "SquaredError",
    "Tanh",
    "WithExtraDims",
    "application",
    "lazy",
]

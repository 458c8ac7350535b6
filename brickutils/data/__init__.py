"""Datasets, the schemes that order their examples, and streams of batches."""

from brickutils.data.datasets import Dataset, IndexableDataset, IterableDataset
from brickutils.data.digits import Digits
from brickutils.data.hdf5 import H5PYDataset
from brickutils.data.schemes import (
    ConcatenatedScheme,
    ConstantScheme,
    IterationScheme,
    SequentialExampleScheme,
    SequentialScheme,
    ShuffledExampleScheme,
    ShuffledScheme,
    cross_validation,
)
from brickutils.data.settings import config
from brickutils.data.standard import CIFAR10, CIFAR100, MNIST, SVHN, BinarizedMNIST
from brickutils.data.streams import AbstractDataStream, DataStream
from brickutils.data.text import TextFile
from brickutils.data.toy import Spiral, SwissRoll

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "SVHN",
    "AbstractDataStream",
    "BinarizedMNIST",
    "ConcatenatedScheme",
    "ConstantScheme",
    "DataStream",
    "Dataset",
    "Digits",
    "H5PYDataset",
    "IndexableDataset",
    "IterableDataset",
    "IterationScheme",
    "SequentialExampleScheme",
    "SequentialScheme",
    "ShuffledExampleScheme",
    "ShuffledScheme",
    "Spiral",
    "SwissRoll",
    "TextFile",
    "config",
    "cross_validation",
]

"""Datasets, the schemes that order their examples, and streams of batches."""

from brickutils.data._adapting.streams import as_stream
from brickutils.data._datasets.base import Dataset, IndexableDataset, IterableDataset
from brickutils.data._datasets.hdf5 import H5PYDataset
from brickutils.data._datasets.standard import CIFAR10, CIFAR100, MNIST, SVHN, BinarizedMNIST
from brickutils.data._datasets.text import TextFile
from brickutils.data._datasets.toy import Digits, Spiral, SwissRoll
from brickutils.data._schemes import (
    ConcatenatedScheme,
    ConstantScheme,
    IterationScheme,
    SequentialExampleScheme,
    SequentialScheme,
    ShuffledExampleScheme,
    ShuffledScheme,
    cross_validation,
)
from brickutils.data._settings import config
from brickutils.data._streams.base import AbstractDataStream, DataStream

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "SVHN", "AbstractDataStream", "BinarizedMNIST",
    "ConcatenatedScheme", "ConstantScheme", "DataStream", "Dataset", "Digits", "H5PYDataset",
    "IndexableDataset", "IterableDataset", "IterationScheme", "SequentialExampleScheme",
    "SequentialScheme", "ShuffledExampleScheme", "ShuffledScheme", "Spiral", "SwissRoll",
    "TextFile", "as_stream", "config", "cross_validation",
]  # fmt: skip

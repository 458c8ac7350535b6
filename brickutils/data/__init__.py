"""Datasets, the schemes that order their examples, and streams of batches."""

from brickutils.data.datasets import Dataset, IndexableDataset, IterableDataset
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
from brickutils.data.streams import AbstractDataStream, DataStream
from brickutils.data.toy import Spiral, SwissRoll

__all__ = [
    "AbstractDataStream",
    "ConcatenatedScheme",
    "ConstantScheme",
    "DataStream",
    "Dataset",
    "IndexableDataset",
    "IterableDataset",
    "IterationScheme",
    "SequentialExampleScheme",
    "SequentialScheme",
    "ShuffledExampleScheme",
    "ShuffledScheme",
    "Spiral",
    "SwissRoll",
    "config",
    "cross_validation",
]

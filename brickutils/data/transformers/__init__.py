"""Streams that wrap other streams."""

from brickutils.data.transformers._augmenting import RandomCrop, RandomFlip
from brickutils.data.transformers._background import MultiProcessing
from brickutils.data.transformers._base import (
    AgnosticTransformer,
    AxisLabelsMismatchError,
    ExpectsAxisLabels,
    Transformer,
)
from brickutils.data.transformers._batching import Batch, Cache, Padding, Unpack
from brickutils.data.transformers._mapping import Filter, Mapping, SortMapping
from brickutils.data.transformers._sources import FilterSources, Merge, Rename
from brickutils.data.transformers._sourcewise import (
    AgnosticSourcewiseTransformer,
    Cast,
    Flatten,
    ForceFloatX,
    ScaleAndShift,
    SourcewiseTransformer,
    TimeMajor,
    ToBytes,
)
from brickutils.data.transformers.image import (
    ImagesFromBytes,
    MinimumImageDimensions,
    Random2DRotation,
    RandomFixedSizeCrop,
)
from brickutils.data.transformers.sequences import NGrams, Window

__all__ = [
    "AgnosticSourcewiseTransformer", "AgnosticTransformer", "AxisLabelsMismatchError", "Batch",
    "Cache", "Cast", "ExpectsAxisLabels", "Filter", "FilterSources", "Flatten", "ForceFloatX",
    "ImagesFromBytes", "Mapping", "Merge", "MinimumImageDimensions", "MultiProcessing", "NGrams",
    "Padding", "Random2DRotation", "RandomCrop", "RandomFixedSizeCrop", "RandomFlip", "Rename",
    "ScaleAndShift", "SortMapping", "SourcewiseTransformer", "TimeMajor", "ToBytes", "Transformer",
    "Unpack", "Window",
]  # fmt: skip

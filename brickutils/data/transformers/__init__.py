"""Streams that wrap other streams."""

from brickutils.data.transformers.base import (
    AgnosticTransformer,
    AxisLabelsMismatchError,
    ExpectsAxisLabels,
    Transformer,
)
from brickutils.data.transformers.batching import Batch, Cache, Padding, Unpack
from brickutils.data.transformers.mapping import Filter, Mapping, SortMapping
from brickutils.data.transformers.sources import FilterSources, Merge, Rename
from brickutils.data.transformers.sourcewise import (
    AgnosticSourcewiseTransformer,
    Cast,
    Flatten,
    ForceFloatX,
    ScaleAndShift,
    SourcewiseTransformer,
)

__all__ = [
    "AgnosticSourcewiseTransformer",
    "AgnosticTransformer",
    "AxisLabelsMismatchError",
    "Batch",
    "Cache",
    "Cast",
    "ExpectsAxisLabels",
    "Filter",
    "FilterSources",
    "Flatten",
    "ForceFloatX",
    "Mapping",
    "Merge",
    "Padding",
    "Rename",
    "ScaleAndShift",
    "SortMapping",
    "SourcewiseTransformer",
    "Transformer",
    "Unpack",
]

"""Common values for a dataset's ``default_transformers``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from brickutils.data.transformers._base import labels_of
from brickutils.data.transformers._sourcewise import Cast, ScaleAndShift, SourcewiseTransformer
from brickutils.data.transformers.image import ImagesFromBytes


def uint8_pixels_to_floatX(which_sources: Sequence[str]) -> tuple[Any, ...]:
    """Return the transformers that turn pixels from 0 to 255 into floatX from 0 to 1."""
    chosen = {"which_sources": which_sources}
    return (ScaleAndShift, [1 / 255, 0], chosen), (Cast, ["floatX"], chosen)


def rgb_images_from_encoded_bytes(which_sources: Sequence[str]) -> tuple[Any, ...]:
    """Return the transformers that decode image files, stored as vectors of uint8."""
    chosen = {"which_sources": which_sources}
    return (ToBytes, [], chosen), (ImagesFromBytes, [], chosen)


class ToBytes(SourcewiseTransformer):
    """Turns each example, an array, into its bytes."""

    def __init__(self, stream: Any, **kwargs: Any) -> None:
        kwargs.setdefault("produces_examples", stream.produces_examples)
        super().__init__(stream, **kwargs)
        if "axis_labels" not in kwargs:
            axes = ("bytes",) if self.produces_examples else ("batch", "bytes")
            chosen = {source: axes for source in self.sources if source in self.which_sources}
            self.axis_labels = labels_of(stream) | chosen

    def transform_source_example(self, example: Any, _: str) -> bytes:
        return np.asarray(example).tobytes()

    def transform_source_batch(self, batch: Any, _: str) -> list[bytes]:
        return [self.transform_source_example(example, _) for example in batch]

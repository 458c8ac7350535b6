"""Putting time first, as the recurrent and attention bricks expect it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from brickutils.data._arrays import is_ragged
from brickutils.data.transformers._base import labels_of
from brickutils.data.transformers._sourcewise import SourcewiseTransformer


class TimeMajor(SourcewiseTransformer):
    """Turns (batch, time, ...) into (time, batch, ...), in each of ``which_sources``.

    A mask is a source like any other: name it too, or leave ``which_sources`` out to turn all.
    """

    def __init__(
        self, data_stream: Any, which_sources: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        if data_stream.produces_examples:
            raise ValueError("TimeMajor needs batches, and got examples. Put Batch before it.")
        super().__init__(data_stream, False, which_sources, **kwargs)
        if "axis_labels" not in kwargs:
            self.axis_labels = {
                source: (*axes[:2][::-1], *axes[2:]) if source in self.which_sources else axes
                for source, axes in labels_of(data_stream).items()
            } or None

    def transform_source_batch(self, source_batch: Any, source_name: str) -> np.ndarray:
        if is_ragged(source_batch):
            raise ValueError(
                f"The sequences of {source_name!r} are not one array. Put Padding before TimeMajor."
            )
        batch = np.asarray(source_batch)
        if batch.ndim < 2:
            raise ValueError(
                f"{source_name!r} has the shape {batch.shape}, and so no time axis. "
                "Give TimeMajor which_sources= without it."
            )
        return np.ascontiguousarray(batch.swapaxes(0, 1))

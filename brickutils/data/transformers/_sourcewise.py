"""Transformers that change each of some sources by itself."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from brickutils._util.types import Data, Number
from brickutils.data._arrays import Examples, is_ragged, ragged
from brickutils.data._settings import config
from brickutils.data._streams.parts import labels_of, provided_to
from brickutils.data._streams.protocol import Upstream
from brickutils.data.transformers._base import AgnosticTransformer, Transformer

Term = Number | np.ndarray


class SourcewiseTransformer(Transformer):
    """The base of transformers that change some sources, each by itself, and pass the others on.

    A subclass defines `transform_source_example` or `transform_source_batch`.

    Args:
        data_stream: The stream to read from.
        produces_examples: True for a stream of single examples, and false for batches. ``None``
            means the same as ``data_stream``.
        which_sources: The names of the sources to change. ``None`` means all, labels included.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self,
        data_stream: Upstream,
        produces_examples: bool | None,
        which_sources: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, produces_examples, **kwargs)
        self.which_sources = data_stream.sources if which_sources is None else which_sources
        if isinstance(self.which_sources, str):
            self.which_sources = (self.which_sources,)
        # Default transformers name sources that their dataset may have been told to leave out.
        provided = provided_to(data_stream)
        others = [source for source in self.which_sources if source not in provided]
        self._check_sources(others, "which_sources", needed=False)

    def transform_source_example(self, source_example: Any, source_name: str) -> object:
        """Return what becomes of one source of one example."""
        return Transformer.transform_example(self, source_example)

    def transform_source_batch(self, source_batch: Any, source_name: str) -> object:
        """Return what becomes of one source of one batch."""
        return Transformer.transform_batch(self, source_batch)

    def transform_example(self, example: Data) -> Data:
        return self._apply(self.transform_source_example, example)

    def transform_batch(self, batch: Data) -> Data:
        return self._apply(self.transform_source_batch, batch)

    def _apply(self, method: Callable[[Any, str], Any], data: Data) -> Data:
        return tuple(
            method(item, source) if source in self.which_sources else item
            for source, item in zip(self.data_stream.sources, data, strict=False)
        )


class AgnosticSourcewiseTransformer(AgnosticTransformer, SourcewiseTransformer):
    """A sourcewise transformer that treats examples and batches alike."""

    def transform_any(self, data: Data) -> Data:
        return self._apply(self.transform_any_source, data)

    @abstractmethod
    def transform_any_source(self, source_data: Any, source_name: str) -> object:
        """Return what becomes of one source of an example or a batch."""


class Flatten(SourcewiseTransformer):
    """Makes each example a vector.

    Args:
        data_stream: The stream to read from.
        **kwargs: The options of `SourcewiseTransformer`. Without ``which_sources``, it acts on all
            sources.
    """

    def __init__(self, data_stream: Upstream, **kwargs: Any) -> None:
        super().__init__(data_stream, data_stream.produces_examples, **kwargs)
        if "axis_labels" not in kwargs:
            flat = ("feature",) if self.produces_examples else ("batch", "feature")
            labels = labels_of(data_stream)
            chosen = {x: flat for x in labels if x in self.which_sources and labels[x] is not None}
            self.axis_labels = (labels | chosen) or None

    def transform_source_example(self, source_example: ArrayLike, _: str) -> np.ndarray:
        return np.asarray(source_example).flatten()

    def transform_source_batch(self, source_batch: Examples, _: str) -> np.ndarray:
        if is_ragged(source_batch):
            return ragged([np.asarray(example).flatten() for example in source_batch])
        batch = np.asarray(source_batch)
        return batch.reshape(len(batch), math.prod(batch.shape[1:]))


class _Entrywise(AgnosticSourcewiseTransformer):
    """A transformer of each entry by itself, so that labels stay and batches may be ragged."""

    def __init__(self, data_stream: Upstream, **kwargs: Any) -> None:
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, data_stream.produces_examples, **kwargs)

    @abstractmethod
    def _transform_array(self, array: np.ndarray) -> np.ndarray: ...

    def transform_any_source(self, source_data: Any, _: str) -> object:
        if is_ragged(source_data):
            return ragged([self._transform_array(np.asarray(item)) for item in source_data])
        return self._transform_array(np.asarray(source_data))


class ScaleAndShift(_Entrywise):
    """Computes ``x · scale + shift``.

    Args:
        data_stream: The stream to read from.
        scale: The factor, such as ``1 / 255`` for pixels: a number, or an array that broadcasts.
        shift: What is added after that, likewise.
        **kwargs: The options of `SourcewiseTransformer`. Without ``which_sources``, it acts on all
            sources, but refuses to scale labels or a mask along with other sources.
    """

    _is_unchosen = False

    def __init__(self, data_stream: Upstream, scale: Term, shift: Term, **kwargs: Any) -> None:
        super().__init__(data_stream, **kwargs)
        self._is_unchosen = kwargs.get("which_sources") is None
        self.scale = scale
        self.shift = shift

    def transform_any(self, data: Data) -> Data:
        if self._is_unchosen and len(data) > 1:
            named = dict(zip(self.data_stream.sources, data, strict=False))
            others = tuple(name for name, x in named.items() if not self._is_label(name, x))
            if 0 < len(others) < len(named):
                self._on_labels([name for name in named if name not in others], others)
        return super().transform_any(data)

    def _is_label(self, name: str, data: Any) -> bool:
        """Whether it is a mask, or has one whole number for each example."""
        if name.endswith("mask") or is_ragged(data):
            return name.endswith("mask")
        array = np.asarray(data)
        return (
            array.dtype.kind in "iub" and math.prod(array.shape[not self.produces_examples :]) == 1
        )

    def _on_labels(self, labels: list[str], others: tuple[str, ...]) -> None:
        raise ValueError(
            f"{type(self).__name__} would also change {labels}, which look like labels or masks. "
            f"Name the sources to scale, as in which_sources={others}."
        )

    def _transform_array(self, array: np.ndarray) -> np.ndarray:
        if array.dtype.kind in "iu" and np.asarray(self.scale).dtype.kind in "iu":
            # Times a whole number, uint8 pixels would wrap around.
            array = array.astype(np.int64)
        # NumPy's own scalars, such as a mean, would turn float32 data into float64.
        terms = self.scale, self.shift
        scale, shift = (x.item() if isinstance(x, np.generic) else x for x in terms)
        return array * scale + shift


class Cast(_Entrywise):
    """Converts data to another dtype.

    Args:
        data_stream: The stream to read from.
        dtype: A NumPy dtype or its name, or ``"floatX"``.
        **kwargs: The options of `SourcewiseTransformer`. Without ``which_sources``, it acts on all
            sources.
    """

    def __init__(self, data_stream: Upstream, dtype: DTypeLike, **kwargs: Any) -> None:
        super().__init__(data_stream, **kwargs)
        self.dtype = np.dtype(config.floatX if str(dtype) == "floatX" else dtype).name

    def _transform_array(self, array: np.ndarray) -> np.ndarray:
        return array.astype(self.dtype, copy=False)


class ForceFloatX(_Entrywise):
    """Casts floating-point data to floatX, and leaves other data alone.

    Args:
        data_stream: The stream to read from.
        **kwargs: The options of `SourcewiseTransformer`. Without ``which_sources``, it acts on all
            sources.
    """

    def transform_any_source(self, source_data: Any, _: str) -> object:
        if isinstance(source_data, np.ndarray | np.generic):
            return super().transform_any_source(source_data, _)
        return source_data

    def _transform_array(self, array: np.ndarray) -> np.ndarray:
        return array.astype(config.floatX, copy=False) if array.dtype.kind == "f" else array


class ToBytes(SourcewiseTransformer):
    """Turns each example, an array, into its bytes.

    Args:
        stream: The stream to read from.
        **kwargs: The options of `SourcewiseTransformer`. Without ``which_sources``, it acts on all
            sources.
    """

    def __init__(self, stream: Upstream, **kwargs: Any) -> None:
        kwargs.setdefault("produces_examples", stream.produces_examples)
        super().__init__(stream, **kwargs)
        if "axis_labels" not in kwargs:
            axes = ("bytes",) if self.produces_examples else ("batch", "bytes")
            chosen = {source: axes for source in self.sources if source in self.which_sources}
            self.axis_labels = labels_of(stream) | chosen

    def transform_source_example(self, example: ArrayLike, _: str) -> bytes:
        return np.asarray(example).tobytes()

    def transform_source_batch(self, batch: Examples, _: str) -> list[bytes]:
        return [self.transform_source_example(example, _) for example in batch]


class TimeMajor(SourcewiseTransformer):
    """Turns (batch, time, ...) into (time, batch, ...), as the bricks for sequences need.

    Args:
        data_stream: A stream of batches of equally long sequences, as `Padding` gives.
        which_sources: The names of the sources to turn. A mask is a source like any other, so name
            it too. ``None`` means all.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self, data_stream: Upstream, which_sources: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        if data_stream.produces_examples:
            raise ValueError("TimeMajor needs batches, and got examples. Put Batch before it.")
        super().__init__(data_stream, False, which_sources, **kwargs)
        if "axis_labels" not in kwargs:
            self.axis_labels = {
                name: (*axes[:2][::-1], *axes[2:]) if axes and name in self.which_sources else axes
                for name, axes in labels_of(data_stream).items()
            } or None

    def transform_source_batch(self, source_batch: Examples, source_name: str) -> np.ndarray:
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

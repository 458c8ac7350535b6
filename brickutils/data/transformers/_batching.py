"""Transformers that make, split and pad batches."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from brickutils._util.types import Data
from brickutils.data._arrays import stacked
from brickutils.data._schemes import BatchSizeScheme
from brickutils.data._settings import config
from brickutils.data._streams.base import without_batch_axis
from brickutils.data._streams.parts import batch_size_of, epoch_length, indices_of, labels_of
from brickutils.data._streams.protocol import Request, Scheme, Upstream
from brickutils.data.transformers._base import Transformer


class Batch(Transformer):
    """Gathers examples into batches. Examples of different shapes give a vector of objects.

    Args:
        data_stream: A stream of single examples.
        iteration_scheme: What gives the size of each batch, such as ``ConstantScheme(32)``.
        strictness: What becomes of a last batch that is short: 0 keeps it, 1 drops it, and 2 is a
            ``ValueError``. A scheme with ``drop_last`` drops it in any case.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self, data_stream: Upstream, iteration_scheme: Scheme, strictness: int = 0, **kwargs: Any
    ) -> None:
        _check_stream(self, data_stream, examples=True)
        _check_scheme(self, iteration_scheme)
        if strictness not in (0, 1, 2):
            raise ValueError(f"strictness must be 0, 1 or 2; got {strictness!r}.")
        labels = {
            source: None if axes is None else ("batch", *axes)
            for source, axes in labels_of(data_stream).items()
        }
        kwargs.setdefault("axis_labels", labels or None)
        super().__init__(data_stream, iteration_scheme=iteration_scheme, **kwargs)
        self.strictness = 1 if getattr(iteration_scheme, "drop_last", False) else strictness

    def get_data(self, request: Request = None) -> tuple[np.ndarray, ...]:
        request = _size(self, request)
        examples = list(itertools.islice(self.child_epoch_iterator, request))
        if not examples or (len(examples) < request and self.strictness == 1):
            raise StopIteration
        if len(examples) < request and self.strictness == 2:
            raise ValueError(
                f"The last batch has {len(examples)} examples, not {request}. "
                "Pass strictness=0 to keep it, or 1 to drop it."
            )
        return tuple(stacked(source) for source in zip(*examples, strict=True))

    def epoch_length(self) -> int | None:
        lengths = [super().epoch_length()]
        examples = epoch_length(self.data_stream)
        if examples is not None and (size := batch_size_of(self.iteration_scheme)):
            lengths.append(examples // size if self.strictness else math.ceil(examples / size))
        return min((length for length in lengths if length is not None), default=None)


class Cache(Transformer):
    """Reads large batches, and hands their examples out in smaller ones.

    It reads at most one batch for each request, so it may give fewer examples than were asked for.

    Args:
        data_stream: A stream of the large batches.
        iteration_scheme: What gives the size of each small one, such as ``ConstantScheme(32)``.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    state_attributes = buffer_attributes = ("cache",)
    epoch_attributes = (*Transformer.epoch_attributes, "cache")

    def __init__(self, data_stream: Upstream, iteration_scheme: Scheme, **kwargs: Any) -> None:
        _check_stream(self, data_stream, examples=False)
        _check_scheme(self, iteration_scheme)
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, iteration_scheme=iteration_scheme, **kwargs)
        self.cache: list[list[Any]] = [[] for _ in self.sources]

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.cache = [[] for _ in self.sources]
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Request = None) -> tuple[np.ndarray, ...]:
        if len(self.cache[0]) < (request := _size(self, request)):
            filled = (batch for batch in self.child_epoch_iterator if len(batch[0]))
            for held, arrived in zip(self.cache, next(filled, ()), strict=False):
                held.extend(arrived)
        if not self.cache[0]:
            raise StopIteration
        batch = tuple(stacked(held[:request]) for held in self.cache)
        for held in self.cache:
            del held[:request]
        return batch


class Unpack(Transformer):
    """Splits batches into examples.

    Args:
        data_stream: A stream of batches.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    state_attributes, buffer_attributes = ("batch", "position"), ("batch",)
    epoch_attributes = (*Transformer.epoch_attributes, *state_attributes)

    def __init__(self, data_stream: Upstream, **kwargs: Any) -> None:
        _check_stream(self, data_stream, examples=False)
        kwargs.setdefault("axis_labels", without_batch_axis(labels_of(data_stream)) or None)
        super().__init__(data_stream, produces_examples=True, **kwargs)
        self.batch: Sequence[Any] = ((),)
        self.position = 0

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.batch, self.position = ((),), 0
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Request = None) -> Data:
        while self.position == len(self.batch[0]):
            # Emptied first, so that nothing is held once the epoch is over.
            self.batch, self.position = ((),), 0
            self.batch = self._next_from_child(request)
        self.position += 1
        return tuple(source[self.position - 1] for source in self.batch)

    def epoch_length(self) -> None:
        return None


class Padding(Transformer):
    """Pads the sequences of a batch with zeros, and puts ``{source}_mask`` after each source.

    A mask is (batch, time), with 1 at the real steps and 0 at the padding. Recurrent bricks take
    the time first, so `TimeMajor` usually follows.

    Args:
        data_stream: A stream of batches, whose examples may differ in length along their first
            axis.
        mask_sources: The sources to pad. ``None`` means all, so name them if there are labels too.
        mask_dtype: The dtype of the masks. ``None`` means floatX.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.

    >>> from brickutils.data import ConstantScheme, IterableDataset
    >>> words = IterableDataset({"words": [[7, 8], [9]]}).get_example_stream()
    >>> padded, mask = next(Padding(Batch(words, ConstantScheme(2))).get_epoch_iterator())
    >>> padded.tolist(), mask.tolist()
    ([[7, 8], [9, 0]], [[1.0, 1.0], [1.0, 0.0]])
    """

    def __init__(
        self,
        data_stream: Upstream,
        mask_sources: Sequence[str] | None = None,
        mask_dtype: DTypeLike | None = None,
        **kwargs: Any,
    ) -> None:
        _check_stream(self, data_stream, examples=False)
        super().__init__(data_stream, produces_examples=False, **kwargs)
        chosen = data_stream.sources if mask_sources is None else mask_sources
        self.mask_sources = (chosen,) if isinstance(chosen, str) else chosen
        self._check_sources(self.mask_sources, "mask_sources", needed=False)
        self.mask_dtype = np.dtype(mask_dtype or config.floatX).name
        names = ([x, f"{x}_mask"] if x in self.mask_sources else [x] for x in data_stream.sources)
        self._sources = tuple(itertools.chain.from_iterable(names))

    def transform_batch(self, batch: Data) -> Data:
        result: list[Any] = []
        for source, data in zip(self.data_stream.sources, batch, strict=False):
            result += self._padded(source, data) if source in self.mask_sources else [data]
        return tuple(result)

    def _padded(self, source: str, data: Iterable[ArrayLike]) -> list[np.ndarray]:
        sequences = [np.asarray(sequence) for sequence in data]
        if any(sequence.ndim == 0 for sequence in sequences):
            raise ValueError(f"{source!r} holds no sequences. Leave it out of mask_sources.")
        # An empty list has a float dtype and no further axes, so it has no say in either.
        filled = [sequence for sequence in sequences if len(sequence)] or sequences
        if len(shapes := {sequence.shape[1:] for sequence in filled}) != 1:
            raise ValueError(f"The items of the sequences in {source!r} differ in shape: {shapes}.")
        lengths = np.array([len(sequence) for sequence in sequences])
        mask = np.arange(lengths.max()) < lengths[:, None]
        items = np.concatenate(filled)
        padded = np.zeros(mask.shape + items.shape[1:], items.dtype)
        padded[mask] = items
        return [padded, mask.astype(self.mask_dtype)]


def _check_stream(transformer: Transformer, stream: Upstream, examples: bool) -> None:
    if stream.produces_examples != examples:
        needed, way = ("examples", "Unpack") if examples else ("batches", "Batch")
        raise ValueError(f"{type(transformer).__name__} needs a stream of {needed}. Use {way}.")


def _check_scheme(transformer: Transformer, scheme: Scheme) -> None:
    if not isinstance(scheme, BatchSizeScheme) and indices_of(scheme) is not None:
        raise ValueError(
            f"{type(transformer).__name__} needs a scheme of batch sizes, such as ConstantScheme; "
            f"got a {type(scheme).__name__}."
        )


def _size(transformer: Transformer, request: Any) -> int:
    if request is None:
        raise ValueError(f"{type(transformer).__name__} needs a batch size as its request.")
    return request

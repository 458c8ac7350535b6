"""Transformers that apply a user's function."""

from collections import OrderedDict, abc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brickutils._util.types import Data
from brickutils.data._streams.parts import labels_of
from brickutils.data._streams.protocol import Request, Upstream
from brickutils.data.transformers._base import Transformer


class Mapping(Transformer):
    """Applies a function of your own to each example or batch.

    Args:
        data_stream: The stream to read from.
        mapping: Takes a tuple with an item for each source, and returns such a tuple.
        add_sources: Names for the function's results, which then follow the old sources. With
            ``None``, the results replace them.
        mapping_accepts: ``list`` for a function of tuples, or ``dict`` for one that takes and
            returns dictionaries by source.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self,
        data_stream: Upstream,
        mapping: Callable[[Any], Any],
        add_sources: Sequence[str] | None = None,
        mapping_accepts: type = list,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, **kwargs)
        if mapping_accepts not in (list, dict):
            raise ValueError(f"mapping_accepts must be list or dict; got {mapping_accepts!r}.")
        self.mapping = mapping
        self.mapping_accepts = mapping_accepts
        self.add_sources = (add_sources,) if isinstance(add_sources, str) else add_sources
        if self.add_sources:
            self._sources = (*data_stream.sources, *self.add_sources)

    def get_data(self, request: Request = None) -> Data:
        data = self._next_from_child(request)
        if self.mapping_accepts is dict:
            result = self.mapping(OrderedDict(zip(self.data_stream.sources, data, strict=True)))
            if isinstance(result, abc.Mapping):
                result = tuple(result[source] for source in self.add_sources or self.sources)
        else:
            result = self.mapping(data)
        if self.add_sources:
            return (*data, *result)
        # Such as the result of `map` or `zip`, which what follows could read only once.
        return tuple(result) if isinstance(result, abc.Iterator) else result


class SortMapping:
    """A function for `Mapping` that sorts the examples within each batch.

    Args:
        key: Takes one example, as a tuple with an item for each source, and returns what to sort
            by, such as its length.
        reverse: Put the largest first.
    """

    def __init__(self, key: Callable[[Data], Any], reverse: bool = False) -> None:
        self.key = key
        self.reverse = reverse

    def unwatched_attributes(self) -> list[str]:
        """Return no names, so that a checkpoint also keeps any state of ``key``."""
        return []

    def __call__(self, batch: Data) -> Data:
        keys = [self.key(example) for example in zip(*batch, strict=True)]
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=self.reverse)
        return tuple(
            source[order] if isinstance(source, np.ndarray) else [source[i] for i in order]
            for source in batch
        )


class Filter(Transformer):
    """Keeps only some of the examples or batches.

    Args:
        data_stream: The stream to read from.
        predicate: Takes a tuple with an item for each source, and says whether to keep it.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    def __init__(
        self, data_stream: Upstream, predicate: Callable[[Data], object], **kwargs: Any
    ) -> None:
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, **kwargs)
        self.predicate = predicate

    def get_data(self, request: Request = None) -> Data:
        while not self.predicate(data := self._next_from_child(request)):
            pass
        return data

    def epoch_length(self) -> None:
        return None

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
    """Replaces each example or batch by ``mapping`` of it, a tuple with an item for each source.

    Args:
        add_sources: Names for the results, which then follow the old sources.
        mapping_accepts: ``list``, or ``dict`` for a mapping from and to dictionaries by source.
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
    """A mapping that sorts the examples of a batch by ``key`` of each example's tuple."""

    def __init__(self, key: Callable[[Data], Any], reverse: bool = False) -> None:
        self.key = key
        self.reverse = reverse

    def unwatched_attributes(self) -> list[str]:
        """None: a checkpoint is to find what ``key`` keeps."""
        return []

    def __call__(self, batch: Data) -> Data:
        keys = [self.key(example) for example in zip(*batch, strict=True)]
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=self.reverse)
        return tuple(
            source[order] if isinstance(source, np.ndarray) else [source[i] for i in order]
            for source in batch
        )


class Filter(Transformer):
    """Keeps the examples or batches for which ``predicate`` is true."""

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

"""Base classes that only early versions of Fuel had."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from brickutils.compat._fuel.old_streams import AgnosticSourcewiseTransformer, IterableDataset
from brickutils.data._streams.protocol import Upstream


class ContainerDataset(IterableDataset):
    """An `IterableDataset` whose ``sources`` may also name a bare container."""

    def __init__(
        self,
        container: Mapping[str, Iterable[object]] | Iterable[object],
        sources: Sequence[str] | None = None,
    ) -> None:
        if sources is not None and not isinstance(container, Mapping):
            if len(sources) != 1:
                raise ValueError(f"A bare container is one source; got the names {sources!r}.")
            container = {sources[0]: container}
        super().__init__(container, sources=sources)


class SingleMapping(AgnosticSourcewiseTransformer):
    """Applies the method `mapping` to each of ``which_sources``."""

    def __init__(
        self, data_stream: Upstream, which_sources: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_stream, None, which_sources, **kwargs)

    @abstractmethod
    def mapping(self, source: Any) -> object:
        """Return what becomes of one source of an example or a batch."""

    def transform_any_source(self, source_data: object, source_name: str) -> object:
        return self.mapping(source_data)

"""What all transformers share."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from brickutils._util.state import State
from brickutils._util.types import Data
from brickutils.data._streams.base import AbstractDataStream
from brickutils.data._streams.parts import epoch_length, produces_examples_of, state_of
from brickutils.data._streams.protocol import Request, Upstream
from brickutils.data._streams.state import mismatch

logger = logging.getLogger(__name__)


class AxisLabelsMismatchError(ValueError):
    """A source's axes are not those that a transformer works on."""


class ExpectsAxisLabels:
    """A mixin for transformers that need a source's axes in a certain order."""

    _unlabelled_sources: tuple[str, ...] = ()

    def verify_axis_labels(
        self, expected: Sequence[str], actual: Sequence[str] | None, source_name: str
    ) -> None:
        """Raise unless the labels are as ``expected``. Where there are none, log that once."""
        name, told = type(self).__name__, self._unlabelled_sources
        if actual is not None and "" in actual and set(actual) <= {"", "batch"}:
            actual = None  # An HDF5 file gives empty labels where it has none.
        if actual is None and source_name not in told:
            self._unlabelled_sources = (*told, source_name)
            logger.warning("%s assumes that %r has the axes %s.", name, source_name, expected)
        elif actual is not None and tuple(actual) != tuple(expected):
            raise AxisLabelsMismatchError(
                f"{name} needs {source_name!r} to have the axes {tuple(expected)}; "
                f"it has {tuple(actual)}."
            )


class Transformer(AbstractDataStream):
    """The base of streams that change what another stream gives.

    A subclass defines `transform_example` or `transform_batch`. For full control it defines
    `get_data`, and reads from ``child_epoch_iterator``.

    Args:
        data_stream: The stream to read from.
        produces_examples: True if this stream gives single examples, and false for batches. With
            ``None``, its scheme decides, or else it gives what ``data_stream`` does.
        **kwargs: ``axis_labels``, the names of each source's axes in what this stream gives, and
            for a subclass that takes requests, ``iteration_scheme``.
    """

    child_epoch_iterator: Any = None
    _sources: Sequence[str] | None = None
    _handled: Sequence[str] = ("data_stream",)
    epoch_attributes: Sequence[str] = ("child_epoch_iterator",)

    def __init__(self, data_stream: Upstream, produces_examples: bool | None = None, **kwargs: Any):
        super().__init__(**kwargs)
        if not hasattr(data_stream, "get_epoch_iterator"):
            raise TypeError(
                f"{type(self).__name__} wraps a stream, not a {type(data_stream).__name__}. "
                "Make one of a dataset with DataStream."
            )
        self.data_stream = data_stream
        if produces_examples is not None:
            self.produces_examples = produces_examples
        elif not self.iteration_scheme and self._produces_examples is None:
            self._produces_examples = produces_examples_of(data_stream)

    @property
    def sources(self) -> Sequence[str]:
        """The names of the items of each example or batch; by default, the wrapped stream's."""
        return self.data_stream.sources if self._sources is None else self._sources

    @sources.setter
    def sources(self, sources: Sequence[str]) -> None:
        self._sources = sources

    def close(self) -> None:
        self.data_stream.close()

    def reset(self) -> None:
        self.data_stream.reset()

    def next_epoch(self) -> None:
        self.data_stream.next_epoch()

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.child_epoch_iterator = self.data_stream.get_epoch_iterator()
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Request = None) -> Data:
        data = self._next_from_child(request)
        if self.produces_examples != self.data_stream.produces_examples:
            raise NotImplementedError(
                f"{type(self).__name__} turns examples into batches or back, so it must define "
                "get_data."
            )
        transform = self.transform_example if self.produces_examples else self.transform_batch
        return transform(data)

    def transform_example(self, example: Data) -> Data:
        """Return what becomes of one example."""
        raise NotImplementedError(f"{type(self).__name__} takes batches. Put a Batch before it.")

    def transform_batch(self, batch: Data) -> Data:
        """Return what becomes of one batch."""
        raise NotImplementedError(f"{type(self).__name__} takes examples. Put it before the Batch.")

    def epoch_length(self) -> int | None:
        return super().epoch_length() if self.iteration_scheme else epoch_length(self.data_stream)

    def state_dict(self) -> State:
        if self.child_epoch_iterator is None:
            return {**super().state_dict(), "data_stream": state_of(self.data_stream)}
        return {**super().state_dict(), "child_epoch_iterator": state_of(self.child_epoch_iterator)}

    def load_state_dict(self, state: State) -> None:
        if "data_stream" in state:
            self.child_epoch_iterator = None
            self.data_stream.load_state_dict(state["data_stream"])
        elif "child_epoch_iterator" not in state:
            raise mismatch(self)
        else:
            self.child_epoch_iterator = self.data_stream.get_epoch_iterator()
            self.child_epoch_iterator.load_state_dict(state["child_epoch_iterator"])
        super().load_state_dict(state)

    def _next_from_child(self, request: Request) -> Data:
        if request is not None:
            raise ValueError(f"{type(self).__name__} takes no requests, so give it no scheme.")
        return next(self.child_epoch_iterator)

    def _check_sources(self, names: Sequence[str], argument: str, *, needed: bool = True) -> None:
        """Refuse unknown sources. Those that are not ``needed`` are `_unpaired`."""
        known = tuple(self.data_stream.sources)
        if isinstance(names, str) or not set(names) <= set(known):
            name = type(self).__name__
            message = f"{name} got {argument}={names!r}. Choose a tuple from {known}."
            if needed:
                raise ValueError(message)
            self._unpaired(message)


class AgnosticTransformer(Transformer):
    """A transformer that treats examples and batches alike, in `transform_any`."""

    @abstractmethod
    def transform_any(self, data: Data) -> Data:
        """Return what becomes of an example or a batch."""

    def transform_example(self, example: Data) -> Data:
        return self.transform_any(example)

    def transform_batch(self, batch: Data) -> Data:
        return self.transform_any(batch)

"""Streams: a dataset and a scheme together, read epoch by epoch."""

import copy
import functools
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from types import FunctionType, GeneratorType
from typing import Any

from brickutils._state.kinds import is_users
from brickutils._util.state import State, Stateful, UnsavableStateError
from brickutils._util.types import Data
from brickutils.data._streams.cursor import Cursor
from brickutils.data._streams.iterator import DataIterator, Requests
from brickutils.data._streams.parts import epoch_length, state_of
from brickutils.data._streams.protocol import AxisLabels, Readable, Request, Scheme, Upstream
from brickutils.data._streams.state import Resumable, begin_watching, check_storable, mismatch


def _watched(start_epoch: Callable[..., Any]) -> Callable[..., Any]:
    """Reading starts with this method, so what it changes must already count as state."""

    @functools.wraps(start_epoch)
    def get_epoch_iterator(self: "AbstractDataStream", *args: Any, **kwargs: Any) -> Iterator[Any]:
        if self._watch is None:
            begin_watching(self)
        return start_epoch(self, *args, **kwargs)

    return get_epoch_iterator


class AbstractDataStream(Resumable, ABC):
    """The base of streams, which give examples or batches as tuples with an item for each source.

    Args:
        iteration_scheme: What makes the requests that `get_data` is given. With ``None``, it is
            given no request.
        axis_labels: The names of each source's axes, by source. With ``None`` they are unknown.
    """

    iteration_scheme: Scheme | None = None
    axis_labels: AxisLabels | None = None
    _produces_examples: bool | None = None

    def __init__(
        self, iteration_scheme: Scheme | None = None, axis_labels: AxisLabels | None = None
    ) -> None:
        self.iteration_scheme = iteration_scheme
        self.axis_labels = axis_labels

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(start_epoch := vars(cls).get("get_epoch_iterator"), FunctionType):
            cls.get_epoch_iterator = _watched(start_epoch)  # type: ignore[method-assign]

    @property
    def produces_examples(self) -> bool:
        """Whether the stream gives single examples, as opposed to batches."""
        if self._produces_examples is not None:
            return self._produces_examples
        if not self.iteration_scheme:
            raise ValueError(f"{type(self).__name__} has no scheme. Set its produces_examples.")
        return self.iteration_scheme.requests_examples

    @produces_examples.setter
    def produces_examples(self, value: bool) -> None:
        if self.iteration_scheme:
            raise ValueError("The iteration scheme decides produces_examples; it cannot be set.")
        self._produces_examples = value

    def get_data(self, request: Request = None) -> Data:
        """Return the next example or batch. ``StopIteration`` ends the epoch."""
        raise NotImplementedError(f"{type(self).__name__} must define get_data.")

    def reset(self) -> None:
        """Start again from the beginning."""

    def close(self) -> None:
        """Release files and the like."""

    def next_epoch(self) -> None:
        """Move on to the next epoch."""

    @abstractmethod
    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        """Start an epoch, and return its iterator."""
        requests = Requests(self.iteration_scheme) if self.iteration_scheme else None
        return DataIterator(self, requests, as_dict)

    def iterate_epochs(self, as_dict: bool = False) -> Iterator[Iterator[Any]]:
        """Yield the iterator of one epoch after another, without end."""
        while True:
            yield self.get_epoch_iterator(as_dict=as_dict)

    def epoch_length(self) -> int | None:
        """Return how many items an epoch is expected to have, where that is known."""
        return epoch_length(self.iteration_scheme)

    def _unpaired(self, message: str) -> None:
        """Act on sources and data that do not pair up."""
        raise ValueError(message)


class DataStream(AbstractDataStream):
    """Reads a dataset, epoch after epoch.

    Args:
        dataset: The `Dataset` to read.
        **kwargs: ``iteration_scheme``, such as a `ShuffledScheme`, which says what to read; without
            one, the stream gives example after example. ``axis_labels`` replaces those of the
            dataset.

    >>> from brickutils.data import IndexableDataset, SequentialScheme
    >>> stream = DataStream(IndexableDataset({"x": "abc"}), iteration_scheme=SequentialScheme(3, 2))
    >>> list(stream.get_epoch_iterator(as_dict=True))
    [{'x': ['a', 'b']}, {'x': ['c']}]
    """

    _sources: Sequence[str] | None = None
    state_attributes = ("is_fresh",)
    _handled = ("data_state",)

    def __init__(self, dataset: Readable, **kwargs: Any) -> None:
        kwargs.setdefault("axis_labels", dataset.axis_labels and dict(dataset.axis_labels))
        super().__init__(**kwargs)
        # If `as_stream` has made it: by source, the columns of the frames that it reads.
        self._frame_columns: dict[str, tuple[str, ...]] | None = None
        if not self.iteration_scheme:
            self._produces_examples = True
        if self.produces_examples:
            self.axis_labels = without_batch_axis(self.axis_labels)
        self.dataset = dataset
        self.data_state: Any = dataset.open()
        self.is_fresh = True

    @classmethod
    def default_stream(cls, dataset: Any, **kwargs: Any) -> Upstream:
        """Return a stream of ``dataset``, wrapped in the dataset's default transformers."""
        return dataset.apply_default_transformers(cls(dataset, **kwargs))

    @property
    def sources(self) -> Sequence[str]:
        """The names of the items of each example or batch."""
        return self.dataset.sources if self._sources is None else self._sources

    @sources.setter
    def sources(self, sources: Sequence[str]) -> None:
        self._sources = sources

    def get_data(self, request: Request = None) -> Data:
        return self.dataset.get_data(self.data_state, request)

    def close(self) -> None:
        self.data_state = self.dataset.close(self.data_state)
        self.is_fresh = False

    def reset(self) -> None:
        self.data_state = self.dataset.reset(self.data_state)
        self.is_fresh = True

    def next_epoch(self) -> None:
        self.data_state = self.dataset.next_epoch(self.data_state)

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        if not self.is_fresh:
            self.next_epoch()
        self.is_fresh = False
        return super().get_epoch_iterator(as_dict)

    def epoch_length(self) -> int | None:
        if self.iteration_scheme:
            return super().epoch_length()
        count = getattr(self.dataset, "num_examples", None)
        return int(float(count)) if isinstance(count, Real) and math.isfinite(count) else None

    def state_dict(self) -> State:
        between_epochs = (getattr(self.dataset, name) for name in ("open", "reset", "next_epoch"))
        if isinstance(self.data_state, Cursor) and any(map(is_users, between_epochs)):
            name = type(self.dataset).__name__
            raise UnsavableStateError(f"{name} may give other data each time that it is opened")
        if issubclass(type(self.data_state), Stateful):
            return {**super().state_dict(), "data_state": state_of(self.data_state)}
        check_storable(self.data_state, f"what {type(self.dataset).__name__}.open gave")
        return {**super().state_dict(), "data_state": copy.deepcopy(self.data_state)}

    def unwatched_attributes(self) -> list[str]:
        carries_on = is_users(self.dataset.reset) or is_users(self.dataset.next_epoch)
        return [*super().unwatched_attributes(), *([] if carries_on else ["data_state"])]

    def load_state_dict(self, state: State) -> None:
        if "data_state" not in state:
            raise mismatch(self)
        if self.data_state is None and state["data_state"] is not None:
            self.data_state = self.dataset.open()
        super().load_state_dict(state)
        if state["data_state"] is None or not issubclass(type(self.data_state), Stateful):
            self.data_state = copy.deepcopy(state["data_state"])
        else:
            self.data_state.load_state_dict(state["data_state"])

    def __getstate__(self) -> State:
        state = dict(vars(self))
        if self.is_fresh and isinstance(self.data_state, GeneratorType | io.IOBase):
            # These cannot be pickled, but nothing has been read, so the copy can open its own.
            del state["data_state"]
        return state

    def __setstate__(self, state: State) -> None:
        vars(self).update(state)
        if "data_state" not in state:
            self.data_state = self.dataset.open()


def without_batch_axis(axis_labels: AxisLabels | None) -> AxisLabels | None:
    """Return the axis labels of one example, given those of a batch."""
    return axis_labels and {
        source: labels and tuple(label for label in labels if label != "batch")
        for source, labels in axis_labels.items()
    }

"""The streams that `optimize` trains on."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.state import State, UnsavableStateError
from brickutils._util.types import Batch
from brickutils.data._arrays import stacked
from brickutils.data._streams.parts import epoch_length, state_of
from brickutils.data._streams.protocol import Stream
from brickutils.engine._dtypes import floatx


class WholeData:
    """For a model that holds its own data: each epoch is one batch, without sources."""

    sources = ()

    def get_epoch_iterator(self, as_dict: bool = True) -> Iterator[Batch]:
        return _Epoch({}, None)

    def epoch_length(self) -> int:
        return 1


class Peeked:
    """``data_stream``, whose first batch is known before training and is still trained on."""

    # Its parts have been watched since before they gave that batch.
    has_begun = True

    def __init__(self, data_stream: Stream) -> None:
        if not isinstance(data_stream, Stream):
            raise TypeError(
                f"data_stream must be a stream, such as a DataStream; got {data_stream!r:.80}."
            )
        self.data_stream: Any = data_stream
        iterator = data_stream.get_epoch_iterator(as_dict=True)
        if (first := next(iterator, None)) is None:
            raise ValueError("The data stream gives no batch.")
        self.first: Batch = first
        self.opened: _Epoch | None = _Epoch(self.first, iterator)

    def unwatched_attributes(self) -> list[str]:
        """The first batch is data."""
        return ["first"]

    @property
    def sources(self) -> Sequence[str]:
        return self.data_stream.sources

    def get_epoch_iterator(self, as_dict: bool = True) -> Iterator[Batch]:
        opened, self.opened = self.opened, None
        return opened or self.data_stream.get_epoch_iterator(as_dict=as_dict)

    def epoch_length(self) -> int | None:
        return epoch_length(self.data_stream)


class _Epoch(Iterator[Batch]):
    """``first``, and then the ``rest`` if there is any. Its state is that of the rest."""

    def __init__(self, first: Batch, rest: Any) -> None:
        self._first: Batch | None = first
        self._rest = rest

    def __next__(self) -> Batch:
        if self._first is not None:
            batch, self._first = self._first, None
            return batch
        return next(self._rest or iter(()))

    def state_dict(self) -> State:
        if self._rest is None:
            return {"is_over": self._first is None}
        if self._first is not None:
            raise UnsavableStateError("its first batch has been read and not yet trained on")
        return state_of(self._rest)

    def load_state_dict(self, state: State) -> None:
        if self._rest is not None:
            self._rest.load_state_dict(state)
        if self._rest is not None or state["is_over"]:
            self._first = None


def inputs_for(model: Callable[..., object], given: int, batch: Batch) -> dict[str, Variable]:
    """Return an input for each source that ``model`` takes after ``given`` positional arguments."""
    arguments = list(inspect.signature(model).parameters.values())
    positional = [x for x in arguments if x.kind <= x.POSITIONAL_OR_KEYWORD]
    named = [*positional[given:], *(x for x in arguments if x.kind == x.KEYWORD_ONLY)]
    takes_all = any(x.kind == x.VAR_KEYWORD for x in arguments)
    sources = [name for name in batch if takes_all or name in {x.name for x in named}]
    missing = [x.name for x in named if x.default is x.empty and x.name not in batch]
    if missing or not sources:
        raise ValueError(
            f"The stream has the sources {list(batch)}, and the model takes "
            f"{missing or [x.name for x in named]}. Name its arguments after the sources, or "
            "rename those with Rename."
        )
    return {name: _input(name, batch[name]) for name in sources}


def _input(name: str, example: Any) -> Variable:
    array = stacked(example)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"The source {name!r} is no array of numbers. If its rows differ in length, pad it "
            "with Padding."
        )
    dtype = floatx() if array.dtype.kind == "f" else array.dtype.name
    return pt.tensor(name, dtype=dtype, shape=(None,) * array.ndim)

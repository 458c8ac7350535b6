"""Where in a stream its reader is, in a form that a new process can go back to."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any

from brickutils.data.state import state_of
from brickutils.util.state import State, UnsavableStateError

logger = logging.getLogger(__name__)


class Position:
    """Counts what has been read, so that a stream that cannot save its state can be replayed.

    Attributes:
        epochs: How many epochs have been opened.
        batches: How many batches the last of them has given; ``None`` once it is over.
    """

    def __init__(self) -> None:
        self.epochs = 0
        self.batches: Any = 0

    def state_dict(self, stream: Any, iterator: Iterator[Any] | None = None) -> State:
        """Return the position, with the state of ``iterator`` or else ``stream`` if it has one."""
        state = {"stream": describe(stream), "epochs": self.epochs, "batches": self.batches}
        try:
            if iterator is None:
                return {**state, "at_rest": state_of(stream)}
            return {**state, "iterator": state_of(iterator)}
        except UnsavableStateError as error:
            return {**state, "replayed_because": str(error)}

    def load_state_dict(self, state: State, stream: Any) -> Iterator[Any] | None:
        """Bring a new ``stream`` to the position, and return the iterator of its epoch."""
        self.epochs, self.batches = state["epochs"], state["batches"]
        iterator: Any = None
        if "at_rest" in state:
            stream.load_state_dict(state["at_rest"])
        elif "iterator" in state:
            iterator = stream.get_epoch_iterator(as_dict=True)
            iterator.load_state_dict(state["iterator"])
        elif self.epochs:
            logger.warning(
                "Reading the stream again up to epoch %d, since %s. Give it state_dict and "
                "load_state_dict to save that time.",
                self.epochs,
                state["replayed_because"],
            )
            for limit in [None] * (self.epochs - 1) + [self.batches]:
                iterator = stream.get_epoch_iterator(as_dict=True)
                read = sum(1 for _ in itertools.islice(iterator, limit))
            if limit is not None and read < limit:
                raise ValueError(
                    f"The run was saved after {limit} batches of an epoch that now has {read}."
                )
        return iterator


def describe(stream: Any) -> str:
    """Name the classes that make up ``stream``, to tell whether a saved position is its own."""
    inner = getattr(stream, "data_streams", None) or [getattr(stream, "data_stream", None)]
    parts = [describe(part) for part in inner if part is not None]
    own = (getattr(stream, name, None) for name in ("dataset", "iteration_scheme"))
    parts += [type(part).__name__ for part in own if part is not None]
    return f"{type(stream).__name__}({', '.join(parts)})"

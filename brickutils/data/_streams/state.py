"""How datasets, schemes and streams save the position that they have reached."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from brickutils._state.changes import Spot
from brickutils._state.kinds import is_users
from brickutils._state.reaching import Part
from brickutils._state.watch import Watch, unstored
from brickutils._util.state import Declaring, State, Stateful, UnsavableStateError, is_plain
from brickutils.data._streams.parts import parts_by_name, parts_of, state_of

# While examples may not be stored: the spots that are known to hold none.
_stored: ContextVar[Collection[Spot] | None] = ContextVar("stored", default=None)


class Resumable(Declaring):
    """A `Stateful` dataset, scheme or stream.

    Its state is what ``state_attributes`` name, that of its parts, and whatever else has changed
    since it was first read: in a user's subclass, or behind a function that it was given. If that
    is no plain data, as a Python generator is not, it raises `UnsavableStateError`.
    """

    is_watched_at_rest = True
    epoch_attributes: Sequence[str] = ()
    # Those of ``state_attributes`` that hold examples.
    buffer_attributes: Sequence[str] = ()
    # Those that are loaded on first use, which must not count as a change.
    lazy_attributes: Sequence[str] = ()
    # The parts whose state a subclass's own methods see to.
    _handled: Sequence[str] = ()
    _watch: Watch | None = None

    def state_dict(self) -> State:
        """Return the state as plain data."""
        for name in self.buffer_attributes:
            check_storable(getattr(self, name), f"{type(self).__name__}.{name}")
        entries = self._own_watch().entries(_stored.get())
        if reasons := unstored(entries):
            raise UnsavableStateError(reasons[0])
        parts = {name: [state_of(x) for x in found] for name, found in self._saved_parts().items()}
        return {**super().state_dict(), "parts": parts, "changes": entries}

    def load_state_dict(self, state: State) -> None:
        """Go back to ``state``, which an object made in the same way has saved."""
        watch, parts = self._own_watch(), self._saved_parts()
        counts = {name: len(found) for name, found in state.get("parts", {}).items()}
        if "changes" not in state or counts != {name: len(found) for name, found in parts.items()}:
            raise mismatch(self)
        for name, found in parts.items():
            for part, saved in zip(found, state["parts"][name], strict=True):
                part.load_state_dict(saved)
        watch.load(state["changes"])
        super().load_state_dict(state)

    def unwatched_attributes(self) -> list[str]:
        """Return the attributes that mean nothing between two epochs."""
        is_ours = not is_users(getattr(type(self), "get_epoch_iterator", Resumable))
        return ["_watch", *(self.epoch_attributes if is_ours else ())]

    def start_watching(self) -> None:
        """Take this part, as it is now, for what the script has made."""
        for name in self.lazy_attributes:
            getattr(self, name)
        own = (*self.state_attributes, *self.epoch_attributes, *self._handled, *self._saved_parts())
        self._watch = Watch({type(self).__name__: Part(self, own, is_asked=False)}, reads_data=True)

    def _own_watch(self) -> Watch:
        if self._watch is None:
            begin_watching(self)
        assert self._watch is not None
        return self._watch

    def _saved_parts(self) -> dict[str, list[Stateful]]:
        held = [(name, x) for name, x in parts_by_name(self).items() if name not in self._handled]
        return {name: xs for name, xs in held if all(issubclass(type(x), Stateful) for x in xs)}


def begin_watching(stream: object) -> None:
    for part in parts_of(stream):
        if isinstance(part, Resumable) and part._watch is None:
            part.start_watching()


@contextmanager
def without_examples(stored: Collection[Spot] = ()) -> Iterator[None]:
    """Inside the block, a state that would hold examples raises `UnsavableStateError`."""
    token = _stored.set(stored)
    try:
        yield
    finally:
        _stored.reset(token)


def stores_examples() -> bool:
    return _stored.get() is None


def check_storable(value: object, name: str) -> None:
    """Raise `UnsavableStateError` unless ``value`` may go into the state."""
    if not is_plain(value, np.inf):
        raise UnsavableStateError(f"{name}, a {type(value).__name__}, is not plain data")
    if not stores_examples() and _has_rows(value):
        raise UnsavableStateError(f"{name} holds examples")


def _has_rows(value: Any) -> bool:
    """Whether ``value`` is more than a few counters."""
    if isinstance(value, dict):
        return any(map(_has_rows, value.values()))
    if isinstance(value, list | tuple):
        return not all(isinstance(x, list | tuple) and not x for x in value)
    return isinstance(value, str | bytes | set) or bool(np.ndim(value))


def mismatch(part: object) -> ValueError:
    """Return the error for a state that was saved by something other than ``part``."""
    return ValueError(
        f"{type(part).__name__} is not made as the saved one was. "
        "Build the stream as it was then, or start the data afresh."
    )

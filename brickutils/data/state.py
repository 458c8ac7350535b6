"""How datasets, schemes and streams save the position that they have reached."""

import copy
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, Self

import numpy as np

from brickutils.util.state import (
    GENERATORS,
    State,
    UnsavableStateError,
    generator_state,
    generators_of,
    is_plain,
    restore_generator,
)

# The ids of the objects whose state is being gathered, outermost first.
_enclosing: ContextVar[tuple[int, ...]] = ContextVar("enclosing", default=())


class Resumable:
    """Saves and restores what changes as data is read.

    That is the state of random generators and of other resumable attributes. Of a user's subclass
    it is also every attribute of plain data. One that holds anything else, such as an open file,
    raises `UnsavableStateError` unless it defines these two methods itself.
    """

    # Plain attributes that change, and attributes that a subclass's own methods see to.
    _changing: Sequence[str] = ()
    _handled: Sequence[str] = ()
    # Attributes that decide the data, so that they may not be passed over.
    _essential: Sequence[str] = ("dataset", "iteration_scheme")

    def state_dict(self) -> State:
        """Return the state as plain data."""
        state: State = {}
        for name, value in vars(self).items():
            if name in self._handled:
                continue
            if parts := _parts(value):
                state[name] = {"parts": [_state_of(part) for part in parts]}
            elif name in self._changing or self._may_change(name, value):
                if not (
                    is_plain(value, sys.maxsize) if name in self._changing else is_plain(value)
                ):
                    raise UnsavableStateError(f"{type(self).__name__}.{name} is not plain data")
                state[name] = {"value": copy.deepcopy(value)}
            elif name in self._essential and value is not None:
                raise UnsavableStateError(f"{type(self).__name__}.{name} has no state_dict method")
        return state

    def load_state_dict(self, state: State) -> None:
        """Go back to ``state``, which an object made in the same way has saved."""
        for name, saved in state.items():
            if name in self._handled:
                continue
            if not isinstance(saved, dict) or not saved.keys() & {"value", "parts"}:
                raise mismatch(self)
            if "value" in saved:
                setattr(self, name, copy.deepcopy(saved["value"]))
                continue
            parts = _parts(getattr(self, name, None))
            if len(parts) != len(saved["parts"]):
                raise mismatch(self)
            for part, part_state in zip(parts, saved["parts"], strict=True):
                if isinstance(part, GENERATORS):
                    restore_generator(part, part_state)
                else:
                    part.load_state_dict(part_state)

    def _may_change(self, name: str, value: Any) -> bool:
        return is_users(type(self)) and not (callable(value) or isinstance(value, range | np.dtype))


def mismatch(part: Any) -> ValueError:
    """Return the error for a state that was saved by something other than ``part``."""
    return ValueError(
        f"{type(part).__name__} is not made as the saved one was. "
        "Build the stream as it was then, or start the data afresh."
    )


def is_users(definition: Any) -> bool:
    """Whether a class or a function is defined outside brickutils."""
    return not definition.__module__.startswith("brickutils.")


def renews(dataset: Any) -> bool:
    """Whether a user's code runs between the epochs of ``dataset``."""
    return any(is_users(getattr(dataset, method)) for method in ("open", "reset", "next_epoch"))


def state_of(part: Any) -> State:
    """Return the ``state_dict`` of ``part``, which may have none."""
    if not hasattr(part, "state_dict"):
        raise UnsavableStateError(f"{type(part).__name__} has no state_dict method")
    return part.state_dict()


def _state_of(part: Any) -> Any:
    if isinstance(part, GENERATORS):
        return generator_state(part)
    if id(part) in _enclosing.get():
        raise UnsavableStateError(f"{type(part).__name__} is held by one of its own parts")
    token = _enclosing.set((*_enclosing.get(), id(part)))
    try:
        return part.state_dict()
    finally:
        _enclosing.reset(token)


def _is_resumable(value: Any) -> bool:
    # Asked of the class, as a dictionary that offers its keys as attributes raises KeyError.
    return hasattr(type(value), "load_state_dict")


def _parts(value: Any) -> list[Any]:
    """Return the generators and the resumable objects that an attribute consists of."""
    if isinstance(value, GENERATORS) or _is_resumable(value):
        return [value]
    if isinstance(value, list | tuple) and all(map(_is_resumable, value)):
        return list(value)
    if not callable(value):
        return []
    owner = getattr(value, "__self__", value)
    if isinstance(owner, (type, FunctionType, ModuleType, *GENERATORS)) or not hasattr(
        owner, "__dict__"
    ):
        return generators_of(value)
    return [*generators_of(value), _Counters(owner)]


@dataclass
class _Counters:
    """The whole numbers that a callable object holds, such as how often it was called."""

    owner: Any

    def state_dict(self) -> State:
        return {name: value for name, value in vars(self.owner).items() if type(value) is int}

    def load_state_dict(self, state: State) -> None:
        vars(self.owner).update(state)


class Cursor(Iterator[Any]):
    """An iterator that knows its position, over something that always iterates alike.

    It is restored, and unpickled, by skipping to that position.
    """

    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterable = iterable
        self.position = 0
        self._iterator: Iterator[Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._iterator is None:
            self._iterator = skipped(self.iterable, self.position)
        item = next(self._iterator)
        self.position += 1
        return item

    def close(self) -> None:
        """Let go of whatever the iteration holds open."""
        self._iterator = None

    def state_dict(self) -> State:
        if not getattr(self.iterable, "repeats", True):
            raise UnsavableStateError("an iterable that is no sequence may differ by epoch")
        return {"position": self.position}

    def load_state_dict(self, state: State) -> None:
        self.position, self._iterator = state["position"], None

    def __getstate__(self) -> State:
        # What can be read only once keeps its own position, and must not be skipped again.
        once = getattr(self.iterable, "runs_out", False)
        return {**vars(self), "_iterator": self._iterator if once else None}


def skipped(iterable: Iterable[Any], count: int) -> Iterator[Any]:
    """Return an iterator over ``iterable`` that has been asked for ``count`` items."""
    iterator = iter(iterable)
    next(itertools.islice(iterator, count, count), None)
    return iterator


def is_sequence(value: Any) -> bool:
    """Whether ``value`` is sure to give the same items each time."""
    return isinstance(value, Sequence | np.ndarray)

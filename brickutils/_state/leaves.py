"""Objects that change in place and as a whole: arrays, generators, iterators and large tables."""

import copy
import inspect
import itertools
import operator
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from types import GeneratorType
from typing import Any, NoReturn

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.digests import digest
from brickutils._state.kinds import draws_unseen
from brickutils._util.state import (
    GENERATORS,
    State,
    UnsavableStateError,
    generator_state,
    is_plain,
    restore_generator,
)

# Up to this size, what a leaf held at first is kept, so that it can be put back.
_KEPT_BYTES = 2**20
NOT_KEPT = object()


class Leaf:
    """An object that can only be told to have changed, such as a table of another library."""

    # Whether what it holds may be a stream's examples.
    may_be_examples = True

    def __init__(self, subject: Any, path: str, sampled_over: float) -> None:
        self.subject, self.path, self.sampled_over = subject, path, sampled_over
        self.start = self.fingerprint()
        self.first = self._copy_if_small()

    def fingerprint(self) -> object:
        """Return plain data that differs when the content does."""
        return digest(self.subject, self.sampled_over)

    def has_changed(self) -> bool:
        return bool(self.fingerprint() != self.start)

    def content(self) -> object:
        """Return what `load` takes."""
        raise UnsavableStateError(f"a {type(self.subject).__name__} is not plain data")

    def load(self, content: Any) -> None:
        """Give the object this content, in place."""

    def _copy_if_small(self) -> object:
        return NOT_KEPT


class Array(Leaf):
    def content(self) -> object:
        is_bare = type(self.subject) in (np.ndarray, np.memmap)
        return np.asarray(self.subject) if is_bare else super().content()

    def load(self, content: np.ndarray) -> None:
        if content.shape != self.subject.shape:
            shapes = f"the shape {content.shape}, and now has {self.subject.shape}"
            raise UnsavableStateError(f"{self.path} was saved with {shapes}")
        self.subject[...] = content

    def _copy_if_small(self) -> object:
        is_small = self.subject.nbytes <= _KEPT_BYTES and self.subject.dtype != object
        return self.subject.copy() if is_small else NOT_KEPT


class Table(Leaf):
    """A set, or a list or dictionary that is too long to be watched item by item."""

    def content(self) -> Any:
        return dict(self.subject) if isinstance(self.subject, dict) else list(self.subject)

    def load(self, content: Collection[object]) -> None:
        refill(self.subject, content)

    def _copy_if_small(self) -> object:
        if len(self.subject) > _KEPT_BYTES // 8 or not is_plain(self.content(), _KEPT_BYTES // 8):
            return NOT_KEPT
        return copy.deepcopy(self.content())


class Generator(Leaf):
    may_be_examples = False

    def fingerprint(self) -> object:
        return digest(self.content())

    def content(self) -> object:
        return generator_state(self.subject)

    def load(self, content: object) -> None:
        restore_generator(self.subject, content)

    _copy_if_small = content


class Shared(Leaf):
    may_be_examples = False

    def fingerprint(self) -> object:
        return digest(self.content(), self.sampled_over)

    def content(self) -> object:
        value = self.subject.get_value(borrow=True)
        return generator_state(value) if isinstance(value, GENERATORS) else np.asarray(value)

    def load(self, content: object) -> None:
        if isinstance(content, np.ndarray):
            self.subject.set_value(content.astype(self.subject.dtype), borrow=True)
        else:
            restore_generator(generator := self.subject.get_value(), content)
            self.subject.set_value(generator, borrow=True)

    def _copy_if_small(self) -> object:
        content = self.content()
        return copy.deepcopy(content) if getattr(content, "nbytes", 0) <= _KEPT_BYTES else NOT_KEPT


class Declared(Leaf):
    """An object with ``state_dict`` and ``load_state_dict``, which is taken at its word."""

    may_be_examples = False

    def fingerprint(self) -> object:
        try:
            return digest(self.subject.state_dict())
        except Exception:
            # Such as an attribute that it sets only once it runs.
            return None

    def has_changed(self) -> bool:
        return self.start is None or super().has_changed()

    def content(self) -> State:
        try:
            return self.subject.state_dict()
        except Exception as error:
            raise UnsavableStateError(f"its state_dict raised {error!r}") from error

    def load(self, content: State) -> None:
        self.subject.load_state_dict(content)


class Counting(Leaf):
    """An iterator that tells how far it has come, and is restored by taking as many steps."""

    may_be_examples = False

    def fingerprint(self) -> Any:
        if isinstance(self.subject, itertools.count):
            return repr(self.subject)
        return operator.length_hint(self.subject)

    content = fingerprint

    def load(self, content: Any) -> None:
        if isinstance(self.subject, itertools.count):
            # Its text is all that it shows of itself.
            for _ in range(10**9):
                if self.fingerprint() == content:
                    return
                next(self.subject)
        elif (steps := self.fingerprint() - content) >= 0:
            deque(itertools.islice(self.subject, steps), 0)
            return
        raise UnsavableStateError(f"{self.path} cannot go back to where it was saved")


class Running(Leaf):
    """An iterator or a file that is being read. Once it has begun, it is taken to move on."""

    def fingerprint(self) -> object:
        subject = self.subject
        if isinstance(subject, GeneratorType):
            return inspect.getgeneratorstate(subject)
        try:
            return subject.tell()
        except (AttributeError, OSError, ValueError):
            return None

    def has_changed(self) -> bool:
        return self.start in (None, inspect.GEN_SUSPENDED) or super().has_changed()

    def content(self) -> NoReturn:
        raise UnsavableStateError(f"a {type(self.subject).__name__} cannot tell where it is")


class Drawing(Running):
    """A function that keeps its generator, or what it drew, where Python cannot see it."""

    def content(self) -> NoReturn:
        raise UnsavableStateError("its cache or its compiled code hides what it has drawn")


_SIZED: list[Iterable[object]] = [[], (), range(0), "", "é", np.empty(0)]
_SIZED_ITERATORS = tuple({type(iter(x)) for x in _SIZED})


def leaf_class(value: object) -> type[Leaf] | None:
    """Return the kind of leaf that ``value`` is, or ``None`` if it is watched part by part."""
    if isinstance(value, np.ndarray):
        return Array
    if isinstance(value, GENERATORS):
        return Generator
    if isinstance(value, SharedVariable):
        return Shared
    if draws_unseen(value):
        return Drawing
    if isinstance(value, set | bytearray):
        return Table
    if isinstance(value, list | tuple | deque | dict):
        is_long = len(value) > (64 if isinstance(value, dict) else 8)
        return Table if len(value) > 1000 or (is_long and is_plain(value, np.inf)) else None
    if isinstance(value, Iterator) and not type(value).__dictoffset__:
        return Counting if isinstance(value, (itertools.count, *_SIZED_ITERATORS)) else Running
    return None


def has_ended(iterator: object) -> bool:
    if isinstance(iterator, GeneratorType):
        return iterator.gi_frame is None
    if isinstance(iterator, _SIZED_ITERATORS):
        return not operator.length_hint(iterator)
    return isinstance(iterator, Iterator) and getattr(iterator, "has_ended", False) is True


def are_indices(value: object) -> bool:
    """Whether ``value`` is empty, or the numbers from 0 on in some order."""
    is_list = isinstance(value, list) and all(isinstance(x, int | np.integer) for x in value)
    if not (is_list or (isinstance(value, np.ndarray) and value.ndim == 1)):
        return False
    if not len(array := np.asarray(value)):
        return True
    return array.dtype.kind in "iu" and np.array_equal(np.sort(array), np.arange(len(array)))


def refill(container: Any, content: Any) -> None:
    """Give a list, deque, set or dictionary another content."""
    if isinstance(container, tuple):
        # What has changed lies within its items.
        for item, new in zip(container, content, strict=True):
            if isinstance(item, np.ndarray):
                item[...] = new
            elif isinstance(item, list | tuple | deque | set | dict):
                refill(item, new)
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in content.items():
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(content)

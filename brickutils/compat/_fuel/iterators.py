"""Iterators that can be pickled part-way, for scripts that import ``picklable_itertools``.

That package came with Fuel, and no longer imports beside a current setuptools. Python's own
``itertools`` cannot stand in for it, as they lose their pickling in 3.14.
"""

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex

_MISSING = object()


class IterableLengthMismatch(ValueError):
    """The iterables of `equizip` differ in length."""


class BaseItertool(Iterator[Any]):
    """An iterator that also has Python 2's method ``next``."""

    def next(self) -> object:
        return self.__next__()


class iter_(BaseItertool):
    """``iter``, which can be pickled over an open file too."""

    def __init__(self, obj: Iterable[object]) -> None:
        # A file that is iterated refuses to tell its position; one read by lines does not.
        self._file: Any = obj if isinstance(obj, io.IOBase) else None
        self._items = iter(obj)

    def __next__(self) -> object:
        if self._file is None:
            return next(self._items)
        if line := self._file.readline():
            return line
        raise StopIteration

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        file = self._file
        if type(getattr(file, "buffer", file)) not in (io.BufferedReader, io.BufferedRandom):
            return super().__reduce_ex__(protocol)
        return _reopened, (file.name, getattr(file, "encoding", None), file.tell())


def _reopened(path: str, encoding: str | None, position: int) -> iter_:
    file = open(path, "r" if encoding else "rb", encoding=encoding)  # noqa: SIM115
    file.seek(position)
    return iter_(file)


class izip(iter_):
    def __init__(self, *iterables: Iterable[object]) -> None:
        super().__init__(zip(*map(iter_, iterables), strict=False))


class imap(iter_):
    def __init__(self, function: Callable[..., Any] | None, *iterables: Iterable[object]) -> None:
        parts = map(iter_, iterables)
        super().__init__(izip(*parts) if function is None else map(function, *parts))


class ifilter(iter_):
    def __init__(self, predicate: Callable[[Any], Any] | None, iterable: Iterable[object]) -> None:
        super().__init__(filter(predicate, iter_(iterable)))


class chain(BaseItertool):
    def __init__(self, *iterables: Iterable[object]) -> None:
        parts = [iter_(x) if isinstance(x, io.IOBase) else x for x in iterables]
        self._waiting: Iterator[Any] = iter(parts)
        self._current: Iterator[Any] = iter(())

    @classmethod
    def from_iterable(cls, iterables: Iterable[Iterable[object]]) -> "chain":
        result = cls()
        result._waiting = iter_(iterables)
        return result

    def __next__(self) -> object:
        while (item := next(self._current, _MISSING)) is _MISSING:
            self._current = iter_(next(self._waiting))
        return item


class count(BaseItertool):
    def __init__(self, start: float = 0, step: float = 1) -> None:
        self._coming, self._step = start, step

    def __next__(self) -> float:
        number, self._coming = self._coming, self._coming + self._step
        return number


class repeat(BaseItertool):
    def __init__(self, obj: object, times: int | None = None) -> None:
        self._item, self._left = obj, float("inf") if times is None else times

    def __next__(self) -> object:
        if self._left <= 0:
            raise StopIteration
        self._left -= 1
        return self._item


class cycle(BaseItertool):
    def __init__(self, iterable: Iterable[object]) -> None:
        self._first_pass: Iterator[Any] = iter_(iterable)
        self._seen: deque[object] = deque()

    def __next__(self) -> object:
        if (item := next(self._first_pass, _MISSING)) is _MISSING:
            self._first_pass = iter(())
            if not self._seen:
                raise StopIteration
            item = self._seen.popleft()
        self._seen.append(item)
        return item


class islice(BaseItertool):
    def __init__(self, iterable: Iterable[object], *bounds: int | None) -> None:
        itertools.islice((), *bounds)  # It refuses bad bounds.
        chosen = slice(*bounds)
        self._items, self._read = iter_(iterable), 0
        self._wanted, self._stop, self._step = chosen.start or 0, chosen.stop, chosen.step or 1

    def __next__(self) -> object:
        while self._stop is None or self._read < self._stop:
            item = next(self._items)
            self._read += 1
            if self._read > self._wanted:
                self._wanted += self._step
                return item
        raise StopIteration


class partition_all(BaseItertool):
    """Tuples of ``n`` items. The last may be short."""

    def __init__(self, n: int, seq: Iterable[object]) -> None:
        self._size, self._items = n, iter_(seq)

    def __next__(self) -> tuple[object, ...]:
        if part := tuple(itertools.islice(self._items, self._size)):
            return part
        raise StopIteration


class partition(partition_all):
    """Tuples of ``n`` items. A short last one is filled with ``pad``, or without it, dropped."""

    def __init__(self, n: int, seq: Iterable[object], pad: object = _MISSING) -> None:
        super().__init__(n, seq)
        self._filling = () if pad is _MISSING else (pad,)

    def __next__(self) -> tuple[object, ...]:
        part = super().__next__()
        part += self._filling * (self._size - len(part))
        if len(part) < self._size:
            raise StopIteration
        return part


class equizip(BaseItertool):
    """``zip`` of iterables that must be equally long."""

    def __init__(self, *iterables: Iterable[object]) -> None:
        self._parts = [iter_(iterable) for iterable in iterables]

    def __next__(self) -> tuple[object, ...]:
        items = tuple([next(part, _MISSING) for part in self._parts])
        ended = [item is _MISSING for item in items]
        if all(ended):
            raise StopIteration
        if any(ended):
            raise IterableLengthMismatch(f"Iterable {ended.index(True)} ended before the others.")
        return items


class interleave(BaseItertool):
    """An item of each of ``iterables`` in turn, until all have ended."""

    def __init__(self, iterables: Iterable[Iterable[object]]) -> None:
        self._parts = deque(map(iter_, iterables))

    def __next__(self) -> object:
        while self._parts:
            part = self._parts.popleft()
            if (item := next(part, _MISSING)) is not _MISSING:
                self._parts.append(part)
                return item
        raise StopIteration


def roundrobin(*iterables: Iterable[object]) -> interleave:
    return interleave(iterables)

"""Python 2's files, which took text whatever their mode, and its ways to print."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

from .text import as_bytes, as_text, old_str

_FILE_MODULES = {"_io", "io", "bz2", "gzip", "lzma", "socket", "tarfile", "tempfile", "zipfile"}


class _Habits:
    """Bytes for a library that reads, as for a pickle; text for one that iterates, or writes."""

    is_text = flushes = False

    def write(self: Any, data: object) -> int:
        count = super().write(as_bytes(data))  # type: ignore[misc]
        if self.flushes:
            self.flush()
        return count

    def __next__(self) -> Any:
        return as_text(super().__next__())  # type: ignore[misc]


class _Reader(_Habits, io.BufferedReader): ...


class _Writer(_Habits, io.BufferedWriter): ...


class _Both(_Habits, io.BufferedRandom): ...


def old_open(name: Any, mode: str = "r", buffering: int = -1, **options: Any) -> Any:
    if options or "U" in mode:
        return open(name, mode.replace("U", "") or "r", **options)
    raw = io.FileIO(name, mode[0] + "+" * ("+" in mode))
    file = (_Both if "+" in mode else _Reader if mode[0] == "r" else _Writer)(raw)
    file.is_text, file.flushes = "b" not in mode, buffering in (0, 1)
    return file


def is_file(x: object) -> bool:
    # An archive has methods of the same names, which take the names of its members.
    is_stream = issubclass(type(x), io.IOBase) or type(x).__module__ == "tempfile"
    return isinstance(x, _Habits) or (is_stream and type(x).__module__ in _FILE_MODULES)


class _IsFile(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, io.IOBase)


class File(metaclass=_IsFile):
    """The built-in ``file``."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return old_open(*args, **kwargs)


def write(file: Any, data: object) -> None:
    if not is_file(file):
        file.write(data)
        return
    try:
        file.write(as_text(data) if isinstance(file, io.TextIOBase) else as_bytes(data))
    except TypeError:
        # A wrapper, such as that of a temporary file, does not say which it takes.
        file.write(as_text(data))


def write_by_hand(file: Any, data: object) -> None:
    _swap_softspace(file, False)
    write(file, data)


def write_lines(file: Any, items: Iterable[object]) -> None:
    for item in items:
        write_by_hand(file, item)


def read(file: Any, *size: int) -> Any:
    """Return text from a file that was opened for it, and for all that a pipe has to say."""
    data = file.read(*size)
    if isinstance(file, _Habits):
        return as_text(data) if file.is_text else data
    is_pipe = type(file) is io.BufferedReader and not file.seekable()
    return as_text(data) if is_pipe and not size else data


def with_text(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call what returns bytes, or a list or a tuple of them, and return text."""
    result = function(*args, **kwargs)
    return type(result)(map(as_text, result)) if type(result) in (list, tuple) else as_text(result)


def communicate(process: Any, input: object = None) -> Any:
    return with_text(process.communicate, input if process.text_mode else as_bytes(input))


def lines(x: Any) -> Any:
    """Return what a loop runs over, which for a binary file are lines of text."""
    return map(as_text, x) if type(x).__module__ in _FILE_MODULES and is_file(x) else x


def _swap_softspace(file: Any, owed: bool) -> bool:
    """Note whether the next item needs a space before it, and return whether this one does."""
    before = getattr(file, "__dict__", {}).get("softspace", False)
    with contextlib.suppress(AttributeError):
        file.softspace = owed
    return before


class Printer:
    """The statement ``print``. Each item is written before the next is computed."""

    def __init__(self, file: object = None) -> None:
        self._file = file

    @property
    def file(self) -> object:
        return sys.stdout if self._file is None else self._file

    def item(self, value: object) -> Self:
        if _swap_softspace(self.file, False):
            write(self.file, " ")
        write(self.file, text := old_str(value))
        ends_line = isinstance(value, str) and text[-1:].isspace() and text[-1] != " "
        _swap_softspace(self.file, not ends_line)
        return self

    def end(self) -> None:
        write_by_hand(self.file, "\n")


def end_open_line() -> None:
    if _swap_softspace(sys.stdout, False):
        Printer().end()


def old_print(
    *values: object,
    sep: str | None = None,
    end: str | None = None,
    file: Any = None,
    flush: bool = False,
) -> None:
    file = sys.stdout if file is None else file
    write(file, (" " if sep is None else sep).join(map(old_str, values)))
    write(file, "\n" if end is None else end)
    if flush:
        file.flush()

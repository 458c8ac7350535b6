"""Python 2's ``StringIO``, which served as a file of text and as one of bytes."""

import io
import re
import sys
from collections.abc import Iterable
from typing import Any, Self

from ..runtime.text import as_bytes, as_text
from .callers import IN_PYTHON_2, is_project

# A zero, or a byte that is no part of UTF-8.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def _for_caller(line: str | bytes) -> str | bytes:
    """Python 2 gets lines as text, as from any file, so that a dictionary finds their words."""
    return as_text(line) if IN_PYTHON_2 and is_project(sys._getframe(1).f_back) else line


class StringIO:
    """A file of text until it is given bytes, or text that stands for them."""

    def __init__(self, buf: object = "") -> None:
        self._file: Any = io.StringIO()
        self.write(buf)
        self.seek(0)

    @property
    def buffer(self) -> io.BytesIO:
        """Turn into a file of bytes, and return that."""
        if isinstance(self._file, io.StringIO):
            text, place = self._file.getvalue(), self._file.tell()
            self._file = io.BytesIO(as_bytes(text))
            self._file.seek(len(as_bytes(text[:place])) + max(0, place - len(text)))
        return self._file

    def write(self, data: Any) -> int:
        if not isinstance(data, str):
            try:
                data = memoryview(data).tobytes() or ""
            except TypeError:
                data = str(data)
        if isinstance(self._file, io.BytesIO) or isinstance(data, bytes) or _NOT_TEXT.search(data):
            return self.buffer.write(as_bytes(data))
        return self._file.write(data)

    def writelines(self, lines: Iterable[object]) -> None:
        for line in lines:
            self.write(line)

    def read(self, size: int | None = -1) -> str | bytes:
        return self._file.read(size)

    def readline(self, size: int | None = -1) -> str | bytes:
        return _for_caller(self._file.readline(size))

    def readlines(self, hint: int = -1) -> list[str | bytes]:
        return list(map(_for_caller, self._file.readlines(hint)))

    def getvalue(self) -> str | bytes:
        return self._file.getvalue()

    def seek(self, offset: int, whence: int = 0) -> int:
        start = self.len if whence == 2 else self.tell() if whence else 0
        return self._file.seek(max(0, start + offset))

    def tell(self) -> int:
        return self._file.tell()

    def reset(self) -> None:
        self.seek(0)

    def truncate(self, size: int | None = None) -> None:
        self._file.truncate(size)
        # Otherwise what is written next would come after a gap of zeros.
        self.seek(min(self.tell(), self.len))

    @property
    def len(self) -> int:
        place, end = self._file.tell(), self._file.seek(0, 2)
        self._file.seek(place)
        return end

    def __getattr__(self, name: str) -> object:
        if name in ("close", "closed", "flush", "isatty", "readable", "seekable", "writable"):
            return getattr(self._file, name)
        raise AttributeError(f"'StringIO' object has no attribute {name!r}")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str | bytes:
        return _for_caller(next(self._file))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

"""Text where bytes are now needed. Python 2 had one type for both."""

import codecs
import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ..runtime.text import as_bytes, as_text
from .callers import IN_PYTHON_2, amend

# The functions that take bytes, and how many of their first arguments do not.
_TAKE_BYTES = {
    "bz2": {"compress": 0, "decompress": 0},
    "struct": {"pack": 1, "unpack": 1, "unpack_from": 1},
    "zlib": dict.fromkeys(["adler32", "compress", "crc32", "decompress"], 0),
}


def with_bytes(
    real: Callable[..., object], /, *args: object, _skip: int = 0, **kwargs: object
) -> object:
    return real(*args[:_skip], *map(as_bytes, args[_skip:]), **kwargs)


def take_text(module: ModuleType) -> None:
    skips = _TAKE_BYTES[module.__name__]
    amend(module, {name: functools.partial(with_bytes, _skip=n) for name, n in skips.items()})


def amend_base64(base64: ModuleType) -> None:
    def encode(real: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        code = with_bytes(real, *args, _skip=0, **kwargs)
        return as_text(code) if IN_PYTHON_2 else code

    names = ["b16encode", "b32encode", "b64encode", "urlsafe_b64encode"]
    amend(base64, dict.fromkeys(names, encode))


class _Hash:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_real"), name)

    def update(self, data: object) -> None:
        self._real.update(as_bytes(data))

    def copy(self) -> "_Hash":
        return _Hash(self._real.copy())


def amend_hashlib(hashlib: ModuleType) -> None:
    def start(real: Callable[..., object], /, *args: object, **kwargs: object) -> _Hash:
        return _Hash(with_bytes(real, *args, _skip=real.__name__.endswith("new"), **kwargs))

    names = ["md5", "new", "sha1", "sha224", "sha256", "sha384", "sha512"]
    amend(hashlib, dict.fromkeys(names, start))


def below(file: Any) -> Any:
    """Return the binary file below one that was opened as text, at the same place.

    It closes with ``file``, so hold on to that. Anything else is returned as it is.
    """
    if isinstance(file, codecs.StreamReaderWriter | codecs.StreamReader | codecs.StreamWriter):
        return file.stream
    if not hasattr(file, "buffer"):
        return file
    # The text layer reads ahead, and holds back what is written.
    if file.readable() and file.seekable():
        file.seek(file.tell())
    else:
        file.flush()
    return file.buffer


@contextlib.contextmanager
def reading(file: Any) -> Iterator[Any]:
    """Give a file as a binary one."""
    if not isinstance(file, io.StringIO):
        yield below(file)
        return
    start, copy = file.tell(), io.BytesIO(as_bytes(file.read()))
    yield copy
    file.seek(start + len(as_text(copy.getvalue()[: copy.tell()])))


@contextlib.contextmanager
def writing(file: Any) -> Iterator[Any]:
    """Give a file as a binary one."""
    if not isinstance(file, io.StringIO):
        yield below(file)
        return
    yield (copy := io.BytesIO())
    file.write(as_text(copy.getvalue()))

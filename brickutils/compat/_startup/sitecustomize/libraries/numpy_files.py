"""NumPy's files: those opened as text, and the arrays of objects that Python 2 saved."""

import contextlib
from collections.abc import Callable
from types import ModuleType
from typing import IO, Any

from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from . import pickles
from .binary import reading, writing
from .callers import amend
from .numpy_calls import list_as_array


def _from_python_2(file: IO[bytes]) -> object:
    """Read an array of objects, or a bare pickle."""
    start = file.tell()
    is_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    file.seek(start)
    if is_array:
        is_first = npy.read_magic(file) == (1, 0)
        (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    return pickles.Unpickler(file).load()


class _Archive(NpzFile):
    # The members are read later, and a text file closes its binary one when it is dropped.
    opened_as: object

    def __getitem__(self, key: str) -> Any:
        with contextlib.suppress(UnicodeError):
            return super().__getitem__(key)
        assert self.zip
        with self.zip.open(key if key in self.zip.namelist() else f"{key}.npy") as member:
            return _from_python_2(member)


def _load(
    real: Callable[..., Any],
    /,
    file: Any,
    mmap_mode: str | None = None,
    allow_pickle: bool = True,
    *args: object,
    **options: object,
) -> object:
    with reading(file) as raw:
        start = raw.tell() if hasattr(raw, "read") else None
        try:
            loaded = real(raw, mmap_mode, allow_pickle, *args, **options)
        except Exception as error:
            if not isinstance(error.__cause__, UnicodeDecodeError):
                raise
        else:
            if isinstance(loaded, NpzFile):
                loaded.__class__ = _Archive
                vars(loaded)["opened_as"] = file
            return loaded
        if start is None:
            with open(raw, "rb") as opened:
                return _from_python_2(opened)
        raw.seek(start)
        return _from_python_2(raw)


def _save(real: Callable[..., None], /, file: object, *arrays: object, **named: object) -> None:
    with writing(file) as raw:
        real(
            raw,
            *map(list_as_array, arrays),
            **{name: list_as_array(x) for name, x in named.items()},
        )


def amend_files(module: ModuleType) -> None:
    amend(module, {"load": _load, "save": _save, "savez": _save, "savez_compressed": _save})

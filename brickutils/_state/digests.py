"""Checksums, by which a change is noticed without keeping a copy."""

import itertools
import pickle
import sys
import zlib
from collections.abc import Iterator, Mapping, Sized
from types import FunctionType
from typing import Any

import numpy as np

from brickutils._state.kinds import belongs_to_script, is_fixed_data

_SAMPLES = 256
_PIECE_BYTES = 2**22
_COLLECTIONS = list | tuple | Mapping | np.ndarray


def digest(value: object, sampled_over: float = np.inf) -> int:
    """Return a checksum that is the same in every process.

    Of an array of more than ``sampled_over`` bytes, or a list of more than a thousandth as many
    items, it covers only some rows, evenly spread.
    """
    if isinstance(value, np.ma.MaskedArray):
        return digest([value.data, np.ma.getmaskarray(value)])
    if isinstance(value, np.ndarray) and value.dtype != object:
        return _of_array(value, sampled_over)
    if isinstance(value, set | frozenset):
        value = sorted(map(repr, value))
    if isinstance(value, _COLLECTIONS) and 1000 * _count(value) > sampled_over:
        items = value.items() if isinstance(value, Mapping) else value
        value = len(value), list(itertools.islice(items, 0, None, len(value) // _SAMPLES + 1))
    for has_cycles in False, True:
        sink = _Sink()
        pickler = _Pickler(sink, protocol=5)
        # Without its memo a pickle does not depend on which equal objects are the same one.
        pickler.fast = not has_cycles
        try:
            pickler.dump(value)
            return sink.checksum
        except (RecursionError, ValueError):
            continue
        except Exception:
            break
    return 0


def _count(value: Sized) -> int:
    return value.size if isinstance(value, np.ndarray) else len(value)


def _of_array(array: np.ndarray, sampled_over: float = np.inf) -> int:
    checksum = zlib.crc32(f"{array.dtype.str} {array.shape}".encode())
    if (array.ndim and is_fixed_data(array)) or not array.size:
        return checksum
    rows = np.atleast_1d(np.asarray(array))
    if rows.nbytes > sampled_over:
        rows = rows[:: len(rows) // _SAMPLES + 1]
    # In pieces, so that a view with strides is never copied whole.
    step = max(1, _PIECE_BYTES * len(rows) // max(rows.nbytes, 1))
    for start in range(0, len(rows), step):
        piece = np.ascontiguousarray(rows[start : start + step])
        checksum = zlib.crc32(piece.view("B").data, checksum)
    return checksum


class _Sink:
    checksum = 0

    def write(self, data: bytes) -> None:
        self.checksum = zlib.crc32(data, self.checksum)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if value is int or value is str or value is bytes:
            return NotImplemented
        # Rows of data may come by the million.
        is_row = type(value) is np.ndarray and value.nbytes < 4096 and value.flags.writeable
        if is_row and not value.dtype.hasobject:
            return bytes, (value.tobytes(), value.shape)
        if isinstance(value, np.ndarray) and value.dtype != object:
            return int, (_of_array(value),)
        # The pickle of a tensor holds the address of its memory.
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            tensor: Any = value
            return int, (_of_array(tensor.detach().cpu().numpy()),)
        if isinstance(value, type | FunctionType):
            return str, (value.__qualname__,)
        if isinstance(value, Iterator):
            return str, (type(value).__name__,)
        return (str, ("",)) if belongs_to_script(value) else NotImplemented

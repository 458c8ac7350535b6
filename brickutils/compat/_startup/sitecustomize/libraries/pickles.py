"""Pickles that Python 2 wrote, and pickles in files that were opened as text."""

import _pickle
import io
import pickle
from collections.abc import Callable
from types import ModuleType
from typing import IO, Any

from ..runtime.arrays import is_array
from ..runtime.text import as_bytes, as_text
from .binary import below, reading, writing
from .callers import Amended, offer

# These take their state as a byte string, at this place among their arguments.
_FROM_BYTES = {("datetime", name): 0 for name in ("date", "datetime", "time")}
_FROM_BYTES["numpy._core.multiarray", "scalar"] = 1
_STEPS: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch


class Unpickler(pickle._Unpickler):
    """Reads Python 2's byte strings as text, but for those that hold an array's or a date's data.

    The compiled one decodes them all alike, and has no hook for that.
    """

    stack: list[Any]
    metastack: list[list[object]]

    def __init__(self, file: IO[Any], **options: Any) -> None:
        self._file, self._chosen = file, bool({"encoding", "errors"} & set(options))
        super().__init__(below(file), **options)

    def _decode_string(self, value: bytes) -> str | bytes:
        if self._chosen:
            return super()._decode_string(value)  # type: ignore[misc]
        outer = self.metastack[-1] if self.metastack else []
        # An array's data is large, so it is spared the way there and back. A shorter string may be
        # shared with a word.
        is_data = len(self.stack) == 4 and outer and is_array(outer[-1]) and len(value) > 1
        return value if is_data and hasattr(self.stack[2], "itemsize") else as_text(value)

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if is_array(target) and isinstance(state, tuple) and not self._chosen:
            # A masked array has its mask after its data.
            end = 6 if hasattr(type(target), "mask") else 5
            self.stack[-1] = (*state[:4], *map(as_bytes, state[4:end]), *state[end:])
        _STEPS[pickle.BUILD[0]](self)

    def _reduce(self) -> None:
        function, args = self.stack[-2:]
        name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
        if name in _FROM_BYTES and not self._chosen:
            place = _FROM_BYTES[name]
            self.stack[-1] = (*args[:place], *map(as_bytes, args[place:]))
        _STEPS[pickle.REDUCE[0]](self)

    dispatch = _STEPS | {pickle.BUILD[0]: _build, pickle.REDUCE[0]: _reduce}  # type: ignore[assignment]


class Pickler(pickle.Pickler):
    def __init__(self, file: IO[Any], *args: Any, **options: Any) -> None:
        self._file = file
        super().__init__(below(file), *args, **options)

    def dump(self, obj: object) -> None:
        # From a frame that is not the project's, a function's name leads to the real function.
        super().dump(obj)


def _load(real: Callable[..., object], /, file: IO[Any], **options: Any) -> object:
    with reading(file) as raw:
        if not (hasattr(raw, "seekable") and raw.seekable()):
            head = raw.peek(2)[:2] if hasattr(raw, "peek") else b""
            is_new = head >= b"\x80\x03"
            return real(raw, **options) if is_new else Unpickler(raw, **options).load()
        start = raw.tell()
        try:
            return real(raw, **options)
        except UnicodeDecodeError:
            raw.seek(start)
        return Unpickler(raw, **options).load()


def _loads(real: Callable[..., object], data: str | bytes, /, **options: Any) -> object:
    try:
        return real(as_bytes(data), **options)
    except UnicodeDecodeError:
        pass
    return Unpickler(io.BytesIO(as_bytes(data)), **options).load()


def _dump(
    real: Callable[..., None], /, obj: object, file: IO[Any], *args: object, **options: object
) -> None:
    with writing(file) as raw:
        real(obj, raw, *args, **options)


NAMES = {
    "Pickler": Pickler,
    "Unpickler": Unpickler,
    "dump": Amended(pickle, "dump", _dump),
    # For the same reason as Pickler.dump.
    "dumps": Amended(pickle, "dumps", lambda real, /, *args, **options: real(*args, **options)),
    "load": Amended(pickle, "load", _load),
    "loads": Amended(pickle, "loads", _loads),
}


def amend_pickle(module: ModuleType) -> None:
    offer(module, NAMES)
    offer(_pickle, NAMES)

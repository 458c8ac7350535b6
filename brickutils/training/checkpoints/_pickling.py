"""Pickles of objects that hold graphs of any depth, with their parameters left outside."""

import io
import os
import pickle
from collections.abc import Mapping
from typing import IO, Any, Literal

import cloudpickle
import numpy as np
from pytensor.graph.basic import Apply, Variable

from brickutils._util.config import config
from brickutils._util.locking import settings_lock
from brickutils._util.stack import change_recursion_limit
from brickutils._util.types import Shape
from brickutils.engine._traversal import nodes_of

DEFAULT_PROTOCOL = pickle.HIGHEST_PROTOCOL


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes], protocol: int, outside: Mapping[str, np.ndarray]) -> None:
        super().__init__(file, protocol)
        self._keys = {id(array): key for key, array in outside.items()}
        self._nodes: set[Apply] = set()
        self._instances: list[object] = []
        self._last: object = None

    def __contains__(self, variable: Variable) -> bool:
        return variable.owner in self._nodes

    def persistent_id(self, obj: object) -> str | None:
        self._last = obj
        return self._keys.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, np.ndarray) and (place := _place_in_file(obj)):
            return _mapped, place
        if type(obj) is not Apply:
            self._instances.append(obj)
            return super().reducer_override(obj)
        # With its ancestors pickled first, a node's inputs are found in the memo, not by recursion.
        self._nodes.add(obj)
        state = (nodes_of(obj.inputs, known=self), obj.__getstate__())
        return object.__new__, (Apply,), state, None, None, _set_node_state

    def culprit(self) -> str:
        """Name the object that pickling stopped at, and what holds it."""
        for holder in reversed(self._instances):
            for name, value in getattr(holder, "__dict__", {}).items():
                items = value.values() if isinstance(value, dict) else value
                inside = items if isinstance(value, dict | list | tuple) else ()
                if value is self._last or any(item is self._last for item in inside):
                    return f"{type(holder).__name__}.{name}, which holds {self._last!r:.200}"
        return f"{self._last!r:.200}"


def _place_in_file(array: np.ndarray) -> tuple[Any, ...] | None:
    """Return where a memory map's array, or any view of it, lies in its file."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or not whole.filename or not array.size:
        return None
    # A map that copies on writing may hold what its file does not.
    if whole.mode == "c":
        return None
    start = whole.offset + array.ctypes.data - whole.ctypes.data
    mode = "r+" if array.flags.writeable else "r"
    return os.fspath(whole.filename), mode, array.shape, array.dtype, start, array.strides


def _mapped(
    path: str, mode: Literal["r", "r+"], shape: Shape, dtype: np.dtype, start: int, strides: Shape
) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, "B", mode), start, strides)


def _set_node_state(node: Apply, state: tuple[list[Apply], dict[str, Any]]) -> None:
    vars(node).update(state[1])


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], outside: Mapping[str, np.ndarray], **kwargs: Any) -> None:
        super().__init__(file, **kwargs)
        self._outside = outside

    def persistent_load(self, key: str) -> np.ndarray:
        return self._outside[key]


def pickled(obj: object, outside: Mapping[str, np.ndarray], protocol: int) -> bytes:
    """Return the pickle of ``obj``, in which each array of ``outside`` is only its key."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol, outside)
    try:
        with settings_lock, change_recursion_limit(config.recursion_limit):
            pickler.dump(obj)
    except Exception as error:
        raise pickle.PicklingError(f"Cannot pickle {pickler.culprit()}: {error}") from error
    return file.getvalue()


def unpickled(file: IO[bytes], outside: Mapping[str, np.ndarray], **kwargs: Any) -> Any:
    """Undo `pickled`. This runs whatever code the file says."""
    with settings_lock, change_recursion_limit(config.recursion_limit):
        return _Unpickler(file, outside, **kwargs).load()

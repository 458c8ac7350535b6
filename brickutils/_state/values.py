"""The objects that training has made, as plain data, and back. No code comes from the file."""

import copy
import datetime
import enum
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from pytensor.compile.executor import Function

from brickutils._state import kinds
from brickutils._state.holders import Attributes, has_attributes, strong
from brickutils._state.leaves import has_ended, refill
from brickutils._state.names import found_by, name_of, named
from brickutils._util.state import (
    GENERATORS,
    State,
    UnsavableStateError,
    generator_state,
    is_plain,
    marks_of,
    restore_generator,
)
from brickutils._util.types import Shape

T = TypeVar("T")
_CONTAINERS: dict[str, type] = {
    kind.__name__: kind
    for kind in (list, tuple, set, frozenset, deque, dict, OrderedDict, defaultdict, Counter)
}
# Each kind of value, how it becomes plain data, and how it comes back.
_SIMPLE: dict[str, tuple[type, Callable[[Any], object], Callable[[Any], object]]] = {
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "path": (PurePath, str, Path),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "dtype": (np.dtype, str, np.dtype),
    "range": (range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "slice": (slice, lambda x: [x.start, x.stop, x.step], lambda x: slice(*x)),
}


class OfTheScript(Exception):
    """The value is one that a script makes anew, and so is passed over."""


class Packer:
    """Packs values. Those among ``paths``, by id, were there at the start, and are only named.

    Args:
        with_parts: Whether to store a dataset, a scheme or a stream that was made while training.
    """

    def __init__(self, paths: Mapping[int, str], with_parts: bool = False) -> None:
        self._paths, self._with_parts = paths, with_parts
        self._numbers: dict[int, tuple[int, object]] = {}

    def __call__(self, value: object) -> State:
        if isinstance(value, kinds.SCALARS) and not isinstance(value, enum.Enum):
            return {"is": "plain", "value": value}
        if id(value) in self._paths:
            return {"is": "at", "path": self._paths[id(value)]}
        if id(value) in self._numbers:
            return {"is": "again", "number": self._numbers[id(value)][0]}
        for name, (kind, pack, _) in _SIMPLE.items():
            if isinstance(value, kind):
                return {"is": name, "value": pack(value)}
        if isinstance(value, enum.Enum):
            return {"is": "member", "of": name_of(type(value)), "name": value.name}
        if isinstance(value, MethodType):
            return {"is": "method", "of": self(value.__self__), "name": value.__name__}
        if isinstance(value, type | FunctionType | np.ufunc) or type(value) is type(len):
            if named(names := name_of(value)) is not value:
                raise UnsavableStateError(f"the function {names[1]} was made while training")
            return {"is": "named", "name": names}
        # The value is held, or its id could go to another.
        self._numbers[id(value)] = (number := len(self._numbers)), value
        try:
            return {**self._new(value), "number": number}
        except (UnsavableStateError, OfTheScript):
            self._numbers = {k: x for k, x in self._numbers.items() if x[0] < number}
            raise

    def _new(self, value: Any) -> State:
        kind = type(value)
        if isinstance(value, np.ndarray) and kinds.is_mapped(value):
            raise OfTheScript
        if isinstance(value, np.ndarray) and self._is_view_of_known(value):
            return self._view(value)
        if kind is np.memmap:
            return self._new(np.array(value))
        if self._with_parts and kinds.is_stream_part(value):
            return self._part(value)
        if kinds.is_algorithm(value):
            raise UnsavableStateError(f"the {kind.__name__} was made while training")
        is_long = kind in (list, tuple, set, deque, dict) and len(value) > 64
        if (kind is np.ndarray or is_long) and is_plain(value, np.inf):
            return {"is": "plain", "value": copy.deepcopy(value)}
        if isinstance(value, GENERATORS) and kinds.package_of(kind) in ("numpy", "random"):
            return {"is": "generator", "class": kind.__name__, "state": generator_state(value)}
        if kind in _CONTAINERS.values() or (isinstance(value, tuple) and hasattr(kind, "_fields")):
            return self._container(value)
        if isinstance(value, Function):
            if all(id(variable) in self._paths for variable in kinds.updated_by(value)):
                raise OfTheScript
        elif not marks_of(kind).is_plain_object and (
            has_ended(value) or kinds.belongs_to_script(value) or _is_our_tool(value)
        ):
            raise OfTheScript
        elif kind is SimpleNamespace or (_is_simple_class(kind) and has_attributes(value)):
            holds = {k: self(x) for k, x in Attributes(value, "").start.items()}
            return {"is": "object", "class": name_of(kind), "holds": holds}
        raise UnsavableStateError(f"a {kind.__name__} is not plain data")

    def _is_view_of_known(self, array: np.ndarray) -> bool:
        base = array.base
        is_known = id(base) in self._paths or id(base) in self._numbers
        is_bare = type(array) is type(base) is np.ndarray and not array.dtype.hasobject
        return is_known and is_bare and base.flags.forc and array.dtype == base.dtype  # type: ignore[union-attr]

    def _view(self, array: Any) -> State:
        offset = array.ctypes.data - array.base.ctypes.data
        layout = [array.shape, offset, array.strides]
        return {"is": "view", "of": self(array.base), "layout": layout}

    def _part(self, part: object) -> State:
        idle = dict.fromkeys(["_watch", *marks_of(type(part)).epoch_attributes])
        try:
            holds = {k: self(x) for k, x in (Attributes(part, "").start | idle).items()}
        except OfTheScript:
            raise UnsavableStateError(f"the new {type(part).__name__} holds a file") from None
        return {"is": "object", "class": name_of(type(part)), "holds": holds}

    def _container(self, value: Any) -> State:
        is_dict, items, skipped = isinstance(value, dict), [], 0
        for key, item in value.items() if is_dict else enumerate(value):
            try:
                packed = self(item)
                items.append([self(key), packed] if is_dict else packed)
            except OfTheScript:
                skipped += 1
        if skipped and not items:
            raise OfTheScript
        if skipped:
            raise UnsavableStateError("it mixes data with files or the like")
        kind = type(value).__name__ if type(value) in _CONTAINERS.values() else name_of(type(value))
        extra = getattr(value, "default_factory", getattr(value, "maxlen", None))
        return {"is": "container", "class": kind, "items": items, "extra": self(extra)}


class Unpacker:
    """Undoes `Packer`, given the objects that were there at the start by their paths."""

    def __init__(self, objects: Mapping[str, object]) -> None:
        self._objects = objects
        self._made: dict[int, object] = {}

    def __call__(self, packed: State) -> Any:
        match packed["is"]:
            case "at" if packed["path"] in self._objects:
                return strong(self._objects[packed["path"]])
            case "again" if packed["number"] in self._made:
                return self._made[packed["number"]]
            case "at" | "again":
                raise UnsavableStateError(f"it held {packed.get('path', 'a value')}, which is gone")
            case "plain":
                return self._note(packed, copy.deepcopy(packed["value"]))
            case "view":
                return self._note(packed, _view_of(self(packed["of"]), *packed["layout"]))
            case "member":
                return found_by(packed["of"])[packed["name"]]
            case "method":
                return getattr(self(packed["of"]), packed["name"])
            case "named":
                return found_by(packed["name"])
            case "generator":
                return self._note(packed, _generator(packed["class"], packed["state"]))
            case "container":
                return self._container(packed)
            case "object":
                return self._object(packed)
            case kind:
                return _SIMPLE[kind][2](packed["value"])

    def _note(self, packed: State, value: T) -> T:
        self._made[packed.get("number", -1)] = value
        return value

    def _container(self, packed: State) -> object:
        name, items = packed["class"], packed["items"]
        kind = _CONTAINERS[name] if isinstance(name, str) else found_by(name)
        if issubclass(kind, tuple | frozenset):
            base: Any = tuple if issubclass(kind, tuple) else frozenset
            return self._note(packed, base.__new__(kind, map(self, items)))
        extra = self(packed["extra"])
        arguments: dict[type, list[object]] = {deque: [(), extra], defaultdict: [extra]}
        made = self._note(packed, kind(*arguments.get(kind, ())))
        if issubclass(kind, dict):
            # Values first, as they were packed.
            pairs = [(self(value), self(key)) for key, value in items]
            refill(made, {key: value for value, key in pairs})
        else:
            refill(made, [self(item) for item in items])
        return made

    def _object(self, packed: State) -> object:
        kind = found_by(packed["class"])
        is_part = marks_of(kind).is_watched_at_rest is not None
        if not (kind is SimpleNamespace or is_part or _is_simple_class(kind)):
            raise UnsavableStateError(f"{kind.__name__} is no class of the script")
        made = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
        holder = Attributes(self._note(packed, made), "")
        for name, value in packed["holds"].items():
            holder.put(name, self(value))
        return made


def _is_simple_class(kind: type) -> bool:
    """Whether it is the script's, and an instance is no more than its attributes."""
    libraries = set(filter(kinds.is_library, (base.__module__ for base in kind.__mro__[:-1])))
    adds_nothing = libraries <= {"abc", "typing", "collections.abc"}
    is_bare = adds_nothing and not kinds.is_library(kind.__module__)
    return is_bare or marks_of(kind).is_plain_object


def _is_our_tool(value: object) -> bool:
    """Whether it is an evaluator or the like, which an extension makes when it first needs it."""
    return not kinds.is_users(type(value)) and not (
        isinstance(value, Iterator) or hasattr(value, "get_epoch_iterator")
    )


def _view_of(base: np.ndarray, shape: Shape, offset: int, strides: Shape) -> np.ndarray:
    try:
        return np.ndarray(shape, base.dtype, base, offset, strides)
    except (TypeError, ValueError):
        raise UnsavableStateError("it was part of an array that is now smaller") from None


def _generator(name: str, state: Any) -> object:
    made: Any = random.Random()
    if name != "Random":
        made = getattr(np.random, state["bit_generator"])()
        made = getattr(np.random, name)(made) if name in ("Generator", "RandomState") else made
    restore_generator(made, state)
    return made

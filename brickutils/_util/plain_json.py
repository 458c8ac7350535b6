"""Plain data as strict JSON, exactly and without pickle. `docs/checkpoints.md` gives the forms."""

import base64
import io
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

# A log can hold an array for each iteration, and a file for each would be slow.
_INLINE_ENTRIES = 32
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Encoder:
    """Turns plain data into JSON types.

    Attributes:
        arrays: Large arrays by the names that stand for them; ``None`` if all go inline.
        packs: Whether a large array that goes inline does so as the text of its bytes.
        lost: The types of the values that were not plain data, and were kept as their ``repr``.
    """

    def __init__(self, arrays: dict[str, np.ndarray] | None = None, packs: bool = False) -> None:
        self.arrays, self.packs = arrays, packs
        self.lost: list[str] = []

    def __call__(self, value: object) -> Any:
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value)
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, Mapping):
            if "$" not in value and all(type(key) is str for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$": "dict", "items": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, bytes):
            return {"$": "bytes", "value": base64.b64encode(value).decode()}
        if isinstance(value, complex):
            return {"$": "complex", "value": repr(value)}
        if isinstance(value, deque):
            return {"$": "deque", "items": self(list(value)), "maxlen": value.maxlen}
        for name, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                return {"$": name, "items": [self(item) for item in value]}
        self.lost.append(type(value).__name__)
        return repr(value)

    def _array(self, value: np.ndarray | np.generic) -> dict[str, object]:
        array = np.asarray(value)
        scalar = isinstance(value, np.generic)
        simple = array.dtype.kind in "biufSU" and array.dtype.char != "g"
        if array.dtype != object and (array.size > _INLINE_ENTRIES or not simple):
            if self.arrays is not None:
                self.arrays[name := str(len(self.arrays))] = array
                return {"$": "stored", "name": name, "scalar": scalar}
            if self.packs:
                np.save(file := io.BytesIO(), array, allow_pickle=False)
                text = base64.b64encode(file.getvalue()).decode()
                return {"$": "packed", "value": text, "scalar": scalar}
        if scalar:
            return {"$": "scalar", "dtype": array.dtype.str, "value": self(array.item())}
        items = self(array.ravel().tolist())
        return {"$": "array", "dtype": array.dtype.str, "shape": list(array.shape), "items": items}


def decode(value: object, arrays: Mapping[str, np.ndarray]) -> Any:
    """Return the data that an `Encoder` was given."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: decode(item, arrays) for key, item in value.items()}
    match fields.get("$"):
        case None:
            return fields
        case "float":
            return float(fields["value"])
        case "complex":
            return complex(fields["value"])
        case "bytes":
            return base64.b64decode(fields["value"])
        case "dict":
            return dict(fields["items"])
        case "deque":
            return deque(fields["items"], fields["maxlen"])
        case "scalar":
            return np.array(fields["value"], fields["dtype"])[()]
        case "array":
            items = fields["items"]
            return np.fromiter(items, fields["dtype"], len(items)).reshape(fields["shape"])
        case "stored":
            array = arrays[fields["name"]]
            return array[()] if fields["scalar"] else array
        case "packed":
            array = np.load(io.BytesIO(base64.b64decode(fields["value"])), allow_pickle=False)
            return array[()] if fields["scalar"] else array
        case kind:
            return _COLLECTIONS[kind](fields["items"])

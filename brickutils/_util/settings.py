"""Settings as plain data that two runs can be compared by."""

import enum
import math
import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

Setting: TypeAlias = bool | int | float | str | list["Setting"] | None
Settings = dict[str, Setting]

_MOST_ITEMS, _FEW, _DEEPEST = 128, 16, 4


def as_setting(value: object, depth: int = _DEEPEST) -> Setting:
    """Return ``value`` as strict JSON. What has no such form becomes short text.

    >>> as_setting((np.float32(0.1), float("inf"), max, np.zeros((20, 30))))
    [0.1, 'inf', 'max', 'an array of shape (20, 30)']
    """
    if isinstance(value, np.ndarray):
        if value.size > _MOST_ITEMS:
            return f"an array of shape {value.shape}"
        value = list(value) if value.ndim else value[()]
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float | np.floating):
        # By way of its shortest text, so that 0.1 is the same in float32 and float64.
        number = float(str(value) if isinstance(value, np.floating) else value)
        return number if math.isfinite(number) else str(number)
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | frozenset | Mapping):
        if len(value) > _MOST_ITEMS or not depth:
            return f"{len(value)} items"
        is_mapping = isinstance(value, Mapping)
        items = [as_setting(x, depth - 1) for x in (value.items() if is_mapping else value)]  # type: ignore[union-attr]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return _text_of(value)


def _text_of(value: object) -> str:
    try:
        text = str(getattr(value, "__name__", value))
    except Exception:
        text = " at 0x"
    # An address would differ between any two runs.
    return type(value).__name__ if " at 0x" in text else text[:200]


def flattened(values: Mapping[str, object], depth: int = _DEEPEST) -> Settings:
    """Return ``values`` as settings, with those of inner dictionaries under dotted names.

    >>> flattened({"model": {"depth": 3}, "note": "wide"})
    {'model.depth': 3, 'note': 'wide'}
    """
    found: Settings = {}
    for name, value in values.items():
        if isinstance(value, Mapping) and depth and 0 < len(value) <= _MOST_ITEMS:
            found |= {f"{name}.{key}": x for key, x in flattened(value, depth - 1).items()}
        else:
            found[str(name)] = as_setting(value)
    return found


def plain_among(values: Mapping[str, object]) -> Settings:
    """Return those of ``values`` that are numbers, text, or a few of these.

    >>> plain_among({"smoothing": 0.1, "axes": (0, 1), "mask": None, "parts": [max]})
    {'smoothing': 0.1, 'axes': [0, 1]}
    """

    def is_plain(x: object) -> bool:
        if isinstance(x, np.ndarray):
            return x.size <= _FEW and x.dtype.kind in "biuf"
        items = x if isinstance(x, list | tuple) and 0 < len(x) <= _FEW else [x]
        return all(isinstance(item, int | float | str | np.number | np.bool_) for item in items)

    return {name: as_setting(x) for name, x in values.items() if is_plain(x)}


def own_settings(given: Mapping[str, object] | None) -> dict[str, object]:
    """Check what a user has passed as ``hyperparameters``, and return it as plain data."""
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"hyperparameters= takes a dictionary by name; got a {type(given).__name__}. "
            "For parsed arguments or a dataclass, pass vars(args)."
        )
    return dict(flattened(given or {}))


def spelt(value: Setting) -> str:
    """Return a setting as text, in which 1 and 1.0 are the same."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelt, value))}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def differing(runs: Sequence[Settings]) -> list[str]:
    """Return the names of the settings that are not the same in all ``runs`` that have any."""
    known = [run for run in runs if run]
    names = dict.fromkeys(name for run in known for name in run)
    return [x for x in names if len({spelt(run[x]) if x in run else None for run in known}) > 1]

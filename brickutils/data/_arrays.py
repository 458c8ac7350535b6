"""Batches whose examples may differ in shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# One source of a batch.
Examples = Sequence[Any] | np.ndarray


def ragged(examples: Examples) -> np.ndarray:
    """Return a vector of objects with one example each, whatever their shapes."""
    return np.fromiter(examples, dtype=object, count=len(examples))


def stacked(examples: Examples) -> np.ndarray:
    """Return the examples as one array; a `ragged` one if their shapes differ."""
    try:
        array = np.asarray(examples)
    except ValueError:
        return ragged(examples)
    # NumPy's own byte strings lose their trailing zeros.
    is_bytes = array.dtype.kind == "S" and isinstance(examples, list | tuple)
    return ragged(examples) if is_bytes else array


def is_ragged(data: Examples) -> bool:
    """Whether ``data`` is a batch that cannot be one numeric array."""
    array = stacked(data)
    return array.dtype == object and array.ndim == 1

"""Inside compiled code, a key of two 32-bit words stands for a NumPy generator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def as_key(value: Any) -> Any:
    """Return the key of a generator, which stays as it is. Any other value passes."""
    if not isinstance(value, np.random.Generator):
        return value
    state = value.bit_generator.state
    try:
        return value.bit_generator.random_raw(2).astype(np.uint32)
    finally:
        value.bit_generator.state = state


def as_generator(
    key: ArrayLike, kind: type[np.random.BitGenerator] = np.random.PCG64
) -> np.random.Generator:
    """Return the generator that ``key`` determines, on a bit generator of this ``kind``."""
    return np.random.Generator(kind(np.array(key)))

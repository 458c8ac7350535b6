"""The size of an array."""

import numpy as np


def norm_of(array: np.ndarray) -> float:
    """Return the L2 norm, even where the squares do not fit the dtype."""
    flat = np.ravel(array)
    with np.errstate(all="ignore"):
        quick = float(np.linalg.norm(flat))
        is_exact = 1e-15 < quick < 1e15 or not flat.any()
        return quick if is_exact else float(np.linalg.norm(flat.astype("float64")))

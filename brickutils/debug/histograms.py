"""How the entries of an array are spread, whatever NaNs or huge values it holds."""

from typing import Any, NamedTuple

import numpy as np

BINS = 32


class Histogram(NamedTuple):
    """The finite entries of an array. Without any, the statistics are ``None``."""

    nonfinite: int
    counts: list[int]
    mean: float | None = None
    std: float | None = None
    low: float | None = None
    high: float | None = None


def histogram_of(array: Any) -> Histogram:
    """Count the entries in equal bins from the least to the greatest; complex ones by modulus.

    >>> histogram_of([1.0, 3.0, np.nan])._replace(counts=[])
    Histogram(nonfinite=1, counts=[], mean=2.0, std=1.0, low=1.0, high=3.0)
    """
    entries = np.ravel(np.abs(array) if np.iscomplexobj(array) else array)
    finite = entries[np.isfinite(entries)].astype("float64")
    nonfinite = entries.size - finite.size
    if not finite.size:
        return Histogram(nonfinite, [])
    low, high = float(finite.min()), float(finite.max())
    if low == high:
        return Histogram(nonfinite, [finite.size], low, 0.0, low, high)
    # The weights of a run that blows up would overflow when squared or subtracted.
    scale = float(np.ldexp(1.0, np.frexp(max(-low, high))[1] - 1))
    finite /= scale
    positions = (finite - low / scale) / (high / scale - low / scale)
    counts = np.histogram(positions, BINS, (0, 1))[0].tolist()
    mean, std = float(finite.mean()) * scale, float(finite.std()) * scale
    return Histogram(nonfinite, counts, mean, std, low, high)

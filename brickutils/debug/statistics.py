"""An array in a few numbers."""

import math
from typing import Any, NamedTuple, Self

import numpy as np


class Statistics(NamedTuple):
    """The mean, spread and extremes are over the finite entries. The last two are shares."""

    shape: tuple[int, ...]
    mean: float
    std: float
    min: float
    max: float
    zeros: float
    nonfinite: float

    @classmethod
    def of(cls, value: Any) -> Self:
        """Describe an array."""
        array = np.asarray(value)
        finite, size = array[np.isfinite(array)].astype("float64"), array.size or 1
        with np.errstate(all="ignore"):
            measures = (np.mean, np.std, np.min, np.max)
            mean, std, low, high = (float(f(finite)) if finite.size else math.nan for f in measures)
        zeros, nonfinite = int((finite == 0).sum()) / size, (array.size - finite.size) / size
        return cls(array.shape, mean, std, low, high, zeros, nonfinite)

    def cells(self) -> list[str]:
        """Return each field as text."""
        figures = [f"{x:.3g}" for x in (self.mean, self.std, self.min, self.max)]
        return [str(self.shape), *figures, _percent(self.zeros), _percent(self.nonfinite)]

    def __str__(self) -> str:
        parts = [f"shape {self.shape}"]
        if self.nonfinite < 1:
            parts.append(f"from {self.min:.3g} to {self.max:.3g}, mean {self.mean:.3g}")
        shares = (self.zeros, "zeros"), (self.nonfinite, "not finite")
        return ", ".join([*parts, *(f"{_percent(x)} {kind}" for x, kind in shares if x)])


def _percent(share: float) -> str:
    """Never rounds one entry in a million down to 0%."""
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"

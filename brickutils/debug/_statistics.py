"""An array in a few numbers."""

import math
from typing import NamedTuple, Self

import numpy as np

_BINS = 32


class Statistics(NamedTuple):
    """The mean, spread and extremes are over the finite entries. The last two are shares.

    Complex entries count by their modulus.
    """

    shape: tuple[int, ...]
    mean: float
    std: float
    min: float
    max: float
    zeros: float
    nonfinite: float

    @classmethod
    def of(cls, value: np.ndarray) -> Self:
        """Describe an array, whatever NaNs or huge values it holds."""
        (finite, scale), size = _finite_entries(value), np.size(value)
        measures = (np.mean, np.std, np.min, np.max)
        figures = [float(f(finite)) * scale if finite.size else math.nan for f in measures]
        shares = [n / (size or 1) for n in (int(np.sum(np.equal(value, 0))), size - finite.size)]
        return cls(np.shape(value), *figures, *shares)

    def figures(self) -> dict[str, float | None]:
        """Return the four measures, ``None`` where there are none, and the count of the rest."""
        measures = {"mean": self.mean, "std": self.std, "low": self.min, "high": self.max}
        known = {name: None if math.isnan(x) else x for name, x in measures.items()}
        return {**known, "nonfinite": round(self.nonfinite * math.prod(self.shape))}

    def cells(self) -> list[str]:
        figures = [f"{x:.3g}" for x in (self.mean, self.std, self.min, self.max)]
        return [str(self.shape), *figures, _percent(self.zeros), _percent(self.nonfinite)]

    def __str__(self) -> str:
        parts = [f"shape {self.shape}"]
        if self.nonfinite < 1:
            parts.append(f"from {self.min:.3g} to {self.max:.3g}, mean {self.mean:.3g}")
        shares = (self.zeros, "zeros"), (self.nonfinite, "not finite")
        return ", ".join([*parts, *(f"{_percent(x)} {kind}" for x, kind in shares if x)])


def histogram_of(value: np.ndarray) -> list[int]:
    """Count the finite entries in equal bins from the least to the greatest."""
    finite, _ = _finite_entries(value)
    if not finite.size or finite.min() == finite.max():
        return [finite.size] if finite.size else []
    return np.histogram((finite - finite.min()) / np.ptp(finite), _BINS, (0, 1))[0].tolist()


def _finite_entries(value: np.ndarray) -> tuple[np.ndarray, float]:
    """Return them divided by a power of two, and that. Squared as they are, they may overflow."""
    entries = np.ravel(np.abs(value) if np.iscomplexobj(value) else value)
    finite = entries[np.isfinite(entries)].astype("float64")
    scale = float(np.ldexp(1.0, np.frexp(np.abs(finite).max(initial=0))[1] - 1))
    return finite / scale, scale


def _percent(share: float) -> str:
    """Never rounds one entry in a million down to 0%."""
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"

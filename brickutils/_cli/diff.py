"""``brickutils diff``: what moved between two checkpoints, without unpickling them."""

import numpy as np

from brickutils._cli.contents import Contents
from brickutils._cli.output import print_table, say


def diff(earlier: str, later: str) -> None:
    """Print a row for each array of either checkpoint."""
    first, second = Contents(earlier), Contents(later)
    say(f"A is {earlier}: {first.progress}")
    say(f"B is {later}: {second.progress}")
    a, b = ({**contents.parameters, **contents.persistent} for contents in (first, second))
    rows = [(path, *_compare(a.get(path), b.get(path))) for path in {**a, **b}]
    print_table(["path", "status", "|B-A|", "|B-A|/|A|", "largest"], rows, left=2)
    say(f"{sum(row[1] != 'same' for row in rows)} of {len(rows)} differ.")


def _compare(a: np.ndarray | None, b: np.ndarray | None) -> tuple[str | float | None, ...]:
    """Return what happened to an array, and how far the entries moved that are finite in both."""
    if a is None or b is None:
        return "only in B" if a is None else "only in A", None, None, None
    if a.shape != b.shape:
        return f"shape {a.shape} -> {b.shape}", None, None, None
    notes = [] if a.dtype == b.dtype else [f"{a.dtype} -> {b.dtype}"]
    if np.array_equal(a, b, equal_nan=True):
        return notes[0] if notes else "same", None, None, None
    good_a, good_b = np.isfinite(a), np.isfinite(b)
    if not (both := good_a & good_b).all():
        notes.append(f"non-finite {np.sum(~good_a)} -> {np.sum(~good_b)}")
    status = ", ".join(notes) or "moved"
    if not both.any():
        return status, None, None, None
    old = a[both].astype(np.result_type(a, "float64"))
    with np.errstate(over="ignore"):
        change = np.abs(b[both] - old)
        # Unlike a sum of squares, hypot survives the weights of a run that blew up.
        distance, size = (float(np.hypot.reduce(x)) for x in (change, np.abs(old)))
    return status, distance, distance / size if size else None, float(change.max())

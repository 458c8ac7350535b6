"""The curves of runs: thinned, and grouped into the cards that show them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from brickutils._util.settings import Settings
from brickutils.training._log.names import better_by_name

_TRAINING = ("train", "training", "tr")
_HELD_OUT = ("valid", "validation", "val", "dev", "test", "eval")


class Curve(TypedDict):
    """A record, whose ``points`` have ``None`` for what is not finite. ``best`` is a point too."""

    name: str
    points: list[tuple[int, float | None]]
    last: str
    best: tuple[int, float] | None
    better: str | None


class Card(NamedTuple):
    """Records of one quantity. ``splits`` says of each record on which data it was measured."""

    name: str
    splits: dict[str, str]


def curve_of(name: str, values: Mapping[int, float], settings: Settings, stretches: int) -> Curve:
    """Thin a curve to its ends, and the extremes and the first gap of each of so many stretches."""
    times, heights = np.array(list(values)), np.array(list(values.values()))
    finite, kept = np.isfinite(heights), np.ones(len(times), bool)
    if len(times) > 2 * stretches:
        stretch = np.arange(len(times)) * stretches // len(times)
        kept[1:-1] = False
        for key in np.where(finite, heights, np.inf), np.where(finite, -heights, np.inf), finite:
            # Sorted by stretch, each still begins where it did, and with its least key.
            firsts = np.lexsort((key, stretch))[np.searchsorted(stretch, np.arange(stretches))]
            kept[firsts[~finite[firsts]] if key is finite else firsts] = True
    better, best = _better(name, settings), None
    if better and finite.any():
        at = np.where(finite, heights if better == "min" else -heights, np.inf).argmin()
        best = int(times[at]), float(heights[at])
    points = zip(times[kept].tolist(), heights[kept].tolist(), strict=True)
    return Curve(
        name=name,
        points=[(time, float(f"{y:.7g}") if math.isfinite(y) else None) for time, y in points],
        last=f"{heights[-1]:.4g}",
        best=best,
        better=better,
    )


def _better(name: str, settings: Settings) -> str | None:
    """Return ``"min"`` or ``"max"``: as an extension that follows the record has it, or by name."""
    for key, value in settings.items():
        if value == name and key.endswith(".record_name"):
            chosen = settings.get(f"{key.removesuffix('record_name')}choose_best")
            if chosen in ("min", "max"):
                return str(chosen)
    # A count of epochs without a new best is named after the cost, and is none.
    return None if "_patience_" in name else better_by_name(name)


def cards_of(names: Iterable[str], settings: Sequence[Settings]) -> list[Card]:
    """Put ``train_cost`` and ``valid_cost`` on one card, and likewise by the monitors' prefixes."""
    given = [x for run in settings for k, x in run.items() if re.search(r"\.(pre|suf)fix$", k)]
    known = [*_TRAINING, *_HELD_OUT, *(x for x in given if x and isinstance(x, str))]
    split = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    patterns = rf"(?P<split>{split})[_/](?P<name>.+)", rf"(?P<name>.+)[_/](?P<split>{split})"
    groups: dict[str, dict[str, str]] = {}
    for name in names:
        match = next(filter(None, (re.fullmatch(x, name, re.DOTALL) for x in patterns)), None)
        quantity, data = (match["name"], match["split"]) if match else (name, "")
        groups.setdefault(quantity, {})[name] = data
    cards = [
        Card(quantity, dict(sorted(splits.items(), key=lambda x: x[1] not in ("", *_TRAINING))))
        if len(splits) > 1
        else Card(next(iter(splits)), dict.fromkeys(splits, ""))
        for quantity, splits in groups.items()
    ]
    # Costs and errors first, as the figures of single parameters can run to hundreds.
    return sorted(cards, key=lambda x: ("/" in x.name, _better(x.name, {}) is None))


def epoch_marks(ends: Sequence[int], most: int = 200) -> list[tuple[int, int]]:
    """Return pairs of an iteration and the epochs done, between which a line is near enough."""
    marks = [(0, 0), *((int(end), epoch) for epoch, end in enumerate(ends, 1))]
    lengths = np.diff([time for time, _ in marks])
    bends = [marks[i + 1] for i in np.flatnonzero(np.diff(lengths))]
    return [marks[0], *bends[:: len(bends) // most + 1], marks[-1]] if ends else []

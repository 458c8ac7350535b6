"""Telling which saved thing is which present one, by what they are and never by their order."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple


class Label(NamedTuple):
    """What identifies a variable or an extension.

    Attributes:
        kind: What must be equal, such as a name.
        place: What it acts on. Two with nothing of it in common are not the same one.
        settings: How the script has made it, which decides where all else is alike.
    """

    kind: str
    place: Collection[str] = ()
    settings: Collection[str] = ()


_Labels = dict[str, Label]


def paired(
    saved: Mapping[str, Label], present: Mapping[str, Label]
) -> tuple[dict[str, str], list[str]]:
    """Return the saved key for each present key that has one, and those where that is in doubt."""
    groups: defaultdict[str, tuple[_Labels, _Labels]] = defaultdict(lambda: ({}, {}))
    for side, labels in enumerate([saved, present]):
        for key, label in labels.items():
            groups[label.kind][side][key] = label
    found: dict[str, str] = {}
    doubtful: list[str] = []
    for group in groups.values():
        found |= _paired_within(*group, doubtful)
    return found, doubtful


def _paired_within(saved: _Labels, present: _Labels, doubtful: list[str]) -> dict[str, str]:
    scores = {(new, old): _score(present[new], saved[old]) for new in present for old in saved}
    # Where the places are apart, as after a renaming, all the settings have to agree.
    pairs = [
        pair
        for pair, (place, settings) in scores.items()
        if place or (settings == 1 and present[pair[0]].settings)
    ]
    pairs.sort(key=scores.__getitem__, reverse=True)
    found: dict[str, str] = {}
    for new, old in pairs:
        if new in found or old in found.values():
            continue
        score = scores[new, old]
        others_saved = [x for x in saved if x not in found.values() and scores[new, x] == score]
        others_present = [x for x in present if x not in found and scores.get((x, old)) == score]
        has_rival = any(_differ(saved[old], saved[x]) for x in others_saved)
        if has_rival or any(_differ(present[new], present[x]) for x in others_present):
            doubtful.append(new)
        found[new] = old
    return found


def _score(first: Label, second: Label) -> tuple[float, float]:
    return _overlap(first.place, second.place), _overlap(first.settings, second.settings)


def _overlap(first: Collection[str], second: Collection[str]) -> float:
    either = {*first, *second}
    return len(set(first) & set(second)) / len(either) if either else 1.0


def _differ(first: Label, second: Label) -> bool:
    return (set(first.place), set(first.settings)) != (set(second.place), set(second.settings))

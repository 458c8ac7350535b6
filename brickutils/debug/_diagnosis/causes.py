"""From all that is wrong to what has caused it, worst first."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from brickutils._util.patterns import Location, Pattern
from brickutils.debug._findings import Finding, Findings

_UNITS = {"symmetric_units", "dead_units", "saturation"}
_GRADIENTS = {"vanishing_gradient", "exploding_gradient"}
_WEIGHTS = _UNITS | _GRADIENTS
_CURVES = {"no_progress", "rate_too_high"}

# Each kind, worst first, with the kinds that it brings about.
EFFECTS: dict[str, set[str]] = {
    "nonfinite": set(),
    "leak": set(),
    "batch_mixing": {"sees_the_future", "no_progress", "overfitting"},
    "sees_the_future": set(),
    "double_softmax": {*_GRADIENTS, *_CURVES, "nonfinite"},
    "constant_input": {*_WEIGHTS, "no_progress", "input_scale", "leak", "overfitting"},
    "input_scale": {"dead_units", "saturation", *_GRADIENTS, *_CURVES},
    "rate_too_high": {"no_progress", "overfitting", "nonfinite"},
    "symmetric_units": {*_GRADIENTS, *_CURVES},
    "dead_units": {*_GRADIENTS, *_CURVES},
    "saturation": {*_GRADIENTS, *_CURVES},
    "exploding_gradient": {*_CURVES, "dead_units"},
    "vanishing_gradient": {"no_progress"},
    "untrained_parameter": {"vanishing_gradient", "no_progress"},
    "unused_brick": set(),
    "unshuffled_labels": {*_CURVES, "overfitting"},
    "training_mode": {"overfitting"},
    "no_nonlinearity": {"no_progress"},
    "no_progress": set(),
    "overfitting": set(),
    "label_imbalance": {"no_progress"},
    "mixed_precision": set(),
}
_RANKS = {kind: rank for rank, kind in enumerate(EFFECTS)}


def worst_first(findings: Iterable[Finding]) -> Findings:
    return Findings(sorted(findings, key=lambda x: _RANKS.get(x.kind, len(_RANKS))))


class Course(NamedTuple):
    """What tells a cause from its effect, where either can bring the other about."""

    at_the_start: Sequence[Finding]
    is_trained: bool
    rate_has_fallen: bool


def root_causes(findings: Iterable[Finding], course: Course) -> Findings:
    """Keep the first finding of each kind, unless another explains it."""
    firsts = {x.kind: x for x in reversed(list(findings))}
    born = [x for x in course.at_the_start if x.kind in _WEIGHTS]
    if born and not firsts.keys().isdisjoint({"rate_too_high", *_WEIGHTS}):
        # Bad first weights go bad in other ways too, and make any rate too high.
        cause = firsts.get(born[0].kind, born[0])
        firsts = {kind: x for kind, x in firsts.items() if kind not in _WEIGHTS} | {
            cause.kind: cause
        }
    # Both of these ruin sound weights. Once the rate has fallen, only the ruin is left to mend.
    is_wild = "rate_too_high" in firsts and not course.rate_has_fallen
    if not born and (is_wild or (course.is_trained and "unshuffled_labels" in firsts)):
        firsts = {kind: x for kind, x in firsts.items() if kind not in _WEIGHTS}
    explained = {effect for kind in firsts for effect in EFFECTS[kind]}
    return worst_first(x for kind, x in firsts.items() if kind not in explained)


def checked_ignored(ignore: str | Iterable[str]) -> list[str]:
    """Return the entries, or refuse one that is a misspelt kind."""
    entries = [ignore] if isinstance(ignore, str) else list(ignore)
    for entry in entries:
        if not isinstance(entry, str):
            raise TypeError(f"ignore takes kinds of finding and paths, as text; got {entry!r}.")
        if entry not in EFFECTS and (near := difflib.get_close_matches(entry, EFFECTS, 1, 0.8)):
            raise ValueError(f"There is no kind of finding {entry!r}. Did you mean {near[0]!r}?")
    return entries


def is_ignored(finding: Finding, entries: Iterable[str]) -> bool:
    """Whether an entry is its kind, or matches its path or a brick above it."""
    path = finding.path
    place = Location(tuple(path[1:].split("/"))) if path.startswith("/") else Location((), path)
    patterns = [Pattern(text) for x in entries for text in (x, f"{x}/**")]
    return finding.kind in entries or any(x.matches(place) for x in patterns)

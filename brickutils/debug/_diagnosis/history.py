"""The mistakes that the curves of a log show."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from brickutils.debug._findings import Finding, Findings
from brickutils.training._log.base import curves_of
from brickutils.training._log.encoded_rows import Rows

Curves = Mapping[str, Mapping[int, float]]

_COST = "(cost|loss|nll)"
# A longer curve is judged by the medians of so many stretches.
_STRETCHES = 20


@dataclass
class Circumstances:
    """What is known of a run beside its curves.

    Attributes:
        costs: The records of the cost on the training data.
        held_out: The records on validation data.
        blank_cost: The cost with all parameters at zero, if known.
        has_grown: Whether the parameters are far larger than they were at first.
        shuffled: For some batches, the cost and that with shuffled targets, if known.
    """

    costs: Sequence[str]
    held_out: Sequence[str]
    is_over: bool = True
    stops_early: bool = False
    has_moving_cost: bool = False
    blank_cost: Callable[[], float | None] = lambda: None
    has_grown: Callable[[], bool] = lambda: False
    shuffled: Callable[[], np.ndarray | None] = lambda: None


def log_findings(rows: Rows) -> Findings:
    """Judge a log by itself, whose records are known only by their names."""
    rows = list(rows)
    curves = curves_of(rows)
    costs = [x for x in curves if re.fullmatch(f"(train(ing)?_)?{_COST}", x)]
    held_out = [x for x in curves if re.match("val|test|dev", x)]
    stops_early = any("best_so_far" in x for _, row in rows for x in row)
    return Findings(curve_checks(curves, Circumstances(costs, held_out, stops_early=stops_early)))


def curve_checks(curves: Curves, known: Circumstances) -> Iterator[Finding]:
    if not (name := next((x for x in known.costs if curves.get(x)), None)):
        return
    times, levels = _levels(curves[name])
    if not known.has_moving_cost:
        yield from _rate_too_high(name, times, levels, known)
        if np.isfinite(levels).all():
            yield from _no_progress(name, times, levels, known)
    stem = re.sub("^train(ing)?_|_train(ing)?$", "", name)
    like = [x for x in known.held_out if len(curves.get(x, ())) > 4]
    like = [x for x in like if stem in x] or [x for x in like if re.search(_COST, x)]
    if like and not known.stops_early and np.isfinite(levels).all():
        yield from _overfitting(like[0], curves[like[0]], times, levels, known)


def _levels(curve: Mapping[int, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and the heights of the curve, without the noise of single batches."""
    times, heights = np.array(list(curve)), np.array(list(curve.values()))
    if len(times) < 5 or (len(times) <= 2 * _STRETCHES and np.median(np.diff(times)) > 1):
        return times, heights
    parts = np.array_split(np.arange(len(times)), max(1, min(_STRETCHES, len(times) // 5)))
    if not np.isfinite(heights[-1]):
        return times[[0, -1]], heights[[0, -1]]
    heights = np.where(np.isfinite(heights), heights, np.inf)
    # The start is kept apart, as most of the fall may lie within the first stretch.
    parts = [parts[0][: 1 if times[1] - times[0] > 1 else 3], *parts]
    return times[[x[-1] for x in parts]], np.array([np.median(heights[x]) for x in parts])


def _late(levels: np.ndarray) -> float:
    return float(np.median(levels[-max(1, len(levels) // 3) :]))


def _rate_too_high(
    name: str, times: np.ndarray, levels: np.ndarray, known: Circumstances
) -> Iterator[Finding]:
    start, late, moves = levels[0], _late(levels), np.diff(levels)
    best, peak = np.nanmin([*levels, np.inf]), np.nanmax([*levels, -np.inf])
    # The first record is a mean over steps that may have done the harm already. But weights that
    # were too large from the start give a high cost at any rate.
    if known.has_grown() and (blank := known.blank_cost()) and not start < blank:
        start = blank
    if not 0 < start < np.inf:
        return
    if not levels[-1] < 100 * start:
        story = f"The cost went from about {start:.3g} to {levels[-1]:.3g}"
    elif times[-1] < 20 or late < 0.3 * start:
        return
    elif late > (1.5 if len(levels) > 2 else 3) * start:
        story = f"The cost has risen from about {start:.3g} to {late:.3g}"
    elif len(levels) > 2 and peak > 2 * start and late > 0.7 * start:
        story = f"The cost jumped from about {start:.3g} to {peak:.3g}, and is still at {late:.3g}"
    elif len(levels) >= 6 and min(levels[-3:]) > max(2 * best, best + 0.5 * (start - best)):
        story = f"The cost fell to {best:.3g}, and has climbed back to {late:.3g}"
    elif len(levels) >= 6 and _bounces(times, levels, moves):
        story = f"The cost jumps up and down between {best:.3g} and {peak:.3g}, and does not settle"
    else:
        return
    # Data that gets harder raises the cost too, but leaves the model far better than a blank one.
    if late < 0.5 * (known.blank_cost() or 0):
        return
    yield Finding(
        kind="rate_too_high",
        path=name,
        problem=f"{story}. The steps overshoot.",
        numbers={"start": float(start), "best": float(best), "late": late},
        advice="Divide the learning rate by 10, or put StepClipping(1.0) first in the step rule.",
    )


def _bounces(times: np.ndarray, levels: np.ndarray, moves: np.ndarray) -> bool:
    """Whether means over many batches go up by more than their sampling could explain."""
    rises = (moves > 0.2 * levels[:-1]) & (np.diff(times) >= 20)
    falls = moves < -0.15 * levels[:-1]
    is_jumpy = min(rises.sum(), falls.sum()) >= max(2, len(moves) / 5)
    return bool(is_jumpy) and _late(levels) > 0.6 * levels[0]


def _no_progress(
    name: str, times: np.ndarray, levels: np.ndarray, known: Circumstances
) -> Iterator[Finding]:
    # Some tasks begin with a plateau, so a run that goes on gets more time.
    if len(levels) < 3 or times[-1] < (50 if known.is_over else 2000):
        return
    start, late = float(levels[0]), _late(levels)
    fall = (start - late) / (abs(start) or 1)
    if fall > (0.1 if times[-1] >= 100 else 0.01):
        return
    # A model that has converged is flat too, but fits its targets.
    if (pairs := known.shuffled()) is None:
        is_stuck, remark = abs(fall) < 0.005 and np.ptp(levels) < 0.02 * abs(start), ""
    else:
        (own, other), gains = pairs.mean(axis=0), pairs[:, 1] - pairs[:, 0]
        doubt = gains.std() / math.sqrt(len(gains))
        is_stuck = own > 0 and gains.mean() + doubt < 0.06 * own
        is_stuck = is_stuck or min(own, late) > (known.blank_cost() or math.inf) > 0
        remark = f" On a few batches it is {own:.3g}, and with shuffled targets {other:.3g}."
    if is_stuck:
        yield Finding(
            kind="no_progress",
            path=name,
            problem=f"In {times[-1]:,} batches, the cost has gone from {start:.4g} to {late:.4g}."
            + remark,
            numbers={"start": start, "late": late, "iterations": float(times[-1])},
            advice="Check that each target still belongs to its example, and that the model can "
            "learn a single batch by heart. If the cost hardly moves, raise the rate tenfold.",
        )


def _overfitting(
    name: str,
    curve: Mapping[int, float],
    own_times: np.ndarray,
    own: np.ndarray,
    known: Circumstances,
) -> Iterator[Finding]:
    times, levels = _levels(curve)
    if len(levels) < 5 or not np.isfinite(levels).all() or levels.min() <= 0:
        return
    # A single record that is lucky makes no best.
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(levels, 3), axis=1)
    at = int(levels.argmin())
    best, late = float(min(smooth.min(), levels[:2].mean())), float(levels[-3:].min())
    then, now = float(np.interp(times[at], own_times, own)), _late(own)
    has_risen = late > 1.15 * best and now < 0.8 * then
    has_risen = has_risen and late - best > 0.03 * max(levels[0], own[0], known.blank_cost() or 0)
    is_far_off = late > 10 * now and late > 0.7 * levels[0] and now < 0.1 * own[0] < late
    if at < len(levels) - 3 and late > 1.5 * now and (has_risen or is_far_off):
        time, last = min(curve, key=curve.__getitem__), curve[max(curve)]
        yield Finding(
            kind="overfitting",
            path=name,
            problem=f"It was lowest, at {curve[time]:.3g}, after {time:,} batches, and is now "
            f"{last:.3g}. Meanwhile the cost on the training data fell from about {then:.2g} to "
            f"{now:.2g}: the model is learning those examples by heart.",
            numbers={"best": curve[time], "late": last, "training": now},
            advice="Stop earlier, with patience= in fit or with EarlyStopping. Or add data, "
            "dropout or weight decay."
            + (" As it never fell, check too that both sets are prepared alike." if at < 2 else ""),
        )

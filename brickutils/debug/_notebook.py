"""Bricks, models and loops in a notebook: plain HTML with no script, made without running them."""

import html
import itertools
from collections.abc import Sequence

import numpy as np

from brickutils._util.display import html_of
from brickutils._util.settings import spelt
from brickutils.bricks import Brick
from brickutils.debug._diagnosis.causes import worst_first
from brickutils.debug._findings import recorded_findings
from brickutils.debug._labels import printable
from brickutils.debug._report.curves import Curve, cards_of, curve_of
from brickutils.debug._report.endings import Failure, failure_in
from brickutils.debug._report.runs import rows_of
from brickutils.debug._text.sheets import html_table
from brickutils.debug._text.summaries import summary
from brickutils.graph import ComputationGraph
from brickutils.training._log.base import curves_of
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import graph_of
from brickutils.training._tracking.stages import in_words, latest, stages_of

_MOST_ROWS, _MOST_RECORDS = 200, 12
_BLUE, _RED = "#3f7fe0", "#d63b3b"


@html_of.register(Brick)
@html_of.register(ComputationGraph)
def _of_model(model: Brick | ComputationGraph) -> str | None:
    sheet = summary(model)
    return _table(sheet.columns, rows, sheet.caption) if (rows := sheet.cells()) else None


@html_of.register(MainLoop)
def _of_loop(loop: MainLoop) -> str:
    rows, stages, status = rows_of(loop.log), stages_of(loop), loop.status
    settings = latest(stages)
    progress = (
        f"epochs done: {status['epochs_done']:,}, iterations done: {status['iterations_done']:,}"
    )
    parts = [f"<p><strong>{html.escape(type(loop).__name__)}</strong>, {progress}</p>"]
    if failure := failure_in(rows):
        parts.append(_of_failure(failure))
    if found := {(x.kind, x.address): x for _, x in recorded_findings(rows)}:
        parts.append(worst_first(found.values())._repr_html_())
    values = curves_of(rows)
    if names := [name for card in cards_of(values, [settings]) for name in card.splits]:
        curves = [curve_of(name, values[name], settings, 40) for name in names[:_MOST_RECORDS]]
        cells = [[x["name"], x["last"], f"{x['best'][1]:.4g}" if x["best"] else ""] for x in curves]
        for row in cells:
            if count := np.sum(~np.isfinite(list(values[row[0]].values()))):
                row[1] += f" ({count:,} of {len(values[row[0]]):,} not finite)"
        left = f"and {len(names) - len(curves):,} more" * (len(names) > len(curves))
        lines = [*map(_sparkline, curves)]
        parts.append(html_table(["record", "last", "best"], cells, left, lines))
    pairs = [[name, spelt(value)] for name, value in in_words(stages).items()]
    folded = {"Model": _of_model(graph_of(loop)[0]), "Hyperparameters": _table(["", ""], pairs)}
    parts += [f"<details><summary>{k}</summary>{x}</details>" for k, x in folded.items() if x]
    return "".join(parts)


def _of_failure(failure: Failure) -> str:
    message = html.escape("\n".join(map(printable, failure["message"].splitlines())))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="border-left: 4px solid {_RED}; '
        'padding-left: 0.8em; margin: 0.6em 0"><strong>The run stopped with an error at iteration '
        f'{failure["iteration"]:,}</strong><pre style="white-space: pre-wrap">{message}</pre></div>'
    )


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], caption: str = "") -> str:
    if len(rows) > _MOST_ROWS:
        rows = [*rows[:_MOST_ROWS], [f"and {len(rows) - _MOST_ROWS:,} more rows"]]
    table = html_table(columns, rows, caption)
    return f'<div style="max-height: 40em; overflow: auto">{table}</div>'


def _sparkline(curve: Curve) -> str:
    """Draw a curve, broken by a red line wherever it is not finite."""
    times, heights = np.array(curve["points"], float).T
    finite = np.isfinite(heights)
    if len(times) < 2 and finite.all():
        return ""
    xs = 80 + 156 * _centred(times, 0)
    # As in the report, what hardly moves looks flat.
    ys = np.zeros(len(xs))
    ys[finite] = 12 - 20 * _centred(heights[finite], 0.1) if finite.any() else 0
    shapes = [f'<path stroke="{_RED}" d="M{x:.1f} 0v24"/>' for x in xs[~finite]]
    for is_drawn, group in itertools.groupby(range(len(xs)), lambda i: finite[i]):
        points = [f"{xs[i]:.1f},{ys[i]:.1f}" for i in group] if is_drawn else []
        # With round ends, a line from a lone point to itself is a dot.
        line, width = (points * 2, 3.5) if len(points) == 1 else (points, 1.5)
        shapes += [f'<polyline stroke-width="{width}" points="{" ".join(line)}"/>'] * bool(line)
    return (
        f'<svg width="160" height="24" style="vertical-align: middle" fill="none" stroke="{_BLUE}" '
        f'stroke-linecap="round">{"".join(shapes)}</svg>'
    )


def _centred(values: np.ndarray, least: float) -> np.ndarray:
    """Scale to between -0.5 and 0.5, over a span of at least ``least`` times the highest value."""
    # Halved, since the difference of two huge values can overflow.
    low, high = values.min() / 2, values.max() / 2
    return (values / 2 - (low + high) / 2) / max(high - low, least * abs(high) + 1e-300)

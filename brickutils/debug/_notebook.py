"""Bricks, models and loops in a notebook: plain HTML with no script, made without running them."""

import html
from collections.abc import Sequence

import numpy as np

from brickutils._util.display import html_of
from brickutils._util.settings import spelt
from brickutils.bricks import Brick
from brickutils.debug._diagnosis.causes import worst_first
from brickutils.debug._findings import recorded_findings
from brickutils.debug._report.curves import Curve, cards_of, curve_of
from brickutils.debug._report.runs import rows_of
from brickutils.debug._text.sheets import html_table
from brickutils.debug._text.summaries import summary
from brickutils.graph import ComputationGraph
from brickutils.training._log.base import curves_of
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import graph_of
from brickutils.training.checkpoints._describing import recorded_hyperparameters

_MOST_ROWS, _MOST_RECORDS = 200, 12


@html_of.register(Brick)
@html_of.register(ComputationGraph)
def _of_model(model: Brick | ComputationGraph) -> str | None:
    sheet = summary(model)
    return _table(sheet.columns, rows, sheet.caption) if (rows := sheet.cells()) else None


@html_of.register(MainLoop)
def _of_loop(loop: MainLoop) -> str:
    rows, settings, status = rows_of(loop.log), recorded_hyperparameters(loop), loop.status
    progress = (
        f"epochs done: {status['epochs_done']:,}, iterations done: {status['iterations_done']:,}"
    )
    parts = [f"<p><strong>{html.escape(type(loop).__name__)}</strong>, {progress}</p>"]
    if found := {(x.kind, x.address): x for _, x in recorded_findings(rows)}:
        parts.append(worst_first(found.values())._repr_html_())
    values = curves_of(rows)
    if names := [name for card in cards_of(values, [settings]) for name in card.splits]:
        curves = [curve_of(name, values[name], settings, 40) for name in names[:_MOST_RECORDS]]
        cells = [[x["name"], x["last"], f"{x['best'][1]:.4g}" if x["best"] else ""] for x in curves]
        left = f"and {len(names) - len(curves):,} more" * (len(names) > len(curves))
        lines = [*map(_sparkline, curves)]
        parts.append(html_table(["record", "last", "best"], cells, left, lines))
    pairs = [[name, spelt(value)] for name, value in settings.items()]
    folded = {"Model": _of_model(graph_of(loop)[0]), "Hyperparameters": _table(["", ""], pairs)}
    parts += [f"<details><summary>{k}</summary>{x}</details>" for k, x in folded.items() if x]
    return "".join(parts)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], caption: str = "") -> str:
    if len(rows) > _MOST_ROWS:
        rows = [*rows[:_MOST_ROWS], [f"and {len(rows) - _MOST_ROWS:,} more rows"]]
    table = html_table(columns, rows, caption)
    return f'<div style="max-height: 40em; overflow: auto">{table}</div>'


def _sparkline(curve: Curve) -> str:
    points = np.array([point for point in curve["points"] if point[1] is not None]).reshape(-1, 2)
    if len(points) < 2:
        return ""
    # Halved, since the difference of two huge values can overflow.
    low, high = points.min(0) / 2, points.max(0) / 2
    # As in the report, what hardly moves looks flat.
    span = np.maximum(high - low, [0, 0.1 * abs(high[1]) + 1e-300])
    shares = (points / 2 - (low + high) / 2) / span
    line = " ".join(f"{80 + 156 * x:.1f},{12 - 20 * y:.1f}" for x, y in shares)
    return (
        '<svg width="160" height="24" style="vertical-align: middle"><polyline fill="none" '
        f'stroke="#3f7fe0" stroke-width="1.5" points="{line}"/></svg>'
    )

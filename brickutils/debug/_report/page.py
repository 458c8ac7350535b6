"""The HTML report: this gathers its data, and the scripts in ``assets`` draw it."""

import html
import json
import os
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path, PosixPath, WindowsPath
from string import Template
from typing import TYPE_CHECKING, Any, TypeAlias

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.settings import differing, spelt
from brickutils.debug._diagnosis.causes import EFFECTS
from brickutils.debug._labels import printable
from brickutils.debug._report.curves import cards_of
from brickutils.debug._report.naming import named_runs
from brickutils.debug._report.runs import Run, run_of
from brickutils.debug._sources import GraphSource, Inputs
from brickutils.graph._annotations import BrickAnnotation
from brickutils.training._log.base import TrainingLogBase

Reported: TypeAlias = GraphSource | BrickAnnotation | TrainingLogBase | PathLike

# They share one scope, and the last sets the page going.
_SCRIPTS = ("common", "layout", "graph", "cards", "curves", "findings", "runs", "search", "main")
# A long curve keeps the extremes of so many stretches; of fewer, where many runs share a card.
_STRETCHES, _FEWEST_STRETCHES = 300, 100
_SAVED_DATA = (".tar", ".npz", ".pkl", ".zip", ".sqlite")

if TYPE_CHECKING:
    _ConcretePath = Path
else:
    # Python 3.11 cannot derive from Path itself.
    _ConcretePath = WindowsPath if os.name == "nt" else PosixPath


class Report(_ConcretePath):
    """The path of a report, which shows its page in a notebook."""

    # Paths that are made from this one are of its class too, and have no page.
    page: str | None = None

    def _repr_html_(self) -> str | None:
        if self.page is None:
            return None
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{html.escape(self.page)}" '
            'style="width: 100%; height: 720px; border: 1px solid #8884"></iframe>'
        )


def report(
    obj: Reported | Iterable[Reported] | Mapping[str, Reported],
    path: PathLike = "report.html",
    title: str | None = None,
    *,
    batch: Inputs | None = None,
) -> Path:
    """Write one HTML file that needs no network, and return its path.

    It shows what is wrong with a run, its bricks as a graph that folds and can be searched, its
    curves, its hyperparameters, and the statistics of its outputs and parameters. Several runs
    share their cards of curves, under a table of what differs. No parameter, generator or position
    in the data changes, and nothing is unpickled. In a notebook, the result displays the page.

    Args:
        obj: A main loop, the path of a checkpoint, or a log; a list of these, or a dictionary by
            name, to compare them. Or a brick, variable, graph, model or compiled function; those
            in a list are drawn together.
        path: The file to write. An earlier report is replaced, and a checkpoint never.
        title: The heading; by default the file's name.
        batch: The value of each input by name, for the statistics of the bricks' outputs and
            gradients. A loop uses one of its own by default.
    """
    sources = named_runs(obj)
    _check_is_no_data(path)
    check_writable(path)
    stretches = _STRETCHES if len(sources) <= 4 else _FEWEST_STRETCHES
    runs = {name: run_of(source, batch, stretches) for name, source in sources.items()}
    data = json.dumps(_gather(runs), allow_nan=False, separators=(",", ":"))
    page = Template(_asset("report.html")).substitute(
        title=html.escape(printable(Path(path).stem if title is None else title)),
        style=_asset("report.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        # So that no name can close the script element, or open a comment in it.
        data=data.replace("<", "\\u003c"),
    )
    with replacing(path) as staging:
        staging.write_text(page, "utf-8")
    written = Report(path)
    written.page = page
    return written


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _check_is_no_data(path: PathLike) -> None:
    """Refuse the place of a checkpoint, as in the slip ``report("a.tar", "b.tar")``."""
    head = b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            head = file.read(512)
    if b"\0" in head or Path(path).suffix.lower() in _SAVED_DATA:
        raise ValueError(
            f"The report is not written to {os.fspath(path)}, which looks like a checkpoint or "
            "other saved data. Name a file that ends in .html, and list the runs to compare first."
        )


def _gather(runs: Mapping[str, Run]) -> dict[str, Any]:
    settings = [run.settings for run in runs.values()]
    records = dict.fromkeys(curve["name"] for run in runs.values() for curve in run.curves)
    cards = cards_of(records, settings)
    return {
        "runs": [_plain(name, run) for name, run in runs.items()],
        "cards": [{"name": name, "splits": list(splits.items())} for name, splits in cards],
        "kinds": ["nonfinite", *EFFECTS],
        "differing": differing([run.used for run in runs.values()]),
    }


def _plain(name: str, run: Run) -> dict[str, Any]:
    fields = {key: x for key, x in vars(run).items() if key not in ("outline", "used")}
    # As pairs, since a JavaScript object would reorder some names, and inherit others.
    settings = [(key, spelt(value)) for key, value in run.used.items()]
    return {**run.outline, **fields, "name": name, "settings": settings}

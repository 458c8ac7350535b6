"""One run as the data that the page shows, from a loop, a checkpoint, a log or a graph."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pack
from brickutils._util.files import PathLike
from brickutils._util.patterns import Location, numbered
from brickutils._util.settings import Settings
from brickutils.debug._contents import Contents
from brickutils.debug._diagnosis.causes import EFFECTS, is_ignored
from brickutils.debug._diagnosis.examination import diagnose
from brickutils.debug._diagnosis.history import log_findings
from brickutils.debug._findings import Finding, recorded_findings
from brickutils.debug._labels import role_names
from brickutils.debug._report import marks
from brickutils.debug._report.activity import Facts, activity_of, facts_of
from brickutils.debug._report.curves import Curve, curve_of, epoch_marks
from brickutils.debug._report.endings import Failure, Rows, failure_in, has_finished
from brickutils.debug._sampling import training_batches
from brickutils.debug._sources import Inputs, outputs_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._flow import Flow
from brickutils.graph._outline import Outline, outline_of, plain_box
from brickutils.graph._paths import origin_of, path_of
from brickutils.training._log.base import TrainingLogBase, curves_of
from brickutils.training._loop.algorithm import cost_of, parameters_of
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import graph_of
from brickutils.training._tracking.stages import in_words, is_overtaken, latest, stages_of


@dataclass
class Run:
    """What the page knows of one run.

    Attributes:
        checked: What was searched for findings: ``"loop"``, ``"log"``, or nothing.
        is_whole: Whether all of a loop could be checked.
        settings: The latest. ``used`` has them as they are shown, with their changes.
        notes: What could not be shown or checked, and why.
        epochs: See `epoch_marks`.
    """

    outline: Outline = field(default_factory=lambda: Outline(boxes=[], edges=[]))
    parameters: list[Facts] = field(default_factory=list)
    outputs: list[Facts] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    findings: list[marks.Mark] = field(default_factory=list)
    settings: Settings = field(default_factory=dict)
    used: Settings = field(default_factory=dict)
    failure: Failure | None = None
    is_whole: bool = False
    progress: list[int] | None = None
    epochs: list[tuple[int, int]] = field(default_factory=list)
    checked: str | None = None
    notes: list[str] = field(default_factory=list)


def is_run(obj: object) -> bool:
    """Whether ``obj`` has a log of its own, as a graph or a brick has not."""
    return isinstance(obj, MainLoop | TrainingLogBase | str | os.PathLike)


def run_of(obj: object, batch: Inputs | None, stretches: int) -> Run:
    """Return the run of ``obj``. A list is one graph, to which one loop may add its log."""
    if isinstance(obj, str | os.PathLike):
        return _of_checkpoint(obj, stretches)
    if isinstance(obj, TrainingLogBase):
        run, rows = Run(checked="log"), rows_of(obj)
        _add_log(run, rows, obj.status, _judged(rows, {}), stretches)
        _note_only_a_log(run, rows, "This log ends")
        return run
    items = pack(obj)
    bricks = [x for x in items if isinstance(x, BrickAnnotation)]
    outputs = outputs_of([x for x in items if not isinstance(x, BrickAnnotation | MainLoop)])
    if loops := [x for x in items if isinstance(x, MainLoop)]:
        return _of_loop(loops[0], outputs, bricks, batch, stretches)
    if batch is not None and not outputs:
        raise ValueError("batch= needs a graph to go through. Pass the bricks' output instead.")
    run, graph = Run(), ComputationGraph(outputs)
    is_cost = outputs and getattr(outputs[0], "ndim", 1) == 0 and outputs[0].dtype[0] == "f"
    _add_graph(run, graph, Flow(graph, bricks), [], batch, outputs[0] if is_cost else None)
    return run


def rows_of(log: TrainingLogBase) -> Rows:
    """Return the rows that ``log`` has, which of one in SQLite takes a single query."""
    return list(log.rows_between(0, log.status["iterations_done"] + 1))


def _of_loop(
    loop: MainLoop,
    outputs: list[Variable],
    bricks: list[BrickAnnotation],
    batch: Inputs | None,
    stretches: int,
) -> Run:
    stages, rows = stages_of(loop), rows_of(loop.log)
    run = Run(settings=latest(stages), used=in_words(stages), checked="loop")
    graph, tops = graph_of(loop)
    graph = ComputationGraph([*graph.outputs, *outputs]) if outputs else graph
    drawn = graph, Flow(graph, [*tops, *bricks]), parameters_of(loop.algorithm)
    cost = cost_of(loop.algorithm)
    if is_overtaken(loop):
        _add_graph(run, *drawn, batch, cost)
        run.checked = "log"
        run.notes.append(
            "Another loop has since trained the same parameters, so only this run's log was "
            "checked. The weights that are shown are the later loop's. To keep runs apart, build "
            "the model anew for each."
        )
        _add_log(run, rows, loop.status, _judged(rows, run.settings), stretches)
        return run
    # A report is most wanted after a run has failed, so what failed the run may not fail it too.
    try:
        own = batch if batch is not None else next(iter(training_batches(loop, 1)), None)
        _add_graph(run, *drawn, own, cost)
        if own is None and graph.outputs:
            run.notes.append(
                "The bricks' outputs are not shown, as the stream cannot be read without moving "
                "it. Pass batch= to see them."
            )
    except Exception as error:
        if batch is not None:
            raise
        _add_graph(run, *drawn, None, None)
        run.notes.append(f"The bricks' outputs are not shown, as a batch raised {_brief(error)}")
    try:
        found = diagnose(loop, _ignored(run.settings))
        present, run.is_whole = list(found), not found.unchecked
        run.notes += [f"Not checked: {what}." for what in found.unchecked]
    except Exception as error:
        values = {path_of(x): np.asarray(x.get_value(borrow=True)) for x in drawn[2]}
        present, run.checked = _spoilt(values, loop.status) or _judged(rows, run.settings), "log"
        run.notes.append(f"Only the log was checked, as diagnose raised {_brief(error)}")
    _add_log(run, rows, loop.status, present, stretches)
    return run


def _ignored(settings: Settings) -> list[str]:
    """Return what the run's `Diagnosis` was told to say nothing of."""
    given = [x for name, x in settings.items() if re.fullmatch(r"Diagnosis(\[\d+])?\.ignore", name)]
    return [str(entry) for entries in given if isinstance(entries, list) for entry in entries]


def _judged(rows: Rows, settings: Settings) -> list[Finding]:
    """Return what the curves show, unless a finding in the log already explains it."""
    explained = {effect for _, x in recorded_findings(rows) for effect in EFFECTS.get(x.kind, ())}
    found = [x for x in log_findings(rows) if x.kind not in explained]
    return [x for x in found if not is_ignored(x, _ignored(settings))]


def _spoilt(values: Mapping[str, np.ndarray], status: Mapping[str, Any]) -> list[Finding]:
    """Return a finding if training has left NaN in parameters. An infinity may be a mask's."""
    paths = [k for k, x in values.items() if status["iterations_done"] and np.isnan(x).any()]
    problem = f"NaN is in {len(paths)} of the {len(values)} parameters, this one among them."
    return [Finding(kind="nonfinite", path=path, problem=problem) for path in paths[:1]]


def _note_only_a_log(run: Run, rows: Rows, subject: str) -> None:
    if not (run.failure or has_finished(rows)):
        run.notes.append(
            f"{subject} before the end of its run. It cannot tell whether that went on to finish "
            "or to fail."
        )
    run.notes.append("Only the log was checked. For the model and the data, pass the MainLoop.")


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:300]


def _add_graph(
    run: Run,
    graph: ComputationGraph,
    flow: Flow,
    trained: Sequence[Variable],
    batch: Inputs | None,
    cost: Variable | None,
) -> None:
    gradients: dict[Variable, Facts] = {}
    if batch is not None and graph.outputs:
        run.outputs, gradients = activity_of(graph, flow, batch, cost)
    run.outline = outline_of(graph, flow)
    numbers = {box: number for number, box in enumerate(flow.boxes)}
    owners = {brick: numbers[box] for brick, box in flow.bricks.items()}
    held = [x for brick in flow.bricks for x in brick.parameters]
    parameters = dedup(filter(is_shared_variable, [*held, *graph.parameters, *trained]))
    run.parameters = [
        {
            "path": path,
            "box": owners.get(origin_of(x)),
            "roles": role_names(x).lower(),
            "gradient": gradients.get(x),
            **facts_of(np.asarray(x.get_value(borrow=True))),
        }
        for x, path in zip(parameters, numbered([*map(path_of, parameters)]), strict=True)
    ]


def _add_log(
    run: Run, rows: Rows, status: Mapping[str, Any], present: Sequence[Finding], stretches: int
) -> None:
    run.progress = [int(status[x]) for x in ("iterations_done", "epochs_done")]
    run.epochs = epoch_marks(list(status.get("_epoch_ends", ())))
    curves = curves_of(rows)
    run.curves = [curve_of(name, x, run.settings, stretches) for name, x in curves.items()]
    run.findings = marks.merged(recorded_findings(rows), present)
    marks.place(run.findings, run.outline, curves)
    run.failure = failure_in(rows)


def _of_checkpoint(path: PathLike, stretches: int) -> Run:
    if not os.path.isfile(path):
        fault = "it is a folder" if os.path.isdir(path) else "there is no such file"
        raise FileNotFoundError(f"Cannot report on {os.fspath(path)}: {fault}. Name a checkpoint.")
    contents = Contents(path)
    run = Run(settings=latest(contents.stages), used=contents.hyperparameters)
    run.outline = cast(Outline, contents.drawing) or _tree_of(list(contents.parameters))
    places = marks.places_in(run.outline)
    for name, value in contents.parameters.items():
        box = next(iter(marks.boxes_at(name.rpartition("/")[0], places)), None)
        run.parameters.append({"path": name, "box": box, **facts_of(value)})
    run.parameters.sort(key=lambda x: len(run.outline["boxes"]) if x["box"] is None else x["box"])
    if not contents.log:
        run.notes.append("This file holds parameters, and no log that is read without unpickling.")
        return run
    if not run.settings:
        run.notes.append("This checkpoint records no hyperparameters, nor how its bricks connect.")
    rows, run.checked = sorted(contents.log["rows"].items()), "log"
    status = contents.log["status"]
    present = _spoilt(contents.parameters, status) or _judged(rows, run.settings)
    _add_log(run, rows, status, present, stretches)
    _note_only_a_log(run, rows, "This checkpoint was saved")
    return run


def _tree_of(paths: Sequence[str]) -> Outline:
    """Return the bricks that hold these parameters, where a file says nothing else of them."""
    outline, numbers = Outline(boxes=[], edges=[]), dict[tuple[str, ...], int]()
    for path in paths:
        bricks = tuple(path.split("/")[1:-1]) if path.startswith("/") else ()
        for chain in (bricks[: depth + 1] for depth in range(len(bricks))):
            if chain not in numbers:
                numbers[chain] = len(numbers)
                box = plain_box(chain[-1], Location(chain).spell(), numbers.get(chain[:-1]))
                outline["boxes"].append(box)
    return outline

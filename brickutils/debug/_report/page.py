"""The HTML report: this gathers its data, and ``report.js`` draws it."""

import html
import json
import math
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pack
from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.patterns import numbered
from brickutils.debug._labels import printable, role_names
from brickutils.debug._sources import GraphSource, outputs_of
from brickutils.debug._statistics import Statistics, histogram_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._annotations import BrickAnnotation, get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._flow import Box, Flow
from brickutils.graph._paths import Addresses, origin_of, path_of
from brickutils.training._log.base import curves_of
from brickutils.training._loop.main_loop import MainLoop

_Calls = Mapping[Box, list[str]]
# A longer curve keeps the extremes of each of this many stretches.
_STRETCHES = 300
_FINDING_KEYS = ("path", "address", "phase", "operation", "source", "step", "message")


def report(obj: GraphSource | BrickAnnotation, path: PathLike, title: str | None = None) -> Path:
    """Write one HTML file that needs no network, and return its path.

    It shows the bricks as a graph that folds and can be searched by path, and a histogram of
    each parameter. For a main loop, it adds the curves and whatever `NanGuard` found.

    Args:
        obj: A main loop, a brick, a variable, graph, model or compiled function, or a list.
        path: The file to write.
        title: The heading; by default the file's name.
    """
    check_writable(path)
    data = json.dumps(_gather(obj), allow_nan=False, separators=(",", ":"))
    html_page, style, script = (
        files(__package__).joinpath(f"report.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    page = Template(html_page).substitute(
        title=html.escape(printable(Path(path).stem if title is None else title)),
        style=style,
        script=script,
        # So that no name can close the script element, or open a comment in it.
        data=data.replace("<", "\\u003c"),
    )
    with replacing(path) as staging:
        staging.write_text(page, "utf-8")
    return Path(path)


def _gather(obj: GraphSource | BrickAnnotation) -> dict[str, Any]:
    bricks = [x for x in pack(obj) if isinstance(x, BrickAnnotation)]
    graph = ComputationGraph(outputs_of([x for x in pack(obj) if x not in bricks]))
    flow = Flow(graph, bricks)
    numbers = {box: number for number, box in enumerate(flow.boxes)}
    calls = _calls_by_box(graph, flow)
    paths = _paths_of_boxes(flow, calls)
    owners = {brick: numbers[box] for brick, box in flow.bricks.items()}
    held = [x for brick in flow.bricks for x in brick.parameters]
    loop = obj if isinstance(obj, MainLoop) else None
    trained = getattr(loop.algorithm, "parameters", ()) if loop else ()
    parameters = dedup(filter(is_shared_variable, [*held, *graph.parameters, *trained]))
    rows = list(loop.log.rows()) if loop else []
    findings = [(time, row["nonfinite"]) for time, row in rows if "nonfinite" in row]
    places = _places(graph, flow, calls) if findings else {}
    return {
        "boxes": [
            {
                "kind": box.kind,
                "name": box.name,
                "detail": box.detail,
                "path": paths.get(box, box.name),
                "addresses": calls.get(box, []),
                "parent": box.parent and numbers[box.parent],
            }
            for box in flow.boxes
        ],
        "edges": [[numbers[source], numbers[target]] for source, target in flow.edges],
        "parameters": [
            {"path": path, "box": owners.get(origin_of(x)), **_facts(x)}
            for x, path in zip(parameters, numbered([*map(path_of, parameters)]), strict=True)
        ],
        "progress": loop and [int(loop.status[x]) for x in ("iterations_done", "epochs_done")],
        "curves": [_curve(name, values) for name, values in curves_of(rows).items()],
        "findings": [
            {
                **{k: None if found.get(k) is None else str(found[k]) for k in _FINDING_KEYS},
                "iteration": time,
                "boxes": [numbers[box] for box in _boxes_at(found, places)],
            }
            for time, found in findings
            if isinstance(found, Mapping)
        ],
    }


def _facts(parameter: Variable) -> dict[str, Any]:
    value = np.asarray(parameter.get_value(borrow=True))
    return {
        "roles": role_names(parameter).lower(),
        "type": f"{value.dtype} {value.shape}",
        "size": value.size,
        "counts": histogram_of(value),
        **Statistics.of(value).figures(),
    }


def _curve(name: str, values: Mapping[int, float]) -> dict[str, Any]:
    """Thin a curve, keeping its ends, its spikes, and where it is not finite, as ``None``."""
    times, heights = np.array(list(values)), np.array(list(values.values()))
    kept = {0, len(times) - 1}
    for stretch in np.array_split(np.arange(len(times)), min(_STRETCHES, len(times))):
        finite = np.isfinite(heights[stretch])
        kept.update(stretch[~finite][:1])
        if (good := stretch[finite]).size:
            kept.update([good[heights[good].argmin()], good[heights[good].argmax()]])
    points = [(int(times[i]), float(heights[i])) for i in sorted(kept)]
    return {
        "name": name,
        "points": [[time, y if math.isfinite(y) else None] for time, y in points],
        "last": f"{heights[-1]:.4g}",
    }


def _calls_by_box(graph: ComputationGraph, flow: Flow) -> _Calls:
    """Return the addresses of each brick's applications, in the order of the calls."""
    addresses = Addresses(graph.all_variables)
    found: dict[Box, dict[str, None]] = {}
    calls = filter(None, map(get_application_call, graph.all_variables))
    for call in sorted(calls, key=attrgetter("serial")):
        found.setdefault(flow.bricks[call.brick], {})[addresses.of(call)] = None
    return {box: list(texts) for box, texts in found.items()}


def _paths_of_boxes(flow: Flow, calls: _Calls) -> dict[Box, str]:
    """Bricks that share a path go by the address of their first application."""
    paths = {box: path_of(brick) for brick, box in flow.bricks.items()}
    counts = Counter(paths.values())
    texts = [calls.get(box, [path])[0] if counts[path] > 1 else path for box, path in paths.items()]
    return dict(zip(paths, numbered(texts), strict=True))


def _places(graph: ComputationGraph, flow: Flow, calls: _Calls) -> dict[str, list[Box]]:
    """Return the boxes that each path and address stands for."""
    named = [(box.name, box) for box in flow.boxes if box.kind == "input"]
    for brick, box in flow.bricks.items():
        named += [(text, box) for text in (path_of(brick), *calls.get(box, ()))]
    origins = {x: flow.bricks[brick] for x in graph.all_variables if (brick := origin_of(x))}
    named += zip(numbered([*map(path_of, origins)]), origins.values(), strict=True)
    places: dict[str, list[Box]] = {}
    for path, box in dict.fromkeys(named):
        places.setdefault(path, []).append(box)
    return places


def _boxes_at(finding: Mapping[str, object], places: Mapping[str, list[Box]]) -> list[Box]:
    path = str(finding.get("address") if finding.get("address") in places else finding.get("path"))
    while path and path not in places:
        path = path.rpartition("/")[0]
    return places.get(path, [])

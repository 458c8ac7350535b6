"""The findings of a run: each once, worst first, and placed on the drawing or on a curve."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from brickutils.debug._diagnosis.causes import worst_first
from brickutils.debug._findings import Finding
from brickutils.graph._outline import Outline, PlainBox, plain_box

Mark = dict[str, Any]


def merged(recorded: Iterable[tuple[int, Finding]], present: Sequence[Finding]) -> list[Mark]:
    """Return one entry for each kind and place, with the iterations at which the log has it."""
    latest: dict[tuple[str, str], Finding] = {}
    times: dict[tuple[str, str], list[int]] = {}
    for time, finding in recorded:
        latest[key := (finding.kind, finding.address)] = finding
        times.setdefault(key, []).append(time)
    now = {(finding.kind, finding.address): finding for finding in reversed(present)}
    marks = []
    for finding in worst_first([*present, *(x for k, x in latest.items() if k not in now)]):
        if now.get(key := (finding.kind, finding.address), finding) is not finding:
            continue
        seen = times.get(key, [])
        marks.append(
            {
                **{x: getattr(finding, x) for x in ("kind", "path", "address", "problem")},
                **{x: getattr(finding, x) for x in ("source", "advice")},
                "numbers": [f"{name} = {_figure(x)}" for name, x in finding.numbers.items()],
                "iterations": seen if len(seen) <= 4 else [*seen[:3], seen[-1]],
                "count": len(seen),
                "now": key in now,
            }
        )
    return marks


def _figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def place(marks: Iterable[Mark], outline: Outline, records: Collection[str]) -> None:
    """Give each mark its ``boxes`` and its ``curve``. A brick outside the graph gets a new box."""
    places = places_in(outline)
    for mark in marks:
        path = mark["address"] if mark["address"] in places else mark["path"]
        mark["curve"] = path if path in records and path not in places else None
        mark["boxes"] = [] if mark["curve"] and path[:1] != "/" else boxes_at(path, places)
        if mark["kind"] == "training_mode":
            mark["boxes"] = _dropout_at(path, outline["boxes"]) or mark["boxes"]
        if mark["kind"] == "unused_brick":
            idle = [i for i in places.get(path, ()) if not outline["boxes"][i]["addresses"]]
            mark["boxes"] = idle or [_add_idle(path, outline["boxes"], places)]


def _dropout_at(path: str, boxes: list[PlainBox]) -> list[int]:
    """Return the boxes of the dropout that was put on a variable of the brick at ``path``."""
    dropped = {i: x["detail"].removeprefix("of ") for i, x in enumerate(boxes) if x["dropout"]}
    return [i for i, x in dropped.items() if path in (x, x.rpartition("/")[0]) and path]


def _add_idle(path: str, boxes: list[PlainBox], places: dict[str, list[int]]) -> int:
    above = next(iter(boxes_at(path.rpartition("/")[0], places)), None)
    name = path.removeprefix("" if above is None else boxes[above]["path"]).removeprefix("/")
    boxes.append(plain_box(name, path, above, "not in the graph"))
    return len(boxes) - 1


def places_in(outline: Outline) -> dict[str, list[int]]:
    """Return the numbers of the boxes that each path and address stands for."""
    places: dict[str, list[int]] = {}
    for number, box in enumerate(outline["boxes"]):
        if box["kind"] in ("brick", "input"):
            for text in dict.fromkeys([box["path"], *box["addresses"], *box["aliases"]]):
                places.setdefault(text, []).append(number)
    return places


def boxes_at(path: str, places: dict[str, list[int]]) -> list[int]:
    """Return the boxes of ``path``, or else of the nearest brick above it."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return places.get(path, [])

"""A `Flow` as plain data, which a report draws and a checkpoint keeps."""

from collections import Counter
from collections.abc import Mapping
from operator import attrgetter
from typing import TypedDict

from brickutils._util.patterns import numbered
from brickutils.graph._annotations import get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._flow import Box, Flow
from brickutils.graph._paths import Addresses, origin_of, path_of

_Texts = Mapping[Box, list[str]]


class PlainBox(TypedDict):
    """A `Box`, with its parent as a number.

    Attributes:
        path: Its own, unlike that of any other brick.
        addresses: Those of the brick's applications, in the order of the calls.
        aliases: What else stands for it: a path that it shares, and its numbered variables.
    """

    kind: str
    name: str
    detail: str
    dropout: str
    path: str
    addresses: list[str]
    aliases: list[str]
    parent: int | None


class Outline(TypedDict):
    """The boxes, and the edges between them by their numbers."""

    boxes: list[PlainBox]
    edges: list[list[int]]


def plain_box(name: str, path: str, parent: int | None, detail: str = "") -> PlainBox:
    """Return the box of a brick that is known only by its path."""
    return PlainBox(
        kind="brick",
        name=name,
        detail=detail,
        dropout="",
        path=path,
        addresses=[],
        aliases=[],
        parent=parent,
    )


def outline_of(graph: ComputationGraph, flow: Flow) -> Outline:
    """Return ``flow``, which is that of ``graph``, with its boxes in the same order."""
    numbers = {box: number for number, box in enumerate(flow.boxes)}
    calls, aliases = _calls_by_box(graph, flow), _aliases(graph, flow)
    paths = _paths_of_boxes(flow, calls)
    boxes = [
        PlainBox(
            kind=box.kind,
            name=box.name,
            detail=box.detail,
            dropout=box.dropout,
            path=paths.get(box, box.name),
            addresses=calls.get(box, []),
            aliases=[x for x in aliases.get(box, ()) if x != paths[box]],
            parent=numbers[box.parent] if box.parent else None,
        )
        for box in flow.boxes
    ]
    return Outline(boxes=boxes, edges=[[numbers[a], numbers[b]] for a, b in flow.edges])


def _calls_by_box(graph: ComputationGraph, flow: Flow) -> _Texts:
    addresses = Addresses(variables := graph.all_variables)
    found: dict[Box, dict[str, None]] = {}
    calls = dict.fromkeys(filter(None, map(get_application_call, variables)))
    for call in sorted(calls, key=attrgetter("serial")):
        found.setdefault(flow.bricks[call.brick], {})[addresses.of(call)] = None
    return {box: list(texts) for box, texts in found.items()}


def _paths_of_boxes(flow: Flow, calls: _Texts) -> dict[Box, str]:
    """Bricks that share a path go by the address of their first application."""
    paths = {box: path_of(brick) for brick, box in flow.bricks.items()}
    counts = Counter(paths.values())
    texts = [calls.get(box, [path])[0] if counts[path] > 1 else path for box, path in paths.items()]
    return dict(zip(paths, numbered(texts), strict=True))


def _aliases(graph: ComputationGraph, flow: Flow) -> _Texts:
    found = {box: [path_of(brick)] for brick, box in flow.bricks.items()}
    owned = [(x, flow.bricks[brick]) for x in graph.all_variables if (brick := origin_of(x))]
    paths = [path_of(x) for x, _ in owned]
    for (_, box), path, distinct in zip(owned, paths, numbered(paths), strict=True):
        if distinct != path:
            found[box].append(distinct)
    return found

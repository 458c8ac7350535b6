"""The plate diagram of a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brickutils._util.files import PathLike
from brickutils._util.optional import require
from brickutils.debug._drawing.dot import quoted
from brickutils.debug._drawing.graphviz import destination, write_drawing
from brickutils.prob._sites.records import OverSteps, Site, frames_of
from brickutils.prob._sites.tables import kind_of
from brickutils.prob._structure.dependence import edges_of
from brickutils.prob.distributions._base import Distribution, without_events

_STYLES = {
    "param": {"shape": "plaintext"},
    "latent": {"shape": "ellipse"},
    "summed": {"shape": "ellipse", "style": "dashed"},
    "observed": {"shape": "ellipse", "style": "filled", "fillcolor": "#cfd4da"},
    "factor": {"shape": "box", "style": "filled", "fillcolor": "#cfd4da"},
}


def draw_diagram(sites: Mapping[str, Site], path: PathLike) -> Path:
    """Draw latents as open ellipses, observations as filled ones, and plates as boxes."""
    pydot = require("pydot", "draw")
    target, format = destination(path, "png")
    edges = edges_of(sites)
    graph = pydot.Dot(graph_type="digraph", fontname="Helvetica")
    graph.set_node_defaults(fontname="Helvetica")
    # Boxes can only nest, so a plate that is entered from several others has a box in each.
    boxes: dict[tuple[str, ...], Any] = {(): graph}
    ids = {name: f"site{i}" for i, name in enumerate(sites)}
    parents = {parent for parent, _ in edges}
    for name, site in sites.items():
        if site.get("type") != "sample" and name not in parents:
            continue
        place: tuple[str, ...] = ()
        for frame in frames_of(site):
            outer, place = boxes[place], (*place, frame.name)
            if place not in boxes:
                size = f" ({frame.full_size})" if type(frame.full_size) is int else ""
                label = quoted(frame.name + size)
                boxes[place] = pydot.Cluster(
                    f"plate{len(boxes)}", label=label, labelloc="b", labeljust="r", style="rounded"
                )
                outer.add_subgraph(boxes[place])
        kind = kind_of(site)
        lines = [name] if kind in ("param", "factor") else [name, _family(site["fn"])]
        boxes[place].add_node(pydot.Node(ids[name], label=quoted(*lines), **_STYLES[kind]))
    for parent, child in edges:
        graph.add_edge(pydot.Edge(ids[parent], ids[child]))
    write_drawing(graph, target, format)
    return target


def _family(fn: Distribution) -> str:
    return _family(fn.step) if isinstance(fn, OverSteps) else type(without_events(fn)).__name__

import json
import re
import shutil
from itertools import pairwise
from xml.etree import ElementTree

import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import scan
from brickutils.bricks import MLP, Brick, Linear, Tanh, application
from brickutils.debug import default_colorCodes, pydotprint, pydotprint_variables
from brickutils.debug._drawing.dot import ROLE_COLORS
from brickutils.graph.roles import BIAS, PARAMETER

pytest.importorskip("pydot", reason="Drawing needs the extra 'draw'.")
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed.")

NAMES = ["x[0:2]", 'say "hi"', "a:b", "back\\", r"\N\l", "<script>", "</b>", "&lt;", "node", "é{|}"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Seen:
    """A drawing as Graphviz understood it, by the first line of each label."""

    def __init__(self, obj, **options):
        graph = json.loads(pydotprint(obj, format="json", **options).read_text())
        objects = graph["objects"]
        for item in objects:
            item["title"], *item["notes"] = item["label"].split("\\n")
        self.nodes = [item for item in objects if not item["name"].startswith("cluster")]
        self.titles = sorted(node["title"] for node in self.nodes)
        self.edges = {
            (objects[edge["tail"]]["title"], objects[edge["head"]]["title"])
            for edge in graph.get("edges", ())
        }
        for node in self.nodes:
            node["clusters"] = [x["title"] for x in objects if node["_gvid"] in x.get("nodes", ())]

    def __getitem__(self, title):
        (node,) = [node for node in self.nodes if node["title"] == title]
        return node


def labels_in(path):
    return re.findall(r'^n\d+ \[label="(.*?)(?:\\n|")', path.read_text(), re.MULTILINE)


def network():
    return pt.exp(MLP([Tanh()], [3, 2]).apply(pt.matrix("x"))).copy("result")


@needs_graphviz
def test_any_name_is_drawn_as_it_is():
    outputs = [Tanh(name=name).apply(pt.vector(name)) for name in NAMES]
    image = ElementTree.parse(pydotprint([*outputs, pt.scalar("a\nb\0")], "names.svg"))
    texts = [element.text for element in image.findall(".//{*}text")]
    assert [texts.count(name) for name in NAMES] == [2] * len(NAMES)
    assert {r"a\nb\x00", *(f"/{name}/output" for name in NAMES)} <= set(texts)


@needs_graphviz
def test_bricks_are_nested_clusters_and_roles_have_colours():
    seen = Seen(network())
    assert seen["/mlp/linear_0/W"]["clusters"] == seen["Dot"]["clusters"] == ["mlp", "linear_0"]
    assert seen["Tanh"]["clusters"] == ["mlp", "tanh"]
    assert seen["Exp"]["clusters"] == seen["x"]["clusters"] == []
    assert seen["/mlp/linear_0/W"]["fillcolor"] == ROLE_COLORS[PARAMETER]
    assert seen["/mlp/linear_0/b"]["fillcolor"] == ROLE_COLORS[BIAS]
    assert seen["/mlp/linear_0/W"]["notes"] == ["weight · float64 (3, 2)"]
    assert {("x", "/mlp/args_0"), ("/mlp/linear_0/W", "Dot"), ("Exp", "result")} <= seen.edges


@needs_graphviz
def test_what_a_brick_only_uses_stays_outside_it():
    outer = pt.exp(pt.vector("y"))

    class Shift(Brick):
        @application
        def apply(self, input_):
            return input_ + outer

    seen = Seen(Shift().apply(pt.vector("x")))
    assert (seen["Add"]["clusters"], seen["Exp"]["clusters"]) == (["shift"], [])


@needs_graphviz
def test_brick_depth_folds_deeper_bricks():
    edges = Seen(network(), brick_depth=0).edges
    assert edges == {("x", "/mlp"), ("/mlp", "Exp"), ("Exp", "result")}
    chain = ["x", "/mlp/args_0", "/mlp/linear_0", "/mlp/tanh", "/mlp/output", "Exp", "result"]
    assert Seen(network(), brick_depth=1).edges == set(pairwise(chain))
    edges = Seen(Tanh().apply(pt.vector("x")), brick_depth=0).edges
    assert edges == {("x", "/tanh"), ("/tanh", "/tanh/output")}


@needs_graphviz
def test_the_options_of_style():
    x = pt.vector("x" * 20 + "end")
    output = pt.exp(pt.tanh(x)).sum()
    seen = Seen(output, colorCodes={"Exp": "red", "CAReduce": "blue"}, with_ids=True)
    assert (seen["Exp"]["fillcolor"], seen["Exp"]["notes"]) == ("red", ["id=1"])
    assert seen["Tanh"]["fillcolor"] == default_colorCodes["Elemwise"]
    assert seen["Sum{axes=None}"]["fillcolor"] == "blue"
    seen = Seen(output, high_contrast=False, max_label_size=9, var_with_name_simple=True)
    assert seen["xxx...end"]["notes"] == []
    assert seen["Exp"]["color"] == default_colorCodes["Elemwise"]
    assert not any("fillcolor" in node for node in seen.nodes)
    assert len(Seen(output, compact=False).nodes) == len(seen.nodes) + 2 == 7


@needs_graphviz
def test_cond_highlight_marks_the_branches():
    x = pt.scalar("x")
    both = pt.exp(x)
    seen = Seen(pytensor.ifelse(x > 0, pt.sin(both), pt.cos(both)), cond_highlight=True)
    notes = [seen[name]["notes"] for name in ("Sin", "Cos", "Exp")]
    assert notes == [["if true"], ["if false"], ["either way"]]


@needs_graphviz
def test_the_default_is_a_png(capsys):
    assert pydotprint(network()).read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out == "Wrote brickutils_graph.png\n"
    assert pydotprint(network(), "v1.2", format="svg", print_output_file=False).name == "v1.2.svg"
    assert capsys.readouterr().out == ""


def test_two_variables_with_one_name_stay_two_nodes():
    assert labels_in(pydotprint(pt.scalar("x") - pt.scalar("x"), "a.dot")).count("x") == 2


def test_depth_limits_the_operations():
    output = pt.sin(pt.cos(Tanh().apply(pt.exp(pt.scalar("x")))))
    operations = ["Sin", "Cos", "Tanh", "Exp"]
    for depth in range(5):
        labels = labels_in(pydotprint_variables([output], "a", "dot", depth))
        assert [name for name in operations if name in labels] == operations[:depth]


def test_scan_graphs_draws_each_step_with_its_paths(tmp_path):
    cell, x = Linear(3, 3, name="cell"), pt.tensor3("x")
    states, _ = scan(lambda rows: scan(cell.apply, rows)[0], x)
    bare = pytensor.scan(pt.sin, states, return_updates=False)
    pydotprint(bare, "a.dot", scan_graphs=True)
    outer, inner, other = (labels_in(tmp_path / f"a_scan{i}.dot") for i in (1, 2, 3))
    assert "x[t]" in outer
    assert {"/cell/W", "/cell/output", "x[t][t]"} <= set(inner)
    assert "Sin" in other
    assert len(list(tmp_path.iterdir())) == 4


def test_without_graphviz_only_dot_works(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "/mlp/linear_0/W" in labels_in(pydotprint(network(), "model.dot"))
    with pytest.raises(FileNotFoundError, match=r"model.png needs Graphviz.*install graphviz"):
        pydotprint(network(), "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model.dot"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"brick_depth": -1}, ValueError, "brick_depth is 0 or more"),
        ({"max_label_size": 0}, ValueError, "at least 4"),
        ({"outfile": "absent/a.dot"}, OSError, "absent/a.dot.*Create that folder"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        pydotprint(pt.scalar("x"), **options)


@needs_graphviz
def test_cond_highlight_marks_the_ifelse_of_that_name():
    x = pt.scalar("x")
    inner = pytensor.ifelse(x > 0, pt.sin(x), pt.cos(x), name="inner")
    outer = pytensor.ifelse(x < 9, pt.exp(x), inner, name="outer")
    for name, notes in {
        "inner": [["if true"], ["if false"], []],
        "outer": [["if false"], ["if false"], ["if true"]],
    }.items():
        seen = Seen(outer, cond_highlight=name)
        assert [seen[op]["notes"] for op in ("Sin", "Cos", "Exp")] == notes
    with pytest.warns(UserWarning, match="name='other'"):
        assert Seen(outer, cond_highlight="other")["Sin"]["notes"] == []


@needs_graphviz
def test_any_format_of_graphviz_is_drawn():
    x = pt.scalar("x")
    assert pydotprint(x, "a", format="fig").read_text().startswith("#FIG")
    assert pydotprint(x, "a.canon").read_text().startswith("digraph")
    assert "xdotversion=1.2" in pydotprint(x, "a", format="xdot1.2").read_text()
    for format in ("doc", "x11"):
        with pytest.raises(ValueError, match=f"as '{format}'. Choose from .*dot, .*svg"):
            pydotprint(x, format=format)


@needs_graphviz
@pytest.mark.parametrize("options", [{}, {"compact": False}, {"brick_depth": 1}], ids=str)
def test_the_number_of_nodes_can_be_asserted(options):
    output = network() + 2
    count = len(Seen(output, **options).nodes)
    pydotprint(output, "a.dot", assert_nb_all_strings=count, **options)
    with pytest.raises(AssertionError, match=f"{count} nodes, not 0"):
        pydotprint(output, "a.dot", assert_nb_all_strings=0, **options)

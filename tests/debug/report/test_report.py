import json
import re

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import MainLoop, Model, scan
from brickutils.bricks import MLP, Brick, Linear, Tanh, application
from brickutils.data import DataStream, IterableDataset
from brickutils.debug import report
from brickutils.debug._statistics import Statistics, histogram_of
from brickutils.extensions import FinishAfter, NanGuard
from tests.training.problems import INIT, Regression

NAMES = ["x[0:2]", 'a"b:c', "back\\", "<script>", "</script><b>", "<!--", "[bold]", "$data&lt;"]


def edges_of(data):
    return {tuple(data["boxes"][end]["path"] for end in edge) for edge in data["edges"]}


def failed_loop(*paths):
    loop = Regression().run(FinishAfter(after_n_batches=3))
    for time, cost in enumerate([4.0, 2.0, 1e308, np.nan]):
        loop.log[time]["cost"] = cost
    for time, path in enumerate(paths):
        facts = {"phase": "forward", "operation": "Log", "source": "train.py:7", "step": None}
        loop.log[time]["nonfinite"] = {"path": path, "message": "<b>first\nsecond", **facts}
    return loop


class Residual(Brick):
    def __init__(self, **kwargs):
        super().__init__(children=[Tanh()], **kwargs)

    @application
    def apply(self, input_):
        return input_ + self.children[0].apply(input_)


def test_the_graph_links_bricks_through_sums_and_loops(data_of):
    hidden = Residual().apply(pt.tensor3("x"))
    states, _ = scan(Linear(3, 3, name="cell").apply, hidden)
    assert edges_of(data_of((states * pt.tensor3("mask")).copy("masked"))) == {
        ("x", "/residual"),
        ("/residual", "Add"),
        ("/residual/tanh", "Add"),
        ("/residual", "/cell"),
        ("/cell", "Mul"),
        ("mask", "Mul"),
        ("Mul", "masked"),
    }


def test_a_brick_is_reported_before_it_is_applied_or_initialized(data_of):
    mlp = MLP([Tanh(), Tanh()], [3, 4, 2])
    data = data_of(mlp)
    paths = ["/mlp", "/mlp/linear_0", "/mlp/tanh[0]", "/mlp/linear_1", "/mlp/tanh[1]"]
    assert ([box["path"] for box in data["boxes"]], data["parameters"]) == (paths, [])
    mlp.allocate()
    found = [(x["path"], x["nonfinite"], x["counts"]) for x in data_of(mlp)["parameters"]]
    assert found[:2] == [("/mlp/linear_0/W", 12, []), ("/mlp/linear_0/b", 4, [])]


def test_a_histogram_is_numpys_and_survives_extremes():
    values = np.random.default_rng(0).normal(size=1000)
    spoilt = np.append(values, [np.nan, np.inf])
    assert histogram_of(spoilt) == np.histogram(values, 32)[0].tolist()
    wanted = [values.mean(), values.std(), values.min(), values.max(), 2]
    assert list(Statistics.of(spoilt).figures().values()) == pytest.approx(wanted)
    assert histogram_of([-1.7e308, 1.7e308]) == [1, *[0] * 30, 1]
    assert Statistics.of([-1.7e308, 1.7e308])[1:3] == (0, 1.7e308)
    assert histogram_of([1, np.nextafter(1, 2)]) == [1, *[0] * 30, 1]
    assert (histogram_of(np.full(3, 2)), Statistics.of(np.full(3, 2))[1:5]) == ([3], (2, 0, 2, 2))


def test_a_long_curve_keeps_its_spike_its_nan_and_its_ends(data_of):
    loop = Regression().loop()
    loop.status["iterations_done"] = 9999
    for time in range(10_000):
        loop.log[time]["cost"] = {4321: 50.0, 7777: np.nan}.get(time, 1.0)
    points = dict(data_of(loop)["curves"][0]["points"])
    assert len(points) < 700
    assert [points[time] for time in (0, 4321, 7777, 9999)] == [1, 50, None, 1]


def test_a_finding_is_placed_by_any_kind_of_path(data_of):
    data = data_of(failed_loop("/mlp/tanh/output[1]", "/mlp/tanh", "x", "/mlp/linear_0/gone"))
    places = [[data["boxes"][i]["path"] for i in found["boxes"]] for found in data["findings"]]
    assert places == [["/mlp/tanh@1"], ["/mlp/tanh@0", "/mlp/tanh@1"], ["x"], ["/mlp/linear_0"]]


def test_what_the_guard_skipped_is_reported(data_of):
    problem = Regression()
    problem.data["y"][5, 0] = np.nan
    data = data_of(problem.run(NanGuard("skip"), FinishAfter(after_n_epochs=2)))
    found = [(x["iterations"], x["path"]) for x in data["findings"] if x["kind"] == "nonfinite"]
    assert found == [([2, 5], "y")]
    assert [data["boxes"][i]["name"] for i in data["findings"][0]["boxes"]] == ["y"]


def test_the_file_refers_to_nothing_outside_itself(tmp_path):
    page = report(failed_loop("x"), tmp_path / "run.html").read_text("utf-8")
    assert re.findall(r"https?:|src=|href=|@import|url\([^#]", page) == []
    assert "<title>run</title>" in page


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(OSError, match=r"absent/a.html.*Create that folder"):
        report(Tanh(), tmp_path / "absent/a.html")
    with pytest.raises(TypeError, match="got int"):
        report(3, tmp_path / "a.html")
    with pytest.raises(TypeError, match="got a Tanh among them"):
        report(["a.tar", Tanh()], tmp_path / "a.html")
    with pytest.raises(ValueError, match="nothing to report on"):
        report(tmp_path.glob("*.tar"), tmp_path / "a.html")
    with pytest.raises(ValueError, match="batch= needs a graph"):
        report(Tanh(), tmp_path / "a.html", batch={"x": [1]})
    assert list(tmp_path.iterdir()) == []


def test_a_run_can_be_read_folded_and_searched(browse):
    seen = browse(
        failed_loop("/mlp/linear_1/output", "y"),
        """
        seen.totals = texts("#totals");
        seen.faults = paths(".fault");
        seen.findings = texts(".finding h3, .finding pre");
        seen.curves = texts("#curves h3, #curves .note");
        seen.broken = all("path").filter((x) => /NaN|Inf/.test(x.getAttribute("d"))).length;
        seen.histograms = all("#parameters .bars").length;
        const height = (node) => node.getBoundingClientRect().top;
        seen.downwards = all(".brick").sort((a, b) => height(a) - height(b)).map(
          (node) => node.dataset.path.split("/").at(-1)).join(" ");
        click(box("/mlp"));
        seen.folded = [paths(".brick").sort(), paths(".holds-fault")];
        click(box("/mlp"));
        click(box("/mlp/linear_2"));
        seen.selected = texts("#parameters h3");
        click(all("#fold")[0]);
        type("/mlp/*_1.W");
        seen.found = [paths(".match"), texts("#parameters h3"), texts("#matches")];
        type("nothing");
        seen.missed = [paths(".match"), texts("#matches")];
        """,
    )
    assert seen == {
        "totals": ["7 bricks · 46 parameters · 3 iterations · 0 epochs"],
        "faults": ["y", "/mlp/linear_1"],
        "findings": ["/mlp/linear_1/output", "<b>first\nsecond", "y", "<b>first\nsecond"],
        "curves": ["cost", "last nan · best 2", "log scale · red: not finite"],
        "broken": 0,
        "histograms": 6,
        "downwards": "mlp linear_0 tanh@0 linear_1 tanh@1 linear_2 squarederror",
        "folded": [["/mlp", "/squarederror"], ["/mlp"]],
        "selected": ["/mlp/linear_2/W", "/mlp/linear_2/b"],
        "found": [["/mlp/linear_1"], ["/mlp/linear_1/W"], ["1 of 1"]],
        "missed": [[], ["no brick"]],
    }


def test_names_stay_text(browse):
    output = pt.matrix("<img>")
    for name in NAMES:
        output = Linear(2, 2, name=name, use_bias=False).apply(output)
    queries = json.dumps(NAMES).replace("<", "\\u003c")
    seen = browse(
        Model(output),
        f"""
        seen.names = texts("h1, .input .name, .brick .name");
        seen.parameters = texts("#parameters h3, #parameters .bad");
        seen.elements = [all("b, img").length, all("script").length];
        seen.found = {queries}.map((name) => (type("/" + name), paths(".match")));
        """,
        title="</title><b>",
    )
    assert seen["names"] == ["</title><b>", "<img>", *NAMES]
    assert seen["parameters"] == [x for name in NAMES for x in (f"/{name}/W", "4 of 4 not finite")]
    assert seen["elements"] == [0, 3]
    assert seen["found"] == [[f"/{name}"] for name in NAMES]


def test_two_thousand_bricks_stay_usable(browse):
    mlp = MLP([Tanh(name=f"tanh_{i}") for i in range(1000)], [2] * 1001, **INIT)
    mlp.initialize()
    seen = browse(
        mlp.apply(pt.matrix("x")),
        """
        seen.first = [paths(".brick"), all("#parameters .card").length];
        click(all("#parameters .more")[0]);
        seen.more = all("#parameters .card").length;
        type("linear_876");
        seen.found = [paths(".match"), inSight(box("/mlp/linear_876")), texts("#parameters h3")];
        click(all("#unfold")[0]);
        seen.unfolded = [all(".brick").length, all(".edge").length];
        """,
    )
    assert seen == {
        "first": [["/mlp"], 48],
        "more": 96,
        "found": [["/mlp/linear_876"], True, ["/mlp/linear_876/W", "/mlp/linear_876/b"]],
        "unfolded": [2001, 2001],
    }


def test_a_loop_without_a_graph_has_its_curves(tmp_path):
    class Counting:
        def initialize(self):
            pass

        def process_batch(self, batch):
            loop.log.current_row["seen_so_far"] = loop.status["iterations_done"]

    stream = DataStream(IterableDataset({"x": [1, 2, 3]}))
    loop = MainLoop(Counting(), stream, extensions=[FinishAfter(after_n_epochs=1)])
    loop.run()
    assert "seen_so_far" in report(loop, tmp_path / "run.html").read_text()

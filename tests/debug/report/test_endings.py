"""A run that failed, or that could not be checked, does not look healthy."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop
from brickutils.algorithms import Scale
from brickutils.bricks import LSTM
from brickutils.debug._report import runs
from brickutils.extensions import Checkpoint, FinishAfter
from brickutils.training import SQLiteLog
from brickutils.training.checkpoints import dump
from tests.training.problems import Do, Regression


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def crashed(*extensions, log=None, **trigger):
    def fail(loop):
        raise ValueError("first <b>\n" + "x" * 600)

    stop = FinishAfter(after_n_batches=2)
    loop = Regression().loop(*extensions, Do(fail, **trigger), stop, log=log)
    with pytest.raises(ValueError):
        loop.run()
    return loop


def test_the_error_is_shown_whole_and_nothing_is_green(browse):
    loop = crashed(Checkpoint("good.tar", after_batch=True), after_n_batches=2)
    dump(loop, "failed.tar")
    seen = browse(
        {"loop": loop, "failed": "failed.tar", "good": "good.tar"},
        """
        seen.errors = texts(".failure .problem");
        seen.verdicts = texts(".clean, .unsure");
        seen.row = cells().find(([label]) => label === "findings").map((x) => x.split(",")[0]);
        seen.notes = texts("#findings > .note").filter((x) => x.includes("before the end"));
        """,
    )
    assert seen["errors"] == ["ValueError: first <b>\n" + "x" * 600] * 2
    assert seen["verdicts"] == []
    assert seen["row"][1:] == ["stopped with an error", "stopped with an error", "none in the log"]
    assert [note.split(":")[0] for note in seen["notes"]] == ["good"]


@pytest.mark.parametrize("in_sqlite", [False, True])
def test_an_error_counts_until_the_run_has_gone_on(data_of, in_sqlite):
    def log():
        return SQLiteLog(":memory:") if in_sqlite else None

    assert data_of(crashed(log=log(), after_training=True).log)["failure"]["iteration"] == 2
    loop = crashed(log=log(), after_n_batches=2)
    assert data_of(loop.log)["failure"]["traceback"].startswith("Traceback")
    del loop.extensions[0]
    loop.run()
    assert data_of(loop.log)["failure"] is None


def test_nan_weights_are_a_finding_without_a_diagnosis(data_of, monkeypatch):
    monkeypatch.setattr(runs, "diagnose", lambda *_: 1 / 0)
    problem = Regression()
    loop = problem.loop()
    loop.status["iterations_done"] = 1
    problem.mlp.children[0].b.set_value(np.full(4, -np.inf))
    problem.mlp.linear_transformations[1].b.set_value(np.full(4, np.nan))
    dump(loop, "run.tar")
    live, saved = data_of([loop, "run.tar"])["runs"]
    for run in live, saved:
        found = [(x["kind"], x["path"]) for x in run["findings"]]
        assert (found, run["is_whole"]) == ([("nonfinite", "/mlp/linear_1/b")], False)
    assert "ZeroDivisionError" in live["notes"][-1] and "MainLoop" not in str(live["notes"])


def test_a_loop_is_not_charged_with_what_a_later_one_did_to_its_weights(data_of):
    problem = Regression()
    first = problem.run(FinishAfter(after_n_batches=1))
    assert data_of(first)["checked"] == "loop"
    algorithm = GradientDescent(problem.cost, problem.model.parameters, Scale(1e4))
    second = MainLoop(algorithm, problem.stream(), extensions=[FinishAfter(after_n_batches=2)])
    second.run()
    good, bad = data_of([first, second])["runs"]
    assert (good["findings"], good["outputs"], good["is_whole"]) == ([], [], False)
    assert "Another loop has since trained" in good["notes"][0]
    assert bad["findings"] and bad["checked"] == "loop"


def test_arrows_in_a_recurrent_brick_miss_its_heading_and_leave_each_join(browse):
    seen = browse(
        LSTM(2).apply(pt.tensor3("x"))[0],
        """
        const heading = box("/lstm").querySelector("text").getBBox();
        const edges = [...box("/lstm").parentNode.querySelectorAll(":scope > .edge")];
        const along = (edge) => Array.from(
          {length: edge.getTotalLength()}, (_, i) => edge.getPointAtLength(i));
        seen.through = edges.flatMap(along).filter(
          ({x, y}) => y < heading.y + heading.height && x < heading.x + heading.width).length;
        seen.left = run.boxes.filter((x) => x.kind === "join").map((join) => edges.some((edge) => {
          const {x, y} = edge.getPointAtLength(0);
          return Math.hypot(x - join.x - join.width / 2, y - join.y - join.height) < 1;
        }));
        """,
    )
    assert seen["through"] == 0 and len(seen["left"]) > 2 and all(seen["left"])

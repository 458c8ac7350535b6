"""Several runs in one report, and reports of checkpoints."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from brickutils.algorithms import Scale
from brickutils.debug import report
from brickutils.debug._report.curves import cards_of, epoch_marks
from brickutils.extensions import FinishAfter
from brickutils.training import SQLiteLog
from brickutils.training.checkpoints import dump
from tests.training.problems import Regression

STORED = Path(__file__).parents[2] / "training/checkpoints"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def logged(rate=0.05, step=3, own=None, log=None, **records):
    """Return a loop whose log has these records for each epoch, and that has not been compiled."""
    loop = Regression(Scale(rate)).loop(hyperparameters=own, log=log)
    for name, values in records.items():
        ends = [step * (epoch + 1) for epoch in range(len(values))]
        loop.status.update(iterations_done=ends[-1], epochs_done=len(ends), _epoch_ends=ends)
        for time, value in zip(ends, values, strict=True):
            loop.log[time][name] = value
    return loop


def saved(loop, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dump(loop, path)
    return path


def test_runs_are_compared_in_one_table_and_on_shared_cards(browse):
    first = logged(0.1, train_cost=[4, 2, 1], valid_cost=[5, 3, 4], accuracy=[0.1, 0.9, 0.5])
    second = logged(0.2, 6, {"<b>": "</td><b>"}, train_cost=[8, 6], valid_cost=[9, 2], a=[1, 2])
    seen = browse(
        {"<i>": first, "__proto__": saved(second, "run.tar")},
        """
        seen.table = cells().filter(([label]) => label !== "findings");
        seen.best = texts("#runs .best");
        const lines = () => all("#curves .card").map(
          (card) => [card.firstChild.textContent, card.querySelectorAll(".series").length]);
        seen.cards = lines();
        seen.axis = [...all("#curves .card")[0].querySelectorAll("text")].map((x) => x.textContent);
        all("#keys input")[1].click();
        seen.without = lines();
        seen.outputs = [all("#outputs")[0].hidden];
        all("#shown")[0].value = 1;
        all("#shown")[0].dispatchEvent(new Event("change"));
        seen.outputs.push(all("#outputs")[0].hidden);
        seen.drawn = [texts("#parameters .scope"), all(".brick").length, all(".edge").length];
        seen.clean = texts(".unsure")[0].split(".")[0];
        seen.elements = all("i, td b, th b").length;
        """,
    )
    assert seen == {
        "table": [
            ["", "<i>", "__proto__"],
            ["step_rule.learning_rate", "0.1", "0.2"],
            ["<b>", "\N{EN DASH}", "</td><b>"],
            ["trained for", "3 epochs 9 iterations", "2 epochs 12 iterations"],
            ["train_cost", "best 1 last 1", "best 6 last 6"],
            ["valid_cost", "best 3 last 4", "best 2 last 2"],
            ["accuracy", "best 0.9 last 0.5", "\N{EN DASH}"],
            ["a", "\N{EN DASH}", "last 2"],
        ],
        "best": ["best 1", "best 2", "best 0.9"],
        "cards": [["cost", 4], ["accuracy", 1], ["a", 1]],
        "axis": ["1", "9", "1", "epoch", "3"],
        "without": [["cost", 2], ["accuracy", 1], ["a", 0]],
        "outputs": [False, True],
        "drawn": [["__proto__"], 7, 8],
        "clean": "Nothing was found in what could be checked",
        "elements": 0,
    }


def test_training_and_validation_share_a_card_however_they_are_named():
    names = [
        "norm",
        "valid_cost",
        "cost",
        "error_test",
        "error_train",
        "held_x",
        "train_x",
        "val_y",
    ]
    cards = cards_of(names, [{"DataStreamMonitoring.prefix": "held"}])
    assert [(card.name, list(card.splits)) for card in cards] == [
        ("cost", ["cost", "valid_cost"]),
        ("error", ["error_train", "error_test"]),
        ("norm", ["norm"]),
        ("x", ["train_x", "held_x"]),
        ("val_y", ["val_y"]),
    ]


def test_files_of_one_name_stay_apart(data_of):
    loop = logged(cost=[1.0])
    paths = [saved(loop, x) for x in ("a/x/run.tar", "b/x/run.tar", "b/y/run.tar", "b/best.tar")]
    data = data_of([*map(Path, paths), paths[-1], loop])
    names = ["a/x/run.tar", "b/x/run.tar", "y/run.tar", "best.tar[0]", "best.tar[1]", "run 6"]
    assert [run["name"] for run in data["runs"]] == names
    assert data["differing"] == []
    assert data["runs"][0]["boxes"] == data["runs"][-1]["boxes"]


def test_stored_checkpoints_and_those_of_blocks_are_reported(data_of):
    np.savez("blocks.npz", **{"-mlp-linear_0.W": [2.0]})
    *ours, old = data_of([STORED / "version_1.tar", STORED / "version_2.tar", "blocks.npz"])["runs"]
    for run in ours:
        assert run["curves"] and run["parameters"] and "no hyperparameters" in run["notes"][0]
    assert [box["path"] for box in old["boxes"]] == ["/mlp", "/mlp/linear_0"]
    assert (old["parameters"][0]["box"], old["checked"]) == (1, None)


def test_a_log_in_sqlite_is_reported(data_of):
    loop = logged(log=SQLiteLog("log.sqlite"), cost=[2.0, np.nan, 1.0])
    reopened = SQLiteLog("log.sqlite", uuid=loop.log.uuid)
    for run in data_of([loop, reopened, saved(loop, "run.tar")])["runs"]:
        assert run["curves"][0]["points"] == [[3, 2], [6, None], [9, 1]]
    with pytest.raises(ValueError, match=r"log.sqlite.*SQLiteLog\(path, uuid"):
        report("log.sqlite")


def test_the_size_does_not_grow_with_the_log():
    def size(length):
        costs = np.random.default_rng(0).uniform(size=length).tolist()
        return len(report(logged(step=1, cost=costs).log).read_bytes())

    assert size(7000) - size(700) < 3000
    assert epoch_marks([4, 8, 12, 14, 16]) == [(0, 0), (12, 3), (16, 5)]


def test_the_result_is_a_path_that_displays_its_page():
    written = report(Regression().loop(FinishAfter(after_n_epochs=1)), title='"><b>')
    assert isinstance(written, Path) and written == Path("report.html")
    assert {written} == {pickle.loads(pickle.dumps(written))} == {Path("report.html")}
    shown = written._repr_html_()
    assert shown.startswith("<iframe") and shown.count("<") == 2 and shown.count('"') == 8
    assert written.with_suffix(".txt")._repr_html_() is None

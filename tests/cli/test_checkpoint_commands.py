import io
import re
import tarfile
import zipfile

import numpy as np
import pytest

from brickutils import shared_floatx
from brickutils._cli import main
from brickutils.algorithms import Scale
from brickutils.bricks import Linear
from brickutils.debug import Finding
from brickutils.extensions import FinishAfter
from brickutils.graph.roles import PERSISTENT, add_role
from brickutils.training.checkpoints._serialization import dump, load
from tests.training.problems import Regression


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command, and return the cells of each line by its first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "40")

    def cells(*arguments):
        assert main(arguments) == 0
        lines = [re.split(r"\s{2,}", x.strip()) for x in capsys.readouterr().out.splitlines()]
        return {first: rest for first, *rest in lines}

    return cells


class Trap:
    """Makes a file if it is ever unpickled."""

    def __reduce__(self):
        return open, ("unpickled", "w")


def test_inspect_lists_parameters_progress_and_last_records(run, tmp_path):
    problem = Regression()
    loop = problem.run(FinishAfter(after_n_batches=4))
    loop.trap = Trap()
    loop.log[1].update(cost=9.0, valid_cost=0.25)
    loop.log[4].update(cost=0.5, nonfinite={"path": "x", "message": "x holds a NaN.\nMend it."})
    loop.log[2]["findings"] = [Finding(kind="leak", path="x", problem="It leaks.").as_record()]
    dump(loop, "run.tar")
    lines, W = run("inspect", "run.tar"), problem.mlp.children[0].W.get_value()
    statistics = [f"{x:.3g}" for x in (W.mean(), W.std(), W.min(), W.max())]
    assert lines["/mlp/linear_0/W"] == ["(3, 4)", "float64", *statistics, "0"]
    assert (lines["cost"], lines["valid_cost"]) == (["4", "0.5"], ["1", "0.25"])
    assert "run.tar: iterations done: 4, epochs done: 1" in lines
    assert "Total: 46 values, 368 bytes" in lines
    assert list(lines)[-3:] == ["Non-finite at iteration 4:", "x holds a NaN.", "Mend it."]
    assert list(lines)[-6:-3] == ["Found at iteration 2:", "leak at x", "It leaks."]
    assert "0 of 6 differ." in run("diff", "run.tar", "run.tar")
    assert not (tmp_path / "unpickled").exists()


def test_diff_says_what_happened_to_each_path(run):
    pairs = {
        "same": ([1.0, np.nan], [1.0, np.nan]),
        "moved": ([3.0, 4.0], [3.0, 5.0]),
        "zero": ([0.0, 0.0], [3.0, -4.0]),
        "huge": ([3e200, 4e200], [0.0, 0.0]),
        "ruined": ([1.0, 2.0], [np.nan, 3.0]),
        "lost": ([1.0], [np.inf]),
        "grown": ([1.0], [1.0, 2.0]),
        "cast": ([1.0], np.float32([1])),
        "count": (np.uint8([2]), np.uint8([1])),
    }
    np.savez("a.npz", old=1, **{f"/m.{name}": pair[0] for name, pair in pairs.items()})
    np.savez("b.npz", new=1, **{f"/m.{name}": pair[1] for name, pair in pairs.items()})
    lines = run("diff", "a.npz", "b.npz")
    assert {name: lines[f"/m/{name}"] for name in pairs} == {
        "same": ["same", "-", "-", "-"],
        "moved": ["moved", "1", "0.2", "1"],
        "zero": ["moved", "5", "-", "4"],
        "huge": ["moved", "5e+200", "1", "4e+200"],
        "ruined": ["non-finite 0 -> 1", "1", "0.5", "1"],
        "lost": ["non-finite 0 -> 1", "-", "-", "-"],
        "grown": ["shape (1,) -> (2,)", "-", "-", "-"],
        "cast": ["float64 -> float32", "-", "-", "-"],
        "count": ["moved", "1", "0.5", "1"],
    }
    assert (lines["old"][0], lines["new"][0]) == ("only in A", "only in B")
    assert "10 of 11 differ." in lines


def test_persistent_variables_are_listed_and_compared(run):
    linear = Linear(2, 2)
    linear.allocate()
    linear.mean = shared_floatx([1.0], "mean")
    add_role(linear.mean, PERSISTENT)
    dump(None, "a.tar", linear.parameters)
    linear.mean.set_value([3.0])
    dump(None, "b.tar", linear.parameters)
    lines = run("inspect", "b.tar")
    assert lines["/linear/W"] == ["(2, 2)", "float64", "-", "-", "-", "-", "4"]
    assert lines["mean"] == ["(1,)", "float64", "3", "0", "3", "3", "0"]
    assert run("diff", "a.tar", "b.tar")["mean"] == ["moved", "2", "2", "2"]


def test_the_older_layouts_are_read(run):
    np.savez("plain.npz", **{"-mlp-linear.W": [2.0]})
    np.savez("zipped.npz", **{"mlp-linear.W": [2.0]})
    with zipfile.ZipFile("zipped.npz", "a") as container:
        container.writestr("pkl", b"not to be read")
    np.savez(member := io.BytesIO(), **{"|mlp|linear.W": [2.0]})
    with tarfile.open("blocks.tar", "w") as tar:
        info = tarfile.TarInfo("_parameters")
        info.size = len(member.getvalue())
        tar.addfile(info, io.BytesIO(member.getvalue()))
    for name in "plain.npz", "zipped.npz", "blocks.tar":
        lines = run("inspect", name)
        assert lines["/mlp/linear/W"] == ["(1,)", "float64", "2", "0", "2", "2", "0"]
        assert f"{name}: no log" in lines
        assert "0 of 1 differ." in run("diff", name, "plain.npz")


def test_paths_are_listed_in_natural_order(run):
    np.savez("a.npz", **{"/l_10.W": 0, "/l_2.b": 0, "/l_2.W": 0})
    paths = [line for line in run("inspect", "a.npz") if line.startswith("/")]
    assert paths == ["/l_2/W", "/l_2/b", "/l_10/W"]


def test_names_stay_text_and_whole(run):
    names = ["[bold]", "[/bold]", "x[0:2]", ":smile:", 'a"b\\', "<script>", "long" * 60]
    dump(None, "[red].tar", [shared_floatx(1, name) for name in [*names, "\x1b[2J"]])
    assert {*names, r"\x1b[2J", "[red].tar: no log"} <= set(run("inspect", "[red].tar"))
    assert {*names, r"\x1b[2J"} <= set(run("diff", "[red].tar", "[red].tar"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.tar", "No such file or directory: '.*absent.tar'"),
        ("notes.txt", "notes.txt is not a checkpoint"),
        ("words.npz", "words.npz is not a checkpoint: its 'a' is not numbers"),
        ("objects.npz", "objects.npz: a.npy holds pickled objects"),
    ],
)
def test_other_files_are_refused_by_name(name, message, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("notes")
    np.savez(tmp_path / "words.npz", a=["word"])
    np.savez(tmp_path / "objects.npz", a=np.array([None]))
    path = str(tmp_path / name)
    for arguments in ["inspect", path], ["diff", path, path]:
        assert main(arguments) == 1
        assert re.search(message, capsys.readouterr().err)


@pytest.fixture
def two_runs(run):
    for name, rate in ("a.tar", 0.1), ("b.tar", 0.2):
        loop = Regression(Scale(rate)).loop(hyperparameters={"note": "[bold]"})
        loop.trap = Trap()
        dump(loop, name)


def test_inspect_and_diff_show_the_hyperparameters(run, two_runs):
    lines = run("inspect", "a.tar")
    assert (lines["step_rule.learning_rate"], lines["note"]) == (["0.1"], ["[bold]"])
    lines = run("diff", "a.tar", "b.tar")
    assert lines["step_rule.learning_rate"] == ["0.1", "0.2"] and "note" not in lines
    assert "No recorded setting differs." in run("diff", "a.tar", "a.tar")


def test_report_compares_without_unpickling(run, two_runs, tmp_path):
    assert "Wrote report.html" in run("report", "a.tar", "b.tar")
    assert '"differing":["step_rule.learning_rate"]' in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert "Wrote report.html" in run("report", "b.tar", "-o", "report.html")
    assert not (tmp_path / "unpickled").exists()
    # The trap is real.
    load("a.tar").trap.close()
    assert (tmp_path / "unpickled").exists()


def test_report_refuses_slips_and_writes_nothing(two_runs, tmp_path, capsys):
    (tmp_path / "best").write_bytes(content := (tmp_path / "b.tar").read_bytes())
    (tmp_path / "cut.tar").write_bytes(content[:3000])
    (tmp_path / "link.html").symlink_to("b.tar")
    (tmp_path / "notes.txt").write_text("notes")
    before = {x: x.read_bytes() for x in tmp_path.iterdir()}
    for arguments, message in {
        "-o b.tar a.tar": "not written to b.tar, which looks like a checkpoint",
        "a.tar -o best": "not written to best",
        "a.tar -o link.html": "not written to link.html",
        "a.tar -o c.tar": "not written to c.tar",
        "a.tar absent.tar": "absent.tar: there is no such file",
        "a.tar .": "it is a folder",
        "a.tar notes.txt": "notes.txt is not a checkpoint",
        "a.tar cut.tar": "cut.tar is truncated",
    }.items():
        assert main(["report", *arguments.split()]) == 1
        assert message in capsys.readouterr().err
    assert {x: x.read_bytes() for x in tmp_path.iterdir()} == before

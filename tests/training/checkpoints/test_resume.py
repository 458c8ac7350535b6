import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from brickutils import Checkpoint, FinishAfter, Load, Resume
from brickutils.algorithms import Adam
from brickutils.extensions import CSVWriter, EarlyStopping
from brickutils.training import SQLiteLog
from brickutils.training.checkpoints import continue_training
from tests.training.checkpoints.runs import build, outcome
from tests.training.problems import Do, Regression, column, writer

HERE = Path(__file__).parent


class Killed(BaseException):
    """Ends a run as SIGKILL would: no extension hears of it."""


def kill(loop):
    raise Killed


@pytest.mark.parametrize("seed", range(27))
def test_a_random_run_resumes_exactly_from_a_random_point(seed, tmp_path):
    choose, path = random.Random(seed), tmp_path / "run.tar"
    callback = choose.choice(["before_epoch", "before_batch", "after_batch", "after_epoch"])
    counter, last = ("epochs_done", 2) if "epoch" in callback else ("iterations_done", 8)
    when = choose.randint(1 if "after" in callback else 0, last)
    saver = Checkpoint(path, save_main_loop=False, after_training=False)
    saver.add_condition([callback], lambda log: log.status[counter] == when)
    expected = outcome(build(seed, saver))
    resumed = outcome(build(seed, Load(path, load_iteration_state=True, load_log=True)))
    np.testing.assert_equal(resumed, expected)


@pytest.mark.parametrize("batches", [3, 4])
def test_a_raised_limit_goes_on_exactly(batches, backend, tmp_path):
    def run(limit, *extensions):
        problem = Regression(Adam(0.1), dims=(3, 2, 2, 2))
        loop = problem.run(*extensions, FinishAfter(after_n_batches=limit))
        return loop.model.get_parameter_values(), loop.status["_epoch_ends"]

    run(batches, Resume(tmp_path / "run.tar"))
    np.testing.assert_equal(run(7, Resume(tmp_path / "run.tar")), run(7))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_new_process_goes_on_after_a_signal(number, tmp_path):
    script = f"""
import os, pickle
from brickutils import Resume
from tests.training.checkpoints.runs import build, outcome
from tests.training.problems import Do
stop = Do(lambda loop: os.kill(os.getpid(), {int(number)}), after_n_batches=5)
first = not os.path.exists("run.tar")
result = outcome(build(1, Resume("run.tar"), *[stop] * first))
with open("outcome", "wb") as file:
    pickle.dump(result, file)
"""
    environment = {**os.environ, "PYTHONPATH": str(HERE.parents[2])}
    codes = [
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment).returncode
        for _ in range(2)
    ]
    assert codes == [-9 if number == signal.SIGKILL else 143, 0]
    np.testing.assert_equal(pickle.loads((tmp_path / "outcome").read_bytes()), outcome(build(1)))


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_continue_training_is_exact_too(seed, tmp_path):
    saver = Checkpoint(
        tmp_path / "run.tar", save_main_loop=True, after_n_batches=4, after_training=False
    )
    loop = build(seed, saver)
    loop.extensions = [e for e in loop.extensions if getattr(e, "prefix", None) != "valid"]
    loop.extensions.insert(0, writer("valid_cost", [3, 2, 1]))
    expected = outcome(loop)
    resumed = continue_training(tmp_path / "run.tar")
    np.testing.assert_equal(dict(resumed.model.get_parameter_values()), expected["parameters"])
    np.testing.assert_equal(dict(resumed.log.rows()), expected["rows"])


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [FinishAfter(after_n_epochs=2)],
        lambda: [FinishAfter(after_n_batches=6)],
        lambda: [writer("loss", [1, 2, 3]), EarlyStopping("loss", epochs=1)],
    ],
)
def test_a_finished_run_ends_at_once(ending, tmp_path):
    for _ in range(3):
        loop = Regression().run(Resume(tmp_path / "run.tar", save_main_loop=True), *ending())
        assert loop.status["iterations_done"] == 6
    assert continue_training(tmp_path / "run.tar").status["iterations_done"] == 6


def test_copies_of_the_log_neither_repeat_nor_drop_a_row(tmp_path):
    def run(name, *more):
        csv = CSVWriter(tmp_path / f"{name}.csv", after_batch=True)
        saver = Resume(tmp_path / f"{name}.tar", save_main_loop=False)
        log = SQLiteLog(tmp_path / f"{name}.sqlite")
        outcome(build(2, csv, saver, *more, log=log))
        query = "SELECT time, key, value FROM entries WHERE key LIKE '%cost' OR key = 'rate'"
        return sorted(log.conn.execute(query)), (tmp_path / f"{name}.csv").read_text()

    with pytest.raises(Killed):
        run("stopped", Do(kill, after_n_batches=7))
    assert run("stopped") == run("whole")


def test_the_log_alone_starts_a_new_epoch(tmp_path):
    path = tmp_path / "run.tar"
    Regression().run(Checkpoint(path), FinishAfter(after_n_batches=4))
    loop = Regression().run(Load(path, load_log=True), FinishAfter(after_n_epochs=2))
    assert loop.status["_epoch_ends"] == [3, 7]
    assert column(loop.log, "loaded_from") == {4: str(path)}


@pytest.mark.parametrize("name", ["version_1.tar", "version_2.tar"])
def test_a_checkpoint_of_each_format_resumes(name, tmp_path, caplog):
    """Each file holds ``build(3)`` after four batches. Never write one again."""
    resumed = outcome(loop := build(3, Resume(shutil.copy(HERE / name, tmp_path))))
    assert list(column(loop.log, "loaded_from")) == [4] and not caplog.records
    expected = outcome(build(3))
    assert resumed["rows"].keys() == expected["rows"].keys()
    assert resumed["status"] == [expected["status"][0], pytest.approx(expected["status"][1])]
    for key, value in expected["parameters"].items():
        np.testing.assert_allclose(resumed["parameters"][key], value, rtol=1e-9)

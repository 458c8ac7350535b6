"""Real ranks, against a single process that uses `GradientDescent`."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import Load
from brickutils.data import ConstantScheme, SequentialExampleScheme, ShuffledScheme
from brickutils.data.transformers import Cache
from brickutils.distributed import ShardedScheme
from tests.distributed import costs, scenarios

ROOT = Path(__file__).parents[2]
SECONDS = 240


def mpiexec(ranks, folder, *arguments, script=scenarios.__file__, **settings):
    launcher = Path(sys.executable).with_name("mpiexec")
    # The launcher's own limit ends the ranks too.
    env = {**os.environ, "PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": str(SECONDS), **settings}
    command = [launcher, "-n", str(ranks), sys.executable, script, *arguments]
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
    return subprocess.run(command, cwd=folder, env=env, timeout=SECONDS + 30, **options)


def results_of(ranks, folder, names, **settings):
    job = mpiexec(ranks, folder, *names.split(), **settings)
    assert job.returncode == 0, job.stderr
    return job, [pickle.loads((folder / f"results{i}.pkl").read_bytes()) for i in range(ranks)]


def assert_same(found, expected, tolerance=0.0, where=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], tolerance, f"{where} {key}")
    else:
        assert np.shape(found) == np.shape(expected), where
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=where)


# A job takes seconds to start, so each test checks much with one.
def test_two_ranks_train_as_one_process(tmp_path):
    job, (first, second) = results_of(
        2, tmp_path, "monitored guarded read_ahead own_state population descended measured refused"
    )
    for name in "monitored", "guarded", "read_ahead":
        assert_same(first[name], getattr(scenarios, name)(parallel=False), 1e-10, name)
        assert_same(second[name], first[name], where=name)
    assert job.stderr.count("Iteration 1 was not applied") == 1
    with np.load(tmp_path / "bad.npz") as share:
        assert np.isnan(share["x"]).any()

    batch = scenarios.Problem().data["x"][next(ShuffledScheme(11, 5).get_request_iterator())]
    masks, rows, means = zip(first["own_state"], second["own_state"], strict=True)
    assert (masks[0] != masks[1]).any()
    assert_array_equal(np.concatenate(rows), batch)
    assert_array_equal(*means)
    assert_allclose(second["population"], 0.5 * batch.mean(axis=0))

    weights, exchanges = first["descended"]
    assert_same(weights, costs.descended(parallel=False)[0], 1e-10)
    assert_same(second["descended"][0], weights)
    assert [exchanges[name] for name in ("mean", "entropy", "sum", "masked")] == [1, 1, 1, 2]
    # One more, to pad the shares alike.
    assert [exchanges[name] for name in ("looped", "by_sequence")] == [2, 2]
    assert_same(first["measured"], costs.measured(parallel=False), 1e-10)
    assert_same(second["measured"], first["measured"])

    assert first["refused"] == second["refused"]
    assert first["refused"].pop("declared") is None
    for name, words in {
        "gradients": "gradients of w come from gradients=",
        "square": "several axes of 'x' of shape (3, 3)",
        "fixed": "any number of examples",
        "clip": "grad_clip of w",
        "ragged": "shares of 'x' do not join",
        "undivided": "'x' differs among the ranks",
    }.items():
        assert words in first["refused"][name]


def test_two_ranks_resume_write_and_stop(tmp_path):
    job, (first, second) = results_of(2, tmp_path, "resumed written first_only stopped")
    whole, *resumed = first["resumed"]
    for run in *resumed, *second["resumed"]:
        assert_same(run, whole)
    with pytest.warns(UserWarning, match="saved by 2 ranks, and this job has 1"):
        alone = scenarios.noisy(Load(tmp_path / "run.tar", True, True))
    assert_same(alone["log"][3], whole["log"][3])
    assert list(alone["log"]) == [3, 6]

    assert not list((tmp_path / "rank1").iterdir())
    files = {"best.tar", "early.tar", "log.csv", "log.sqlite", "run.tar", "timed.tar"}
    assert files <= {path.name for path in (tmp_path / "rank0").iterdir()}
    assert job.stdout.count("Training has finished") == job.stdout.count("Epoch 2: 3/3") == 1

    assert first["first_only"] == ({"by name", "no base", "inner", "wrapped", "on all"}, 2)
    assert second["first_only"] == ({"on all"}, 2)

    for ends in first["stopped"], second["stopped"]:
        assert [ends[name] for name in ("request", "finish")] == [(2, None)] * 2
        assert ends["sigterm"] == (2, "SystemExit: 143")
        assert ends["sigint"] == (3, None)
        assert "out of step" in ends["short"][1]
    cause = "ZeroDivisionError: division by zero"
    assert second["stopped"]["error"] == (2, cause)
    assert first["stopped"]["error"] == (2, f"RankError: Rank 1 failed with {cause}")
    assert (tmp_path / "error.tar").exists()


def test_three_ranks_train_as_one_process_and_share_the_cores(tmp_path):
    compared = ["monitored", "few_costs", "carried"]
    names = " ".join([*compared, "threads automatic_population endings worker_draws"])
    _, results = results_of(3, tmp_path, names, OMP_NUM_THREADS="")
    expected = {name: getattr(scenarios, name)(parallel=False) for name in compared}
    population = results[0]["automatic_population"]
    assert_allclose(population[0], scenarios.automatic_population()[0])
    assert np.isfinite(population[1]).all()
    assert (population[1] < 1).any()
    assert len({result["worker_draws"] for result in results}) == 3
    assert (tmp_path / "terminated.tar").exists()
    for result in results:
        assert_same({name: result[name] for name in compared}, expected, 1e-10)
        assert_array_equal(result["automatic_population"], population)
        assert result["endings"][0] == (143, 2)
        assert "After iteration 1, these parameters are not finite" in result["endings"][1]
        assert max(result["threads"]) <= max(1, os.cpu_count() // 3)


@pytest.mark.parametrize(
    ("name", "message"), [("exited", "Rank 1 has exited"), ("crashed", "on one rank")]
)
def test_the_job_ends_with_one_rank(name, message, tmp_path):
    job = mpiexec(2, tmp_path, name)
    assert job.returncode != 0
    assert message in job.stderr
    assert "timed out" not in (job.stdout + job.stderr).lower()


def test_the_example_learns(tmp_path):
    job = mpiexec(2, tmp_path, script=ROOT / "examples/data_parallel.py")
    assert job.returncode == 0, job.stderr
    label, accuracy = job.stdout.splitlines()[-1].split(": ")
    assert label == "test accuracy on 2 ranks"
    assert float(accuracy) > 0.85


def test_without_a_launcher_it_is_gradient_descent():
    assert_same(scenarios.monitored(), scenarios.monitored(parallel=False), 1e-12)
    assert "mpi4py" not in sys.modules


def test_what_cannot_be_divided_is_refused():
    for scheme in ConstantScheme(4), SequentialExampleScheme(4), 4:
        with pytest.raises(TypeError, match="batches of indices"):
            ShardedScheme(scheme)
    with pytest.raises(ValueError, match="Cache regroups"):
        Cache(scenarios.Problem().stream(), ConstantScheme(2)).get_epoch_iterator(as_dict=True)

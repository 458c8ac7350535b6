import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import (
    Checkpoint,
    FinishAfter,
    GradientDescent,
    Load,
    MainLoop,
    get_dropout_mask,
    shared_floatx,
)
from brickutils.algorithms import Adam, Scale
from brickutils.data import IterableDataset
from brickutils.debug import NonFiniteError
from brickutils.extensions import LayerMonitoring, NanGuard, TrainingDataMonitoring
from tests.training.problems import Do, Regression, column


def state_of(problem):
    return [variable.get_value() for variable, _ in problem.algorithm.updates[:24]]


def test_a_bad_batch_is_not_applied_and_is_saved(backend, tmp_path):
    problem, before = Regression(Adam()), []
    problem.data["y"][5, 0] = np.nan
    note = Do(lambda loop: before.extend(state_of(problem)), after_n_batches=1)
    loop = problem.loop(note, NanGuard(path=tmp_path / "batch.npz"))
    with pytest.raises(NonFiniteError, match=r"(?s)Iteration 2 .*y: the batch holds NaN") as error:
        loop.run()
    assert error.value.finding.phase == loop.log[2]["nonfinite"]["phase"] == "input"
    np.testing.assert_equal(state_of(problem), before)
    with np.load(tmp_path / "batch.npz") as batch:
        np.testing.assert_equal(batch["y"], problem.data["y"][4:8])


def test_skipping_trains_as_if_the_batch_were_not_there(caplog):
    def train(batches, *extensions):
        problem = Regression(Adam())
        monitor = TrainingDataMonitoring([problem.cost, problem.x], after_epoch=True)
        stream = IterableDataset({"x": batches, "y": batches[..., :2]}).get_example_stream()
        extensions = [monitor, *extensions, FinishAfter(after_n_epochs=1)]
        (loop := MainLoop(problem.algorithm, stream, extensions=extensions)).run()
        return state_of(problem), loop.log.current_row["cost"], loop.log.current_row["x"]

    batches = np.random.default_rng(0).normal(size=(3, 4, 3))
    batches[1, 0, 0] = np.inf
    np.testing.assert_equal(train(batches, NanGuard("skip")), train(batches[::2]))
    assert "Iteration 2 was not applied" in caplog.text


def test_the_replay_has_the_same_dropout_masks():
    x, w = pt.scalar("x"), shared_floatx(1.0, "w")
    cost = pt.sqrt(w * x * get_dropout_mask((), 0.3, seed=1)).copy("cost")
    stream = IterableDataset({"x": [1.0] * 12}).get_example_stream()
    values = []
    note = Do(lambda loop: values.append(float(w.get_value())), after_batch=True)
    extensions = [NanGuard("skip"), note, FinishAfter(after_n_epochs=1)]
    (loop := MainLoop(GradientDescent(cost, [w], Scale(0.01)), stream, extensions=extensions)).run()
    skipped = [i + 1 for i in np.flatnonzero(np.diff([1.0, *values]) == 0)]
    findings = column(loop.log, "nonfinite")
    assert 0 < len(skipped) < 12
    assert {time: found["phase"] for time, found in findings.items()} == dict.fromkeys(
        skipped, "backward"
    )


def test_layer_monitoring_agrees_with_the_steps_taken():
    problem = Regression(Scale(0.05))
    weights = problem.mlp.linear_transformations[1].W
    before = weights.get_value()
    monitor = LayerMonitoring("/mlp/linear_1/W", after_batch=True)
    loop = problem.run(monitor, FinishAfter(after_n_batches=1))
    step, norm = np.linalg.norm(weights.get_value() - before), np.linalg.norm(before)
    assert dict(loop.log.rows())[1] == pytest.approx(
        {
            "/mlp/linear_1/W/norm": norm,
            "/mlp/linear_1/W/gradient_norm": step / 0.05,
            "/mlp/linear_1/W/update_ratio": step / norm,
        }
    )


def test_a_checkpoint_before_the_guards_turn_still_reports_the_batch(tmp_path):
    path = tmp_path / "run.tar"
    for first in Checkpoint(path, after_n_batches=2), Load(path, True, True):
        problem = Regression()
        problem.data["y"][5, 0] = np.nan
        with pytest.raises(NonFiniteError, match="Iteration 2 "):
            problem.run(first, NanGuard(path=tmp_path / "batch.npz"))

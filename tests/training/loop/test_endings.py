"""A run ends as a success only if it was one, and then stays ended."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import FinishAfter, GradientDescent, MainLoop, shared_floatx
from brickutils.algorithms import Adam, CompositeRule, RemoveNotFinite, Scale
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.data import IterableDataset
from brickutils.debug import NonFiniteError
from brickutils.extensions import EarlyStopping, SimpleExtension
from brickutils.training import TrainingFinish
from tests.training.problems import Regression, writer


def test_a_nan_in_the_data_is_named_with_its_iteration(backend):
    problem = Regression()
    problem.data["x"][9, 1] = np.nan
    with pytest.raises(NonFiniteError, match=r"(?s)After iteration 3.*/mlp/linear_0/W") as error:
        problem.run(FinishAfter(after_n_epochs=100))
    assert (error.value.finding.path, error.value.finding.phase) == ("x", "input")


def test_a_gradient_that_spares_most_entries_is_still_found():
    w, calm = shared_floatx([1.0, 1.0, 0.0], "w"), shared_floatx(1.0, "calm")
    cost = pt.sqrt(w**2).sum() * pt.scalar("x") + calm**2
    data = IterableDataset({"x": np.ones(3)}).get_example_stream()
    algorithm = GradientDescent(cost + pt.sqrt(w[2]), [w, calm], Scale(0.01))
    with pytest.raises(NonFiniteError, match=r"not finite \(NaN or inf\): w\.") as error:
        MainLoop(algorithm, data, extensions=[FinishAfter(after_n_epochs=1)]).run()
    assert error.value.finding.phase == "backward"


def test_a_run_that_diverges_raises():
    with pytest.raises(NonFiniteError, match="learning rate"):
        Regression(Scale(1e3)).run(FinishAfter(after_n_epochs=200))


def test_a_buffer_that_has_taken_a_nan_is_an_error():
    problem = Regression(CompositeRule([Adam(), RemoveNotFinite()]))
    problem.data["x"][5] = np.nan
    with pytest.raises(NonFiniteError, match=r"(?s)buffers.*mean of /mlp/.*RemoveNotFinite"):
        problem.run(FinishAfter(after_n_epochs=2))


def test_a_parameter_may_mask_by_an_infinity():
    logits = shared_floatx([0.0, 1.0, -np.inf], "logits")
    cost = pt.special.softmax(logits, axis=0)[0] * pt.scalar("x")
    data = IterableDataset({"x": np.ones(3)}).get_example_stream()
    MainLoop(
        GradientDescent(cost, [logits]), data, extensions=[FinishAfter(after_epoch=True)]
    ).run()
    assert logits.get_value()[0] < 0


def test_a_finished_loop_goes_on_only_if_its_limit_is_raised():
    loop = MockMainLoop(extensions=[finish := FinishAfter(after_n_batches=13)])
    for limit, done in (13, 13), (13, 13), (5, 13), (25, 25), (25, 25):
        finish.set_conditions(after_n_batches=limit)
        loop.run()
        assert loop.status["iterations_done"] == done


def test_a_limit_that_repeats_gives_another_stretch():
    loop = MockMainLoop(extensions=[FinishAfter(after_epoch=True)])
    loop.run()
    loop.run()
    assert loop.status["epochs_done"] == 2


@pytest.mark.parametrize("by_raising", [False, True])
def test_a_loop_that_a_user_ended_stays_so_until_that_extension_changes(by_raising, caplog):
    class Stop(SimpleExtension):
        def do(self, *args):
            if self.main_loop.status["epochs_done"] >= self.limit:
                if by_raising:
                    raise TrainingFinish
                self.main_loop.log.current_row["training_finish_requested"] = True

    loop = MockMainLoop(extensions=[stop := Stop(after_epoch=True)])
    for stop.limit in 2, 2, 2, 4:
        loop.run()
        assert loop.status["epochs_done"] == stop.limit
    assert "Stop has ended this run" in caplog.text


def test_patience_counts_from_the_start_if_no_value_is_finite():
    extensions = [writer("loss", [np.nan] * 9), EarlyStopping("loss", epochs=3)]
    loop = MockMainLoop(extensions=extensions)
    for _ in range(2):
        loop.run()
        assert loop.status["epochs_done"] == 3


@pytest.mark.parametrize("limit", ["after_n_epochs", "after_n_batches"])
def test_a_limit_of_zero_trains_nothing(limit):
    loop = MockMainLoop(extensions=[FinishAfter(**{limit: 0}), FinishAfter(after_n_epochs=1)])
    loop.run()
    assert loop.status["iterations_done"] == 0


def test_a_finish_needs_a_trigger_when_training_starts():
    loop = MockMainLoop(extensions=[idle := FinishAfter(), FinishAfter(after_n_epochs=3)])
    with pytest.raises(ValueError, match="FinishAfter has no trigger"):
        loop.run()
    assert loop.status["iterations_done"] == 0
    idle.add_condition(["after_epoch"])
    loop.extensions.append(FinishAfter(after_n_epochs=None))
    loop.run()
    assert loop.status["epochs_done"] == 1

import pytest

from brickutils import FinishAfter, shared_floatx
from brickutils import extensions as e
from brickutils.compat._blocks.testing import MockMainLoop
from tests.training.problems import Regression, writer


@pytest.mark.parametrize(
    ("name", "best"),
    [
        *((name, 3) for name in ("accuracy", "valid_acc", "val/top5_Accuracy", "testAccuracy")),
        *((name, 1) for name in ("valid_cost", "logloss", "error_rate", "valid_perplexity")),
    ],
)
def test_the_name_gives_the_direction(name, best):
    extensions = [writer(name, [2, 1, 3]), e.TrackTheBest(name), FinishAfter(after_n_epochs=3)]
    loop = MockMainLoop(extensions=extensions)
    loop.run()
    assert loop.status[f"best_{name}"] == best


@pytest.mark.parametrize(
    "name", ["score", "log_likelihood", "inaccuracy", "accuracy_loss", "neg_loss", "/cost/W_norm"]
)
@pytest.mark.parametrize(
    "make",
    [
        e.TrackTheBest,
        lambda name, **more: e.EarlyStopping(name, epochs=1, **more),
        lambda name, **more: e.SaveBest(name, "best.tar", **more),
        lambda name, **more: e.ReduceOnPlateau(shared_floatx(1.0), name, **more),
    ],
)
def test_any_other_name_needs_the_direction_given(name, make):
    with pytest.raises(ValueError, match="choose_best=max"):
        make(name)
    make(name, choose_best=max)


def test_a_misspelt_record_is_refused_before_training():
    problem = Regression()
    monitor = e.DataStreamMonitoring([problem.cost], problem.stream(), prefix="valid")
    loop = problem.loop(monitor, e.EarlyStopping("val_cost", epochs=2))
    with pytest.raises(ValueError, match=r"'val_cost'.*\['valid_cost'\]"):
        loop.run()
    assert loop.status["iterations_done"] == 0


def test_a_record_that_never_came_is_refused_once_the_run_is_saved(tmp_path):
    extensions = e.TrackTheBest("loss"), e.Checkpoint(tmp_path / "run.tar")
    with pytest.raises(ValueError, match="never found it"):
        Regression().run(*extensions, FinishAfter(after_n_epochs=1))
    assert (tmp_path / "run.tar").exists()


@pytest.mark.parametrize(("name", "sign"), [("cost", 1), ("accuracy", -1)])
def test_min_delta_is_measured_from_the_best_that_counted(name, sign, tmp_path):
    rate = shared_floatx(1.0, "rate")
    saving = e.SaveBest(name, tmp_path / "best.tar", min_delta=1)
    loop = Regression().loop(
        writer(name, [sign * x for x in (10, 9.25, 8.5, 7.5, 8, 0)]),
        e.ReduceOnPlateau(rate, name, 0.5, patience=1, min_delta=1),
        saving,
        e.EarlyStopping(name, epochs=2, min_delta=1),
    )
    loop.run()
    assert loop.status["epochs_done"] == 5
    assert loop.status[f"best_{name}"] == saving.best == sign * 8.5
    assert rate.get_value() == 0.125
    with pytest.raises(ValueError, match="min_delta"):
        e.TrackTheBest(name, min_delta=-1)

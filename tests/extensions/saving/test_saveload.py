import os

import numpy as np
import pytest

from brickutils import Checkpoint, FinishAfter, Load, Resume, load_parameters
from brickutils.algorithms import Adam
from brickutils.extensions import (
    DataStreamMonitoring,
    EarlyStopping,
    OnLogRecord,
    ParameterAveraging,
    SaveBest,
    TrackTheBest,
)
from brickutils.training.checkpoints import CheckpointError
from brickutils.training.checkpoints._archive import opened
from tests.training.problems import Do, Regression, column, writer


@pytest.fixture
def path(tmp_path):
    Regression().run(Checkpoint(tmp_path / "run.tar"), FinishAfter(after_n_epochs=1))
    return tmp_path / "run.tar"


def status_in(path):
    with opened(path) as checkpoint:
        return checkpoint.state("log")["log"]["status"]


def changed_by(load, problem):
    before = problem.model.get_parameter_values()
    load.load_to(problem.loop())
    after = problem.model.get_parameter_values()
    return {key for key in before if not np.array_equal(before[key], after[key])}


def test_a_mismatch_lists_everything_and_changes_nothing(path):
    problem = Regression(dims=(3, 4, 5, 2))
    problem.mlp.children[0].name = "first"
    before = problem.model.get_parameter_values()
    with pytest.raises(CheckpointError) as error:
        problem.run(Load(path, True, True))
    for part in "run.tar", "/mlp/first/W", "/mlp/linear_2/W", "(4, 4), the model needs (4, 5)":
        assert part in str(error.value)
    assert 'skip="/mlp/linear_' in str(error.value)
    np.testing.assert_equal(problem.model.get_parameter_values(), before)


@pytest.mark.parametrize("skip", ["/mlp/linear_2/*", "/mlp/linear_2", ["/**/*_2.W", "/**/*_2/b"]])
def test_skip_leaves_a_new_head_as_initialized(path, skip):
    changed = changed_by(Load(path, skip=skip), Regression(dims=(3, 4, 4, 7)))
    assert changed == {f"/mlp/linear_{i}.{name}" for i in (0, 1) for name in "Wb"}


@pytest.mark.parametrize(
    "rename", [{"/mlp": "/body"}, {"/mlp/**": "/body/**"}, {"/mlp/*/W": "/body/*.W", "/*": "/body"}]
)
def test_rename(path, rename):
    problem = Regression()
    problem.mlp.name = "body"
    assert len(changed_by(Load(path, rename=rename), problem)) == 6


def test_without_strict_what_fits_is_loaded(path):
    with pytest.warns(UserWarning, match="/mlp/linear_2/W"):
        assert len(changed_by(Load(path, strict=False), Regression(dims=(3, 4, 4, 7)))) == 4


def test_extra_entries_warn_and_idle_patterns_are_refused(path, tmp_path):
    np.savez(tmp_path / "more.npz", **load_parameters(path), **{"/head.W": np.ones(1)})
    with pytest.warns(UserWarning, match="/head/W"):
        assert len(changed_by(Load(tmp_path / "more.npz"), Regression())) == 6
    with pytest.raises(CheckpointError, match=r"matches nothing.*/mlp/linear_2"):
        changed_by(Load(path, skip="/mlp/liner_2/*"), Regression())
    with pytest.raises(CheckpointError, match="Leave out load_log"):
        changed_by(Load(tmp_path / "more.npz", load_log=True), Regression())


def test_another_step_rule_cannot_go_on(path):
    with pytest.raises(CheckpointError, match=r"mean of /mlp/linear_0\.W"):
        Regression(Adam()).run(Resume(path))


def test_a_missing_file_is_an_error_unless_the_loop_is_to_write_it(tmp_path, caplog):
    path = tmp_path / "none.tar"
    with pytest.raises(FileNotFoundError, match=r"none\.tar.*Resume"):
        Regression().run(Load(path), FinishAfter(after_n_batches=1))
    Regression().run(Load(path), Checkpoint(path), FinishAfter(after_n_batches=1))
    assert "none.tar" in caplog.text


@pytest.mark.parametrize("kind", [Checkpoint, Resume, lambda path: SaveBest("cost", path)])
def test_an_unwritable_folder_is_reported_before_training(kind, tmp_path):
    loop = Regression().loop(kind(tmp_path / "absent" / "run.tar"), FinishAfter(after_epoch=True))
    with pytest.raises(OSError, match=r"absent/run\.tar"):
        loop.run()
    assert loop.status["iterations_done"] == 0


def test_keep_last(tmp_path):
    Regression().run(Resume(tmp_path / "run.tar", keep_last=3), FinishAfter(after_n_epochs=5))
    kept = {name: status_in(tmp_path / name)["iterations_done"] for name in os.listdir(tmp_path)}
    assert kept == {
        "run.iteration-00000009.tar": 9,
        "run.iteration-00000012.tar": 12,
        "run.tar": 15,
    }


def test_nan_parameters_do_not_replace_a_good_checkpoint(tmp_path):
    problem, path = Regression(), tmp_path / "run.tar"
    poison = Do(lambda loop: problem.rule.learning_rate.set_value(np.nan), after_n_batches=4)
    loop = problem.loop(poison, Resume(path, on_error=True), FinishAfter(after_n_epochs=2))
    kept = pytest.warns(UserWarning, match=r"keeps the last good checkpoint.*/mlp/linear_0/W")
    with kept, pytest.raises(FloatingPointError):
        loop.run()
    assert status_in(path)["iterations_done"] == 3
    assert column(loop.log, "saved_to") == {3: (str(path),)}


def test_state_that_is_not_plain_data_costs_only_itself(tmp_path):
    odd = writer("thing", [range(3)], name="odd")
    odd.state_dict = lambda: {"thing": range(3)}
    with pytest.warns(UserWarning) as warned:
        Regression().run(odd, Checkpoint(tmp_path / "run.tar"), FinishAfter(after_n_epochs=1))
    assert "range in the log only as text" in str(warned[0].message)
    assert "lacks the state of odd" in str(warned[1].message)
    assert len(load_parameters(tmp_path / "run.tar")) == 6


def on_record(best, last):
    on_best = OnLogRecord("loss_best_so_far")
    return [TrackTheBest("loss"), Checkpoint(last).add_condition(["after_epoch"], on_best, [best])]


def listed_first(best, last):
    checkpoint = Checkpoint(last)
    return [checkpoint, EarlyStopping("loss", checkpoint, best, epochs=2)]


@pytest.mark.parametrize(
    "pairing",
    [
        on_record,
        listed_first,
        lambda best, last: [EarlyStopping("loss", Checkpoint(last), best, epochs=2)],
        lambda best, last: [EarlyStopping("loss", None, best, epochs=2), Checkpoint(last)],
        lambda best, last: [SaveBest("loss", best), Resume(last)],
    ],
)
def test_each_way_to_save_the_best_works_with_its_defaults(pairing, tmp_path):
    best, last = tmp_path / "best.tar", tmp_path / "last.tar"
    Regression().run(
        writer("loss", [3, 1, 2, 2]), *pairing(best, last), FinishAfter(after_n_epochs=4)
    )
    assert [status_in(path)["epochs_done"] for path in (best, last)] == [2, 4]


def test_the_averages_are_evaluated_and_saved_in_place_of_the_parameters(tmp_path):
    problem, averaging, seen = Regression(), ParameterAveraging(decay=0.75), []
    bias = problem.mlp.children[0].b
    expected = bias.get_value()
    monitor = DataStreamMonitoring([bias], problem.stream(), prefix="averaged")
    loop = problem.run(
        averaging,
        Do(lambda loop: seen.append(bias.get_value()), after_batch=True),
        averaging.around(monitor, Checkpoint(tmp_path / "averaged.tar")),
        FinishAfter(after_n_epochs=2),
    )
    for value in seen:
        expected = 0.75 * expected + 0.25 * value
    np.testing.assert_allclose(loop.log[6]["averaged_b"], expected)
    np.testing.assert_allclose(
        load_parameters(tmp_path / "averaged.tar")["/mlp/linear_0.b"], expected
    )
    np.testing.assert_array_equal(bias.get_value(), seen[-1])


def test_a_resume_wins_over_pretrained_parameters_listed_later(path, tmp_path):
    whole = Regression(seed=2)
    whole.run(Load(path), FinishAfter(after_n_epochs=2))
    for epochs in 1, 2:
        resumed = Regression(seed=2)
        resumed.run(Resume(tmp_path / "tuned.tar"), Load(path), FinishAfter(after_n_epochs=epochs))
    np.testing.assert_equal(*(x.model.get_parameter_values() for x in (resumed, whole)))


def test_buffers_are_renamed_with_their_parameter(tmp_path):
    whole, resumed, path = Regression(Adam()), Regression(Adam()), tmp_path / "run.tar"
    whole.run(
        Checkpoint(path, after_training=False, after_n_epochs=1), FinishAfter(after_n_epochs=2)
    )
    resumed.mlp.name = "body"
    resumed.run(Load(path, True, True, rename={"/mlp": "/body"}), FinishAfter(after_n_epochs=2))
    np.testing.assert_equal(
        *([p.get_value() for p in x.model.parameters] for x in (resumed, whole))
    )


def test_buffers_are_skipped_with_their_parameter(tmp_path):
    path, problem = tmp_path / "run.tar", Regression(Adam())
    Regression(Adam()).run(Checkpoint(path), FinishAfter(after_n_batches=2))
    problem.run(Load(path, True, True, skip="/mlp/linear_2"), FinishAfter(after_n_batches=3))
    times = {x.tag.for_parameter: x for x, _ in problem.algorithm.updates if x.name == "time"}
    assert [times[x.W].get_value() for x in problem.mlp.linear_transformations] == [3, 3, 1]


@pytest.mark.parametrize(("callback", "ends"), [("after_batch", [5, 7]), ("after_epoch", [6, 9])])
def test_a_run_that_met_a_condition_of_the_user_stays_finished(callback, ends, tmp_path):
    def run(limit):
        finish = FinishAfter().add_condition(
            [callback], lambda log: log.status["iterations_done"] >= limit
        )
        return Regression().run(finish, Resume(tmp_path / "run.tar")).status["iterations_done"]

    assert [run(5), run(5), run(7)] == [ends[0], *ends]

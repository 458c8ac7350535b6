"""State is what changed while training. Everything else belongs to the script."""

import logging
import threading

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import (
    GradientDescent,
    MainLoop,
    Model,
    apply_dropout,
    find,
    load_parameters,
    shared_floatx,
)
from brickutils import algorithms as a
from brickutils import data as d
from brickutils import extensions as e
from brickutils.bricks import Linear, Rectifier, Tanh
from brickutils.data.transformers import Mapping, MultiProcessing
from brickutils.debug import NonFiniteError
from brickutils.training import Stateful
from brickutils.training.checkpoints import CheckpointError, continue_training
from tests.training.problems import INIT, Do, Regression, column


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def until(batches, path="run.tar", **options):
    return e.Resume(path, **options), e.FinishAfter(after_n_batches=batches)


def values(problem):
    return dict(problem.model.get_parameter_values())


def stream(x, size=4, scheme=d.SequentialScheme):
    return d.DataStream(d.IndexableDataset({"x": x}), iteration_scheme=scheme(len(x), size))


def fit_mean(data, *extensions):
    w = shared_floatx(0.0, "w")
    algorithm = GradientDescent(((w - pt.vector("x")) ** 2).mean() / 2, [w], a.Scale(0.5))
    MainLoop(algorithm, data, extensions=extensions).run()
    return w.get_value()


def test_the_built_in_parts_are_stateful_under_public_names():
    rule = a.CompositeRule([a.StepClipping(1), a.Momentum(0.1, 0.9)])
    loop = Regression(rule).run(e.CosineDecay(rule.components[1].learning_rate, 5), *until(2))
    for part in rule, loop.data_stream, d.ShuffledScheme(4, 2), *loop.extensions:
        assert isinstance(part, Stateful)
        assert not any(name.startswith("_") for name in part.state_dict())
    state = rule.state_dict()
    assert state["Momentum.BasicMomentum.velocity of /mlp/linear_0/b"].any()
    rule.load_state_dict({name: 0 * value for name, value in state.items()})
    assert rule.components[0].threshold.get_value() == 0


def test_a_changed_rate_is_told_once_and_then_goes_on(caplog):
    for rate, batches in (0.08, 4), (0.3, 7), (0.3, 10):
        rule = a.Scale(rate)
        Regression(rule).run(e.ExponentialDecay(rule.learning_rate, 0.5), *until(batches))
    assert rule.learning_rate.get_value() == 0.3 / 4
    assert caplog.messages == ["learning_rate is 0.3, as the script now says; it was 0.04."]


def test_a_changed_rate_is_still_warmed_up_and_decays_to_the_same_end():
    for rate, batches in (0.01, 2), (0.02, 9):
        rule = a.Scale(rate)
        warm = e.WarmUp(rule.learning_rate, 4, after_batch=True)
        decay = e.LinearDecay(rule.learning_rate, 8, final=0.005, after_batch=True)
        log = Regression(rule).run(warm, decay, *until(batches)).log
    assert log[3]["learning_rate"] == pytest.approx((0.02 - 0.015 / 6) * 4 / 5)
    assert log[8]["learning_rate"] == pytest.approx(0.005)


def test_a_warm_up_that_is_added_rises_to_the_decayed_rate():
    for batches in 4, 8:
        rule = a.Scale(0.08)
        more = [e.WarmUp(rule.learning_rate, 1, after_batch=True)] * (batches == 8)
        Regression(rule).run(*more, e.ExponentialDecay(rule.learning_rate, 0.5), *until(batches))
    assert rule.learning_rate.get_value() == 0.02


class Heavy(a.StepRule):
    """Its buffers have no name, and do not say whose they are."""

    def compute_steps(self, previous_steps):
        held = {p: shared_floatx(0 * p.get_value()) for p in previous_steps}
        steps = {p: 0.5 * held[p] + 0.01 * g for p, g in previous_steps.items()}
        return steps, [(held[p], steps[p]) for p in steps]


@pytest.mark.parametrize(
    "make",
    [
        lambda order: Heavy(),
        lambda order: a.CompositeRule([Heavy(), a.StepClipping(1e9)]),
        lambda order: a.CompositeRule(
            order([a.Restrict(a.Adam(0.1), "/**/W"), a.Restrict(a.Adam(0.01, 0.5), "/**/b")])
        ),
    ],
)
def test_reordered_rules_and_parameters_keep_their_state(make):
    def run(order, *extensions):
        problem = Regression(dims=(4, 4, 4, 4))
        (cost,) = apply_dropout(
            problem.model, find(problem.model, "/**/tanh/output"), 0.2, seed=1
        ).outputs
        problem.algorithm = GradientDescent(cost, order(problem.model.parameters), make(order))
        problem.run(*extensions)
        return values(problem)

    run(list, *until(4))
    resumed = run(lambda items: items[::-1], *until(8))
    for key, value in run(list, *until(8, "whole.tar")).items():
        np.testing.assert_allclose(resumed[key], value, rtol=1e-12)


def test_a_rule_that_is_added_starts_afresh_and_one_in_anothers_place_is_refused(caplog):
    Regression(a.Scale(0.05)).run(*until(2))
    with pytest.raises(CheckpointError, match=r"mean of /mlp/linear_0\.W"):
        Regression(a.Adam()).run(*until(4))
    rule = a.CompositeRule([a.StepClipping(9), a.Scale(0.05), a.BasicMomentum(0.5)])
    Regression(rule).run(*until(4))
    (line,) = caplog.messages
    assert "velocity of /mlp/linear_0.W" in line


class Count(e.SimpleExtension):
    def __init__(self, step):
        super().__init__(after_batch=True)
        self.step, self.total = step, 0

    def do(self, *args):
        self.total += self.step


def test_extensions_of_one_class_are_told_apart_by_their_settings(caplog):
    Regression().run(Count(1), Count(10), Count(100), *until(2))
    counts = Count(100), Count(1)
    Regression().run(*counts, *until(3))
    assert [count.total for count in counts] == [300, 3]
    assert caplog.messages == ["The checkpoint has the state of Count[1], which this loop lacks."]
    with pytest.raises(CheckpointError, match="whose state is whose"):
        Regression().run(Count(2), Count(3), *until(4))


def test_monitors_that_change_places_keep_their_sums():
    def run(order, *more):
        problem = Regression()
        channels = problem.cost, problem.x.mean().copy("x")
        monitors = [e.TrainingDataMonitoring([x], after_epoch=True) for x in order(channels)]
        return problem.run(*monitors, *more).log[3]

    run(list, *until(2))
    resumed, whole = run(reversed, *until(4)), run(list, *until(4, "whole.tar"))
    assert (resumed["cost"], resumed["x"]) == (whole["cost"], whole["x"])


def test_a_users_number_goes_on_or_takes_the_scripts_new_value(caplog):
    class Anneal:
        def __init__(self, level, rate):
            self.settings = {"level": level, "rate": rate}

        def __call__(self, batch):
            self.settings["level"] *= self.settings["rate"]
            return batch

    levels = []
    for batches, level, rate in (1, 1.0, 0.5), (2, 1.0, 0.25), (3, 8.0, 0.25):
        fit_mean(Mapping(stream(np.ones(40)), anneal := Anneal(level, rate)), *until(batches))
        levels.append(anneal.settings["level"])
    assert levels == [0.5, 0.125, 2]
    (line,) = caplog.messages
    assert "['level'] is 8, as the script now says; it was 0.125" in line


def residual(skip=True, activation=Tanh, probability=0.5):
    first, second = (Linear(3, 3, name=name, **INIT) for name in ("first", "second"))
    hidden = activation(name="act").apply(first.apply(x := pt.matrix("x")))
    model = Model((second.apply(hidden + x if skip else hidden) ** 2).mean())
    for brick in first, second:
        brick.initialize()
    (cost,) = apply_dropout(model, find(model, "/act/output"), probability).outputs
    return GradientDescent(cost, model.parameters, a.Scale(0.01)), stream(np.ones((8, 3)))


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"activation": Rectifier}, "/act: the model has a Rectifier, and the checkpoint a Tanh"),
        (
            {"skip": False},
            "/second/input_: it reads /act/output, and in the checkpoint /act/output, x",
        ),
    ],
)
def test_another_model_is_refused_by_path_and_load_takes_its_weights(change, difference):
    MainLoop(*residual(), extensions=until(2)).run()
    with pytest.raises(CheckpointError, match=f"(?s){difference}.*use Load"):
        MainLoop(*residual(**change), extensions=until(3)).run()
    MainLoop(*residual(**change), extensions=[e.Load("run.tar"), *until(1, "new.tar")]).run()


def test_a_changed_constant_is_a_hyperparameter(caplog):
    MainLoop(*residual(), extensions=until(2)).run()
    MainLoop(*residual(probability=0.25), extensions=until(3)).run()
    (line,) = caplog.messages
    assert "/second/input_ is 0.75, as the script now says; it was 0.5" in line


class OwnBatches:
    sources = ("x",)

    def __init__(self, x, size):
        self.get_epoch_iterator = lambda as_dict: (
            {"x": x[i : i + size]} for i in range(0, 24, size)
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, more: stream(x, 4 + more), "batch_size is 5, and was 4"),
        (lambda x, more: stream(x[more:], scheme=d.ShuffledScheme), "num_examples is 23"),
        (lambda x, more: MultiProcessing(stream(x, 4 + more)), "batch_size is 5"),
        (lambda x, more: OwnBatches(x, 4 + more), "another batch 2"),
    ],
)
def test_other_batches_are_refused_within_an_epoch_and_taken_after_one(make, message):
    x = np.arange(24.0)
    fit_mean(make(x, 0), *until(2))
    with pytest.raises(CheckpointError, match=f"(?s){message}.*strict=False"):
        fit_mean(make(x, 1), *until(3))
    with pytest.warns(UserWarning, match=message):
        fit_mean(make(x, 1), *until(3, strict=False))
    for more, epochs in (0, 1), (1, 2):
        fit_mean(make(x, more), e.Resume("epochs.tar"), e.FinishAfter(after_n_epochs=epochs))


def test_a_transformer_may_be_added_between_epochs():
    def shuffled():
        return stream(np.arange(24.0), scheme=d.ShuffledScheme)

    def run(data, epochs, path):
        return fit_mean(data, e.Resume(path), e.FinishAfter(after_n_epochs=epochs))

    run(shuffled(), 1, "run.tar")
    assert run(Mapping(shuffled(), tuple), 2, "run.tar") == run(shuffled(), 2, "whole.tar")


def test_files_loggers_locks_and_bars_belong_to_the_script():
    from rich.progress import Progress

    class Noting(e.SimpleExtension):
        def __init__(self, file):
            super().__init__(after_batch=True)
            self.file, self.logger, self.lock = file, logging.getLogger("x"), threading.Lock()
            self.count = 0

        def do(self, *args):
            self.count, self.bar = self.count + 1, Progress()
            print(self.count, file=self.file)

    for batches in 2, 3:
        with open("notes", "a") as file:
            Regression().run(Noting(file), *until(batches))
    assert np.loadtxt("notes").tolist() == [1, 2, 3]


def test_what_can_be_neither_stored_nor_replayed_is_named_and_refused():
    def drawing():
        numbers = (i * i for i in range(99))
        return Do(lambda loop: next(numbers), after_batch=True)

    with pytest.warns(UserWarning, match=r"refused: Do\.action\.numbers has changed") as warned:
        Regression().run(drawing(), *until(7, after_batch=True))
    assert len(warned) == 1
    with pytest.raises(CheckpointError, match=r"(?s)Do\.action\.numbers.*strict=False"):
        Regression().run(drawing(), *until(9))
    assert len(load_parameters("run.tar")) == 6


def test_a_replay_that_gives_other_data_is_refused():
    class Unseeded(d.IndexableDataset):
        def open(self):
            if hasattr(self, "opened"):
                np.random.default_rng().shuffle(self.indexables[0])
            self.opened = True

    def data():
        return d.DataStream(
            Unseeded({"x": np.arange(40.0) / 3}), iteration_scheme=d.SequentialScheme(40, 10)
        )

    fit_mean(data(), *until(6))
    with pytest.raises(CheckpointError, match="another content"):
        fit_mean(data(), *until(9))


@pytest.mark.parametrize("way", ["Resume", "continue_training"])
def test_a_file_of_averaged_weights_resumes_from_the_trained_ones(way):
    def run(*inside, outside=()):
        problem, averaging = Regression(), e.ParameterAveraging(decay=0.5)
        monitor = e.DataStreamMonitoring([problem.cost], problem.stream())
        around = averaging.around(*inside, monitor)
        return problem.run(averaging, around, *outside, e.FinishAfter(after_n_epochs=3))

    whole = run(e.Checkpoint("run.tar", save_main_loop=True, after_n_epochs=1, after_training=0))
    saved = Regression()
    saved.model.set_parameter_values(load_parameters("run.tar"))
    averaged = e.DataStreamMonitoring([saved.cost], saved.stream())._evaluator
    assert averaged.evaluate(saved.stream())["cost"] == whole.log[3]["cost"]
    loop = run(outside=[e.Resume("run.tar")]) if way == "Resume" else continue_training("run.tar")
    np.testing.assert_equal(values(loop), values(whole))
    assert column(loop.log, "cost") == column(whole.log, "cost")


@pytest.mark.parametrize("where", ["data", "before_batch", "step", "after_batch", "after_epoch"])
def test_a_file_saved_on_error_tries_again_what_failed(where):
    class Flaky(GradientDescent):
        def process_batch(self, batch):
            fail("step")
            super().process_batch(batch)

    def fail(here):
        if here == where and failing.is_set() and running.loop.status["iterations_done"] >= 4:
            raise OSError("lost")

    def run(path):
        problem, rng = Regression(), np.random.default_rng(0)
        algorithm = Flaky(problem.cost, problem.model.parameters, a.Adam(0.1))
        noisy = Mapping(problem.stream(), lambda b: (b[0] + rng.random(), fail("data") or b[1]))
        callbacks = ["before_batch", "after_batch", "after_epoch"]
        flaky = [Do(lambda loop, name=name: fail(name), **{name: True}) for name in callbacks]
        decay = e.ExponentialDecay(algorithm.step_rule.learning_rate, 0.9, after_batch=True)
        ending = until(9, path, on_error=True, after_epoch=False)
        running.loop = MainLoop(algorithm, noisy, extensions=[*flaky, decay, *ending])
        running.loop.run()
        return values(problem)

    running, failing = threading.local(), threading.Event()
    failing.set()
    with pytest.raises(OSError, match="lost"):
        run("run.tar")
    failing.clear()
    np.testing.assert_equal(run("run.tar"), run("whole.tar"))


def test_the_batch_that_a_guard_stopped_at_is_tried_again_once_it_is_corrected():
    def run(path, is_corrected):
        problem = Regression(a.Adam(0.1))
        if not is_corrected:
            problem.data["x"][5] = np.nan
        decay = e.ExponentialDecay(problem.rule.learning_rate, 0.9, after_batch=True)
        loop = problem.run(decay, e.NanGuard(), *until(5, path, on_error=True))
        return values(problem), dict(loop.log.rows())

    with pytest.raises(NonFiniteError, match="Iteration 2 "):
        run("run.tar", False)
    np.testing.assert_equal(run("run.tar", True), run("whole.tar", True))

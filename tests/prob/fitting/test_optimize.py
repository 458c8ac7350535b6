"""The options of optimize, and the loop's extensions on it."""

import csv

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import ExponentialDecay, Resume, debug, load_parameters, prob
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import MLP
from brickutils.bricks.initialization import Constant
from brickutils.data import DataStream, IndexableDataset, IterableDataset, ShuffledScheme
from brickutils.debug import NanGuard, NonFiniteError
from brickutils.training.checkpoints import load

DATA = np.random.default_rng(0).normal(1.5, 1, 10)
LINE = 2 * DATA + 1 + np.random.default_rng(1).normal(0, 0.2, 10)


def bowl():
    """The objective is -(a² + 4 b²) / 2, so the loss has the gradient (3, 4) at the start."""
    a, b = prob.param("a", 3.0), prob.param("b", 1.0)
    prob.factor("bowl", -(a**2 + 4 * b**2) / 2)


def both(result):
    return [float(result.parameters[name]) for name in "ab"]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [3 - 0.001, 1 - 0.001]),
        ({"opt_method": "sgd"}, [2.7, 0.6]),
        ({"opt_method": "gd"}, [2.7, 0.6]),
        ({"opt_method": "adagrad"}, [2.9, 0.9]),
        ({"opt_method": "rmsprop"}, [3 - 0.1**0.5, 1 - 0.1**0.5]),
        ({"opt_method": "sgd", "weight_decay": 1}, [2.4, 0.5]),
        ({"opt_method": "sgd", "clip": 1}, [2.94, 0.92]),
        ({"opt_method": "sgd", "clip": 6}, [2.7, 0.6]),
        (
            {"opt_method": "sgd", "weight_decay": 1, "clip": 1},
            [3, 1] - np.array([0.6, 0.5]) / 61**0.5,
        ),
        ({"opt_method": "sgd", "parameters": {"a": 1.0}}, [0.9, 0.6]),
    ],
    ids=str,
)
def test_one_step(options, wanted):
    result = prob.optimize(bowl, **options)
    assert both(result) == pytest.approx(wanted, abs=1e-6)
    assert result.history == [-2.5 if "parameters" in options else -6.5]


def test_no_step():
    result = prob.optimize(bowl, steps=0)
    assert (both(result), result.history) == ([3, 1], [])


def test_weight_decay_pulls_the_unconstrained_value():
    def model():
        prob.factor("flat", 0 * prob.param("p", np.e, prob.positive))

    result = prob.optimize(model, opt_method="sgd", weight_decay=2, check_gradients=False)
    assert result.parameters["p"] == pytest.approx(np.exp(0.8))


def test_the_norm_is_shown_after_decay_and_before_clipping(capsys):
    result = prob.optimize(bowl, weight_decay=1, clip=0.1, show_grad_norm=True)
    assert capsys.readouterr().out == "Step 1: gradient norm 7.81025\n"
    assert result.main_loop.log[1]["gradient_norm"] == pytest.approx(61**0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"estimator": "IWAE"}, "ELBO, EUBO, Dream; got 'IWAE'"),
        ({"estimator": "EUBO"}, r"EUBO\(traces\)"),
        ({"opt_method": "lbfgs"}, "adam, sgd, gd, adagrad, rmsprop"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"clip": 0}, "clip"),
        ({"clip": -1}, "clip"),
        ({"steps": 1.5}, "steps"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        prob.optimize(bowl, **options)


def test_a_model_without_parameters_is_refused():
    with pytest.raises(ValueError, match="nothing to optimize"):
        prob.optimize(lambda: prob.factor("constant", 1.0))


def test_on_step_can_stop_and_on_finish_still_runs():
    seen, finished = [], []
    result = prob.optimize(
        bowl,
        steps=10,
        on_step=lambda index, objective: seen.append((index, objective)) or index == 2,
        on_finish=finished.append,
    )
    assert seen == list(enumerate(result.history))
    assert len(seen) == 3
    assert finished[0] is result


def test_each_gradient_that_is_zero_is_told_once():
    def model():
        bowl()
        prob.param("unused", 0.0)
        prob.factor("flat", pt.maximum(prob.param("dead", -1.0), 0))

    with pytest.warns(UserWarning, match="all zero") as caught:
        result = prob.optimize(model, steps=5)
    assert sorted(str(x.message).split()[6] for x in caught) == ["dead", "unused"]
    assert result.parameters["unused"] == 0
    prob.optimize(model, steps=5, check_gradients=False)


def broken():
    bowl()
    prob.factor("root", pt.sqrt(prob.param("negative", -1.0)))


def test_a_step_that_is_not_finite_is_not_applied():
    with pytest.warns(UserWarning) as caught:
        result = prob.optimize(broken, steps=3)
    site, gradient = (str(x.message) for x in caught)
    assert "the site 'root' adds nan" in site
    assert "gradient of negative is not finite" in gradient
    assert both(result) == [3, 1]
    assert len(result.history) == 3


def test_a_run_that_only_skips_steps_is_no_success():
    message = r"(?s)last 10 steps.*site 'root'.*gradient of negative"
    with pytest.warns(UserWarning), pytest.raises(NonFiniteError, match=message):
        prob.optimize(broken, steps=100)


def test_steps_that_are_skipped_for_an_overflow_are_no_success():
    def model():
        prob.factor("steep", 1e308 * prob.param("a", 0.0) + 1e308 * prob.param("b", 0.0))

    with (
        np.errstate(over="ignore"),
        pytest.warns(UserWarning, match="their sum overflows"),
        pytest.raises(NonFiniteError, match="last 10 steps"),
    ):
        prob.optimize(model, steps=100)


def test_steps_that_are_skipped_now_and_then_do_not_end_the_run():
    def model(x):
        prob.sample("x", prob.Normal(prob.param("mean", 0.0), 1), obs=x)

    stream = IterableDataset({"x": [np.nan] * 9 + [3.0]}).get_example_stream()
    with pytest.warns(UserWarning):
        result = prob.optimize(model, steps=30, data_stream=stream, opt_method="sgd")
    assert result.parameters["mean"] == pytest.approx(3 * (1 - 0.9**3))


def test_no_result_has_a_parameter_that_is_not_finite():
    def runaway():
        prob.factor("more", prob.param("size", 1.0, prob.positive))

    with pytest.raises(FloatingPointError, match="negative"):
        prob.optimize(broken, check_gradients=False, on_finish=pytest.fail)
    with pytest.raises(FloatingPointError, match="size"):
        prob.optimize(runaway, opt_method=Scale(1000.0))


def test_rmsprop_has_the_floor_of_the_original():
    def model():
        prob.factor("faint", [1e-6, 1e-9] * prob.param("p", [0.0, 0.0]))

    found = prob.optimize(model, opt_method="rmsprop").parameters["p"]
    assert found == pytest.approx([0.1 / 0.1**0.5, 0.1 * 1e-9 / 1e-8])


def test_nan_guard_names_the_site(tmp_path):
    guard = NanGuard(path=tmp_path / "batch.npz")
    with pytest.raises(NonFiniteError, match="root: Sqrt gave NaN"):
        prob.optimize(broken, extensions=[guard], check_gradients=False)


def test_progress_is_shown_and_filed_but_not_at_every_step(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clock = iter(np.arange(0, 100, 0.03))
    now = [0.0]
    monkeypatch.setattr("brickutils.prob._fitting.progress.monotonic", lambda: now[0])
    result = prob.optimize(
        bowl,
        steps=20,
        verbose=True,
        log_progress=True,
        on_step=lambda *_: now.insert(0, next(clock)),
    )
    shown = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert shown == ["1/20:", "8/20:", "15/20:", "20/20:"]
    with open("optimizeProgress.csv", newline="") as file:
        heading, *rows = csv.reader(file)
    assert heading == ["index", "iter", "time", "objective"]
    wanted = [[i, step, 0.03 * step, result.history[step]] for i, step in enumerate([0, 7, 14, 19])]
    np.testing.assert_allclose(np.array(rows, float), wanted)


def test_without_a_stream_each_step_is_an_epoch():
    rule = Scale(0.1)
    prob.optimize(
        bowl, steps=3, opt_method=rule, extensions=[ExponentialDecay(rule.learning_rate, 0.5)]
    )
    assert rule.learning_rate.get_value() == pytest.approx(0.0125)


def regression():
    line = MLP([None], [1, 1], weights_init=Constant(0), biases_init=Constant(0))
    line.initialize()

    def model(x, y):
        with prob.plate("data", 10, batch_size=x.shape[0]):
            noise = prob.param("noise", 1.0, prob.positive)
            outlier = prob.sample(
                "outlier",
                prob.Bernoulli(0.1),
                guide=prob.Bernoulli(logits=prob.param("logit", -3.0)),
            )
            prob.sample("y", prob.Normal(line.apply(x)[:, 0], noise + outlier), obs=y)

    dataset = IndexableDataset({"unused": DATA, "y": LINE, "x": DATA[:, None]})
    return model, DataStream(dataset, iteration_scheme=ShuffledScheme(10, 4))


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"], indirect=True)
def test_a_stream_feeds_arguments_by_name_and_bricks_are_trained(backend, float32, caplog):
    model, stream = regression()
    rule = Adam(0.1)
    decay = ExponentialDecay(rule.learning_rate, 0.985)
    result = prob.optimize(
        model, steps=900, opt_method=rule, data_stream=stream, extensions=[decay]
    )
    found = [result.parameters[name].item() for name in ("/mlp/linear_0.W", "/mlp/linear_0/b")]
    assert found == pytest.approx(np.polyfit(DATA, LINE, 1), abs=0.1)
    assert result.main_loop.algorithm.cost.dtype == "float32"
    assert debug.summary(result).count == 4
    assert "JAX cannot compile" not in caplog.text


def test_the_batch_that_was_looked_at_is_trained_on():
    def model(x):
        prob.factor("echo", x + 0 * prob.param("p", 0.0))

    stream = IterableDataset({"x": iter([1.0, 2.0, 3.0])}).get_example_stream()
    assert prob.optimize(model, steps=3, data_stream=stream, check_gradients=False).history == [
        1,
        2,
        3,
    ]


def test_an_argument_without_a_source_is_refused():
    with pytest.raises(ValueError, match=r"sources \['unused', 'y', 'x'\].*takes \['features'\]"):
        prob.optimize(lambda features: None, data_stream=regression()[1])


def subsampled():
    mean = prob.sample("mean", prob.Normal(0, 1), guide=prob.Normal(prob.param("loc", 0.0), 1))
    with prob.plate("data", 10, 4) as index:
        guide = prob.Bernoulli(logits=prob.param("logits", np.zeros(10))[index])
        z = prob.sample("z", prob.Bernoulli(0.5), guide=guide)
        prob.sample("x", prob.Normal(mean + z, 1), obs=pt.as_tensor(DATA)[index])


@pytest.mark.parametrize("stop", [2, 7])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_resumed_run_is_the_uninterrupted_one(streamed, stop, tmp_path):
    def run(steps, *extensions):
        model, stream = regression() if streamed else (subsampled, None)
        rule = Adam(0.1)
        return prob.optimize(
            model,
            steps=steps,
            opt_method=rule,
            estimator=prob.ELBO(samples=2),
            data_stream=stream,
            extensions=[ExponentialDecay(rule.learning_rate, 0.9), *extensions],
            log_progress=True,
            log_progress_filename=tmp_path / "progress.csv",
            log_progress_throttle=0,
        )

    whole, path = run(12), tmp_path / "run.tar"
    run(stop, Resume(path, save_main_loop=True, after_epoch=False))
    assert set(load_parameters(path)) == set(whole.parameters)
    assert load(path).status["iterations_done"] == stop
    resumed = run(12, Resume(path, after_epoch=False))
    assert resumed.history == whole.history
    np.testing.assert_equal(dict(resumed.parameters), dict(whole.parameters))
    table = np.loadtxt(tmp_path / "progress.csv", delimiter=",", skiprows=1)
    assert table[:, 3].tolist() == whole.history
    assert run(12, Resume(path)).history == whole.history


def test_a_step_with_an_impossible_draw_is_not_applied():
    def model():
        prob.sample("rate", prob.Gamma(2, 1), guide=prob.Normal(prob.param("loc", -9.0), 1))
        bowl()

    with pytest.warns(UserWarning) as caught:
        assert both(prob.optimize(model)) == [3, 1]
    assert "the site 'rate' adds -inf" in str(caught[0].message)


def test_many_scored_sites_compile_quietly(caplog):
    def model():
        guide = prob.Bernoulli(logits=prob.param("logit", 1.0))
        for i in range(34):
            prob.sample(f"z{i}", prob.Bernoulli(0.5), guide=guide)

    assert np.isfinite(prob.optimize(model).history).all()
    assert not caplog.text


def test_an_unused_parameter_decays_too():
    def model():
        prob.param("spare", 2.0)
        bowl()

    result = prob.optimize(model, opt_method="sgd", weight_decay=1, check_gradients=False)
    assert result.parameters["spare"] == pytest.approx(1.8)


def test_starting_values_that_fit_nothing_are_refused():
    def model():
        bowl()
        prob.param("scale", 1.0)

    with pytest.raises(ValueError, match=r"names \['A'\], and the model has none"):
        prob.trace(bowl, parameters={"A": 1.0})
    with pytest.raises(ValueError, match=r"names 'scales'.*'scale' unset"):
        prob.trace(model, parameters={"a": 1.0, "scales": 2.0})
    assert prob.trace(model, parameters={"a": 7.0, "z_guide_loc": 2.0}).evaluate()["a"] == 7

"""Shared variables and generators: on the device, between back ends, and through checkpoints."""

import copy
import gc
import pickle

import jax
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.stats
from pytensor.compile.executor import Function

from brickutils import FinishAfter, GradientDescent, Model, Resume, function, get_rng, grad, scan
from brickutils.algorithms import Adam
from brickutils.debug import NanGuard
from brickutils.engine._backends.jax.residence import OnDevice
from brickutils.engine._variables import storage_of
from tests.training.problems import Do, Regression


def counter():
    value = pytensor.shared(np.array([0.1, 0.2]), "value")
    return value, function([], updates={value: value + 1})


def test_training_keeps_its_state_on_the_device():
    problem, arrays = Regression(Adam()), []

    def look(loop):
        held = [storage_of(x)[0] for x, _ in problem.algorithm.step_rule_updates]
        held += [storage_of(x)[0] for x in problem.model.parameters]
        assert {type(value) for value in held} == {OnDevice}
        arrays.append(held[-1].array)

    problem.run(Do(look, after_batch=True), FinishAfter(after_n_batches=3))
    assert [array.is_deleted() for array in arrays] == [True, True, False]
    assert not jax.config.jax_enable_x64


def test_values_reach_users_as_numpy_arrays_that_later_steps_leave_alone():
    value, step = counter()
    readers = [
        value.get_value,
        lambda: value.get_value(borrow=True),
        lambda: pickle.loads(pickle.dumps(value)).get_value(borrow=True),
        lambda: copy.deepcopy(value).get_value(borrow=True),
        function([], value),
    ]
    seen = [(step(), read())[1] for read in readers]
    step()
    for count, array in enumerate(seen, 1):
        assert type(array) is np.ndarray and array.flags.writeable
        np.testing.assert_allclose(array, [count + 0.1, count + 0.2], rtol=1e-15)
    assert b"brickutils" not in pickle.dumps(value)


def test_a_value_can_be_set_and_written_to():
    value, step = counter()
    step()
    value.set_value(given := np.zeros(3), borrow=True)
    step()
    value.get_value(borrow=True)[0] = 5
    step()
    assert (value.get_value().tolist(), given.tolist()) == ([6, 2, 2], [0, 0, 0])


@pytest.mark.parametrize("other", ["numpy", "numba", "bare PyTensor"])
def test_other_back_ends_share_the_value(other):
    value = pytensor.shared(np.ones(2))
    if other == "bare PyTensor":
        double = pytensor.function([], updates={value: 2 * value}, mode="FAST_COMPILE")
    else:
        double = function([], updates={value: 2 * value}, backend=other)
    step = function([], updates={value: value + 1})
    for run in double, step, double, step, double:
        run()
    assert value.get_value().tolist() == [14, 14]


@pytest.mark.parametrize("way", ["function", "copy", "eval"])
def test_a_plain_function_that_is_compiled_later_reads_the_present_value(way):
    value, step = counter()
    step()
    doubled = 2 * value
    plain = pytensor.function([], doubled, mode="FAST_COMPILE")
    step()
    read = {"function": plain, "eval": lambda: doubled.eval(mode="FAST_COMPILE")}.get(way)
    read = read or plain.copy()
    for count in 2, 3, 4:
        np.testing.assert_allclose(read(), [2 * count + 0.2, 2 * count + 0.4])
        step()
        assert type(storage_of(value)[0]) is OnDevice
    assert type(pickle.loads(pickle.dumps(plain))) is Function


def test_reading_and_setting_a_value_starts_no_search_for_functions(monkeypatch):
    value, step = counter()
    step()
    monkeypatch.setattr(gc, "get_referrers", None)
    value.set_value(value.get_value() + 1)
    step()
    assert value.get_value().tolist() == [3.1, 3.2]


def test_updates_may_swap_share_and_resize():
    a, b, c, d = (pytensor.shared(np.full(2, float(i))) for i in range(4))
    step = function([], a, updates={a: b, b: a, c: b, d: pt.concatenate([d, a])})
    assert [step()[0] for _ in range(3)] == [0, 1, 0]
    assert [x.get_value()[0] for x in (a, b, c)] == [1, 0, 1]
    assert d.get_value().tolist() == [3, 3, 0, 0, 1, 1, 0, 0]


def test_a_function_can_be_pickled():
    value = pytensor.shared(0.1)
    step = function([], value, updates={value: value + 1})
    step()
    twin = pickle.loads(pickle.dumps(step))
    assert [twin(), twin(), step()] == [1.1, 2.1, 1.1]


def test_draws_follow_their_distributions(float32):
    rng, n = get_rng(seed=1), pt.lscalar("n")
    draws = [rng.uniform((n,), 1, 3), rng.normal((n,), 1, 3), rng.binomial((n,), p=0.2)]
    draws += [rng.binomial((n,), 10, 0.2), rng.multinomial((n,), pvals=[0.2, 0, 0.8])]
    uniform, normal, coins, counts, choices = function([n], draws)(20000)
    assert uniform.dtype == normal.dtype == "float32"
    assert scipy.stats.kstest(uniform, scipy.stats.uniform(1, 2).cdf).pvalue > 1e-3
    assert scipy.stats.kstest(normal, scipy.stats.norm(1, 3).cdf).pvalue > 1e-3
    assert [coins.mean(), counts.mean(), counts.var()] == pytest.approx([0.2, 2, 1.6], rel=0.05)
    assert choices.mean(axis=0) == pytest.approx([0.2, 0, 0.8], rel=0.05)


def test_generators_advance_unless_held_and_restart_from_a_seed():
    rng = get_rng(seed=1)
    noise = rng.normal((2,))
    held, draw = function([], noise, no_default_updates=True), function([], noise)
    first, again, same, second = (run().tolist() for run in (held, held, draw, draw))
    rng.seed(1)
    assert first == again == same == draw().tolist() != second


def test_a_loop_draws_anew_at_each_step_and_its_gradient_sees_the_same_draws():
    rng, x = get_rng(seed=1), pt.matrix("x")
    noisy, _ = scan(lambda row: row * rng.normal(row.shape), x)
    run = function([x], [noisy, grad(noisy.sum(), x)])
    (first, gradient), (second, _) = run(np.ones((3, 2))), run(np.ones((3, 2)))
    np.testing.assert_equal(gradient, first)
    assert len(np.unique([first, second])) == 12


def trained(limit, *extensions, noisy=False):
    problem = Regression(Adam(0.1), dims=(3, 2, 2, 2))
    if noisy:
        cost = problem.cost * get_rng(seed=1).uniform(())
        problem.model = Model(cost)
        problem.algorithm = GradientDescent(cost, problem.model.parameters, problem.rule)
    loop = problem.run(*extensions, FinishAfter(after_n_batches=limit))
    return np.concatenate([x.ravel() for x in loop.model.get_parameter_values().values()])


def test_a_run_with_draws_resumes_exactly(tmp_path):
    trained(4, Resume(tmp_path / "run.tar"), noisy=True)
    resumed = trained(7, Resume(tmp_path / "run.tar"), noisy=True)
    np.testing.assert_equal(resumed, trained(7, noisy=True))


def test_a_checkpoint_moves_between_back_ends(tmp_path, monkeypatch):
    for limit, backend in (2, "numpy"), (4, "jax"), (7, "numpy"):
        monkeypatch.setenv("BRICKUTILS_BACKEND", backend)
        resumed = trained(limit, Resume(tmp_path / "run.tar"))
    np.testing.assert_allclose(resumed, trained(7), rtol=1e-9)


def test_nan_guard_skips_a_bad_batch(monkeypatch):
    def run():
        problem = Regression(Adam(0.1))
        problem.data["x"][5] = np.nan
        loop = problem.run(NanGuard("skip"), FinishAfter(after_n_batches=3))
        assert "nonfinite" in loop.log[2]
        return problem.mlp.linear_transformations[0].W.get_value()

    on_jax = run()
    monkeypatch.setenv("BRICKUTILS_BACKEND", "numpy")
    np.testing.assert_allclose(on_jax, run(), rtol=1e-9, equal_nan=False)

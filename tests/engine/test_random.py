import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import config, function, get_dropout_mask, get_rng, grad
from brickutils.bricks import Linear, Random
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.graph import ComputationGraph, apply_noise

N = 20_000


@pytest.mark.parametrize(
    ("method", "arguments", "mean", "variance"),
    [
        ("uniform", {"low": -1, "high": 5}, 2, 3),
        ("normal", {"avg": 2, "std": 0.5}, 2, 0.25),
        ("binomial", {"p": 0.2}, 0.2, 0.16),
        ("binomial", {"n": 10, "p": 0.3}, 3, 2.1),
    ],
)
def test_moments_dtypes_and_fresh_draws(float32, method, arguments, mean, variance):
    draw = function([], getattr(get_rng(seed=1), method)((N,), **arguments))
    sample = draw()
    assert sample.dtype == ("int64" if method == "binomial" else "float32")
    assert_allclose([sample.mean(), sample.var()], [mean, variance], rtol=0.05)
    assert abs(np.corrcoef(sample, draw())[0, 1]) < 0.03


def test_multinomial_gives_one_hot_rows():
    chances = [0.2, 0.0, 0.5, 0.3]
    rows = function([], get_rng(seed=1).multinomial(pvals=np.tile(chances, (N, 1))))()
    assert (rows.sum(axis=1) == 1).all() and not rows[:, 1].any()
    assert_allclose(rows.mean(axis=0), chances, atol=0.015)


def test_sizes_may_be_symbolic_or_left_out():
    x, rng = pt.matrix(), get_rng(seed=1)
    draws = [rng.normal(size) for size in (x.shape, (x.shape[1], 4), x.shape[0], 5, ())]
    draws += [rng.normal(avg=x), rng.binomial(p=x), rng.multinomial(pvals=x[0], n=3), rng.normal()]
    shapes = [value.shape for value in function([x], draws)(np.ones((2, 3)))]
    assert shapes == [(2, 3), (3, 4), (2,), (5,), (), (2, 3), (2, 3), (3,), ()]


def test_a_seed_fixes_the_draws_and_restarts_them():
    streams = [get_rng(seed=seed) for seed in (0, 0, 1)]
    draw = function([], [rng.normal((3,)) for rng in streams for _ in range(2)])
    first = draw()
    assert_array_equal(first[:2], first[2:4])
    assert len(np.unique(first[2:])) == 12
    streams[0].seed()
    streams[1].seed(1)
    assert_array_equal(draw()[:4], first[:2] + first[4:])


def test_gradients_reach_the_mean_and_the_deviation():
    avg, std = pt.scalar(), pt.scalar()
    draw = get_rng(seed=1).normal((), avg, std)
    value, by_avg, by_std = function([avg, std], [draw, *grad(draw, [avg, std])])(1, 2)
    assert_allclose([by_avg, by_std], [1, (value - 1) / 2])


def test_get_rng_returns_a_given_stream_and_refuses_numpys():
    rng = get_rng()
    assert get_rng(rng) is rng
    with pytest.raises(TypeError, match="RandomState"):
        get_rng(np.random.RandomState(1))


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"])
def test_choice_gives_distinct_indices_without_listing_them_all(backend):
    if backend == "jax":
        pytest.importorskip("jax")
    size, count, rng = pt.lscalar(), pt.lscalar(), get_rng(seed=1)
    draws = [rng.choice(size, count), rng.choice(size, 3), rng.choice(10**15, 1)]
    assert [x.type.shape for x in draws] == [(None,), (3,), (1,)]
    draw = function([size, count], draws, backend=backend)
    calls = [draw(6, 6) for _ in range(300)]
    assert all(sorted(whole) == list(range(6)) and len(set(part)) == 3 for whole, part, _ in calls)
    assert_allclose(np.bincount(np.ravel([part for _, part, _ in calls])), 150, rtol=0.2)
    assert len({int(large[0]) for *_, large in calls}) == 300
    with pytest.raises(ValueError, match="count must be from 0 to size"):
        draw(4, 5)


def test_gamma_and_poisson_draws(float32):
    rng = get_rng(seed=1)
    gamma, counts = function([], [rng.gamma((N,), 3), rng.poisson(lam=np.full(N, 3))])()
    assert (gamma.dtype, counts.dtype) == ("float32", "int64")
    assert_allclose([gamma.mean(), gamma.var(), counts.mean(), counts.var()], 3, rtol=0.05)


def test_setting_the_default_seed_again_repeats_all_that_has_no_seed():
    def run(seed):
        config.default_seed = seed
        linear = Linear(2, 2, weights_init=IsotropicGaussian(), use_bias=False)
        linear.initialize()
        noisy = apply_noise(ComputationGraph(linear.W), [linear.W], 1.0).outputs[0]
        draws = [Random().theano_rng.normal((4,)), get_dropout_mask((64,), 0.5), noisy - linear.W]
        return [linear.W.get_value(), *function([], draws)()]

    try:
        first, other, again, once_more = run(3), run(4), run(3), run(3)
    finally:
        del config.default_seed
    np.testing.assert_equal([again, once_more], [first, first])
    assert not any(map(np.array_equal, first, other))

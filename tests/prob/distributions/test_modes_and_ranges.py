"""Modes and perplexities against SciPy, and parameters that are out of range."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from brickutils import function, grad
from brickutils.prob import distributions as dist

GRID = np.linspace(-5, 5, 10_001)


@pytest.mark.parametrize(
    ("fn", "reference"),
    [
        (dist.Normal(1, 2), stats.norm(1, 2)),
        (dist.Laplace(-1, 2), stats.laplace(-1, 2)),
        (dist.LogNormal(1, 0.5), stats.lognorm(0.5, scale=np.e)),
        (dist.Exponential(2), stats.expon(scale=0.5)),
        *((dist.Gamma(a, 2), stats.gamma(a, scale=0.5)) for a in (0.5, 1, 4)),
        *((dist.Beta(*ab), stats.beta(*ab)) for ab in [(2, 5), (1, 3), (3, 1), (0.5, 2), (1, 0.5)]),
        (dist.Bernoulli(0.3), stats.bernoulli(0.3)),
        (dist.Bernoulli(logits=np.log(4)), stats.bernoulli(0.8)),
        (dist.Categorical([1, 6, 3]), stats.rv_discrete(values=(range(3), [0.1, 0.6, 0.3]))),
    ],
    ids=lambda x: type(x).__name__,
)
def test_mode_and_perplexity(fn, reference):
    points = GRID.round(3)
    density = reference.logpmf if hasattr(reference, "pmf") else reference.logpdf
    joint = fn.expand((3, 2)).to_event(1)
    mode, perplexity = function([], [joint.mode, joint.perplexity()])()
    assert_allclose(
        mode, np.full((3, 2), points[density(points).argmax()]), atol=1e-3, strict=False
    )
    assert_allclose(perplexity, [np.exp(reference.entropy()) ** 2] * 3)
    assert mode.shape == (3, 2)


def test_the_other_modes():
    flat = [dist.Uniform(0, 1), dist.Beta(1, 1), dist.Bernoulli(0.5)]
    modes = function([], [fn.mode for fn in (dist.Poisson(2.7), dist.Delta(4), *flat)])()
    assert_allclose(modes, [2, 4, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("make", "bad"),
    [
        (lambda x: dist.Normal(0, x), -1.0),
        (lambda x: dist.Gamma(x, 1), -0.5),
        (lambda x: dist.Beta(2, x), -0.5),
        (lambda x: dist.Uniform(0, x), -1.0),
        (dist.Exponential, -1.0),
        (dist.Poisson, -1.0),
        (dist.Bernoulli, 1.5),
        (dist.Bernoulli, -1.5),
        (dist.Categorical, [-1.0, -2.0]),
    ],
)
def test_a_parameter_out_of_range_gives_no_plausible_number(make, bad):
    with pytest.raises(ValueError, match="must be in"):
        make(bad)
    x = pt.tensor(shape=np.shape(bad))
    assert np.isnan(function([x], make(x).log_prob([0, 1]))(bad)).all()


@pytest.mark.parametrize("make", [lambda a: dist.Gamma(a, 1), lambda a: dist.Beta(a, 2)])
def test_a_second_derivative_of_a_draw_is_refused(make):
    a = pt.scalar()
    slope = grad(make(a).rsample(), a)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        grad(slope, a)


def test_large_counts_keep_their_digits_in_float32(backend):
    x, n = pt.fvector(), np.array([1e4, 1e6, 1e7])
    outputs = [dist.Poisson(x).log_prob(x), dist.Gamma(x, x).log_prob(1)]
    outputs += [dist.Beta(x, x).log_prob(0.5), dist.kl_divergence(*map(dist.Poisson, (x, x + 99)))]
    wanted = [stats.poisson(n).logpmf(n), stats.gamma(n, scale=1 / n).logpdf(1)]
    wanted += [stats.beta(n, n).logpdf(0.5), 99 - n * np.log1p(99 / n)]
    assert {output.dtype for output in outputs} == {"float32"}
    assert_allclose(function([x], outputs)(n.astype("float32")), wanted, rtol=1e-4)


@pytest.mark.parametrize("name", ["Poisson", "Gamma", "Beta"])
def test_float32_agrees_with_float64_on_both_sides_of_the_series(name):
    def values(dtype):
        n, u = pt.col(dtype=dtype), pt.row(dtype=dtype)
        fn, value = {
            "Poisson": (dist.Poisson(2 * u * n), n),
            "Gamma": (dist.Gamma(n, 2 * n), u),
            "Beta": (dist.Beta(n, n), u),
        }[name]
        log_prob = fn.log_prob(value)
        compute = function([n, u], [log_prob, *grad(log_prob.sum(), [u])])
        return compute([[2], [100], [101], [4096]], [[2**-60, 0.125, 0.5, 0.53125, 0.875]])

    for narrow, wide in zip(values("float32"), values("float64"), strict=True):
        assert_allclose(narrow, wide, rtol=1e-4, atol=1e-3)


def test_probabilities_that_were_moved_do_not_saturate():
    x = pt.fmatrix()
    flip = dist.Bernoulli(pt.sigmoid(x).T[::-1].ravel())
    pick = dist.Categorical(pt.special.softmax(x.T, axis=0)[:, 0])
    found = function([x], [flip.log_prob([1, 0]), pick.log_prob([0, 1])])([[200, -300]])
    assert_allclose(found, [[-300, -200], [0, -500]])

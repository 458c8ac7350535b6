"""Values against SciPy's, far into both tails."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from brickutils import function, get_rng
from brickutils.prob import distributions as dist

TAILS = np.array([1e-300, 1e-100, 1e-20, 1e-9, 0.01, 0.3, 0.5, 0.8, 1 - 1e-6, 1 - 1e-15])
# Each row is one set of parameters.
CONTINUOUS = {
    "Exponential": (lambda rate: stats.expon(scale=1 / rate), [[0.1], [3], [1e-7], [3e9]]),
    "Normal": (stats.norm, [[0.1, 0.3], [0, 1], [-40, 1e-3], [1e3, 1e5]]),
    "LogNormal": (lambda m, s: stats.lognorm(s, scale=np.exp(m)), [[0.1, 0.3], [-3, 5], [0, 1e-3]]),
    "Laplace": (stats.laplace, [[0.1, 0.7], [0, 1], [-40, 1e4]]),
    "Uniform": (lambda a, b: stats.uniform(a, b - a), [[0, 0.3], [-4, 7], [0, 1e-9]]),
    "Gamma": (
        lambda a, rate: stats.gamma(a, scale=1 / rate),
        [[0.3, 0.1], [1, 2], [0.01, 1], [7, 1e-4], [201, 3], [1e5, 10]],
    ),
    "Beta": (stats.beta, [[0.3, 0.1], [1, 3], [2, 1], [2.5, 7], [300, 101], [2, 1e5]]),
}


def close(actual, expected, message=""):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-305, err_msg=message)


@pytest.fixture(params=["numpy", "numba", "jax"])
def any_backend(request):
    if request.param == "jax":
        pytest.importorskip("jax")
    return request.param


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name, any_backend):
    oracle, rows = CONTINUOUS[name]
    columns = np.array(rows, float).T
    reference = oracle(*columns)
    parameters, x, q = [pt.vector() for _ in columns], pt.matrix(), pt.col()
    fn = getattr(dist, name)(*parameters)
    outputs = [fn.log_prob(x), fn.cdf(x), fn.icdf(q), fn.mean, fn.variance, fn.stddev, fn.entropy()]
    compute = function([*parameters, x, q], outputs, backend=any_backend)
    chances = np.array([*TAILS, 0, 1, -0.1, 1.1, np.nan])[:, None]
    edges = np.array([-3.0, 0, 1, 2000, np.nan])[:, None] * np.ones(len(rows))
    if name == "Beta":
        # SciPy's own quantile function gives up this far out.
        chances = chances[2:]
    points = np.vstack([reference.ppf(chances[:-5]), reference.isf(chances[:4]), edges])
    points[(points > 0) & (points < 1e-300)] = 1e-300
    expected = {
        "log_prob": reference.logpdf(points),
        "cdf": reference.cdf(points),
        "icdf": reference.ppf(chances),
        "mean": reference.mean(),
        "variance": reference.var(),
        "stddev": reference.std(),
        "entropy": reference.entropy(),
    }
    if name == "Laplace":
        # SciPy takes the logarithm of a density that has underflowed.
        lost = np.isinf(expected["log_prob"])
        expected["log_prob"][lost] = (
            -abs(points - columns[0]) / columns[1] - np.log(2 * columns[1])
        )[lost]
    for key, actual in zip(expected, compute(*columns, points, chances), strict=True):
        close(actual, expected[key], key)


def test_discrete_distributions(any_backend):
    rate, probs, k = pt.vector(), pt.vector(), pt.col()
    rates, chances = np.array([0, 1e-9, 0.3, 40, 1e4]), np.array([0, 1e-200, 0.3, 1 - 1e-12, 1])
    counts = np.array([-1, 0, 0.3, 1, 2, 17.5, 40, 150, 9000, 10500, np.nan])[:, None]
    pairs = [
        (dist.Poisson(rate), stats.poisson(rates)),
        (dist.Bernoulli(probs), stats.bernoulli(chances)),
    ]
    outputs = [x for fn, _ in pairs for x in (fn.log_prob(k), fn.cdf(k), fn.mean, fn.variance)]
    expected = [x for _, s in pairs for x in (s.logpmf(counts), s.cdf(counts), s.mean(), s.var())]
    outputs.append(pairs[1][0].entropy())
    expected.append(-special.xlogy(chances, chances) - special.xlog1py(1 - chances, -chances))
    # SciPy rounds 1 - p before it takes the logarithm.
    expected[4][1] = special.log1p(-chances)
    results = function([rate, probs, k], outputs, backend=any_backend)(rates, chances, counts)
    for number, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        close(actual, wanted, f"output {number}")


def test_bernoulli_by_logits():
    logits = np.array([-np.inf, -700, -30, 0.1, 30, 700, np.inf])
    fn = dist.Bernoulli(logits=logits)
    log_probs, variance = function([], [fn.log_prob([[0], [1]]), fn.variance])()
    close(log_probs, special.log_expit([-logits, logits]))
    close(variance, special.expit(logits) * special.expit(-logits))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bernoulli_by_logits_is_exact_in_a_kernel(dtype):
    x = pt.vector(dtype=dtype)
    logits = np.array([*np.linspace(-80, 80, 4001), -np.inf, np.inf, np.nan], dtype)
    log_prob = function([x], dist.Bernoulli(logits=x).log_prob(1), backend="numba")(logits)
    assert_allclose(log_prob, special.log_expit(logits.astype(float)), rtol=4 * np.finfo(dtype).eps)


def test_python_numbers_keep_all_their_digits():
    results = function([], [dist.Normal(0.1, 0.3).log_prob(0.7), dist.Gamma(3, 7).entropy()])()
    expected = [stats.norm(0.1, 0.3).logpdf(0.7), stats.gamma(3, scale=1 / 7).entropy()]
    assert_allclose(results, expected, rtol=1e-14)


def test_large_concentrations_do_not_cancel():
    a = np.array([1e7, 1e12])
    outputs = [
        dist.Gamma(a, 1).entropy(),
        dist.Beta(1, a).log_prob(1 / a),
        dist.Beta(1, a).entropy(),
    ]
    gamma_entropy, log_prob, beta_entropy = function([], outputs)()
    close(gamma_entropy, stats.gamma(a).entropy())
    close(log_prob, np.log(a) + (a - 1) * np.log1p(-1 / a))
    close(beta_entropy, 1 - 1 / a - np.log(a))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_draws_follow_the_distribution(name):
    oracle, rows = CONTINUOUS[name]
    rows = [row for row in rows if row not in ([0.01, 1], [0.3, 0.1])]
    fn = getattr(dist, name)(*np.array(rows).T)
    draws = function([], fn.sample((4000,), get_rng(seed=1)))()
    for row, column in zip(rows, draws.T, strict=True):
        assert stats.kstest(column, oracle(*row).cdf).pvalue > 1e-3


@pytest.mark.parametrize("fn", [dist.Gamma(0.05, 1), dist.Beta(0.05, 1)], ids=["Gamma", "Beta"])
def test_draws_with_a_small_concentration(fn):
    logarithms = np.log(function([], fn.sample(20_000, get_rng(seed=1)))())
    assert stats.kstest(function([], fn.cdf(np.exp(logarithms)))(), "uniform").pvalue > 1e-3


def test_discrete_draws(any_backend):
    rng, rate = get_rng(seed=1), pt.scalar()
    fns = [dist.Poisson(rate), dist.Bernoulli(logits=-rate), dist.Bernoulli([0, 1])]
    draws = [fn.sample(40_000, rng) for fn in fns]
    counts, flips, sure = function([rate], draws, backend=any_backend)(1.5)
    assert counts.dtype == flips.dtype == "float64" and (sure == [0, 1]).all()
    moments = [counts.mean(), counts.var(), flips.mean()]
    assert_allclose(moments, [1.5, 1.5, special.expit(-1.5)], rtol=0.04)

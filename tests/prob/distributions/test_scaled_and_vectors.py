"""HalfNormal, StudentT, MultivariateNormal and Dirichlet against SciPy."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from brickutils import function, get_rng, grad, prob
from brickutils.prob import kl_divergence

COVARIANCE = np.array([[2, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 0.5]])
LOC, POINTS = np.array([1.0, -2, 0.5]), np.random.default_rng(0).normal(size=(4, 3))
MATRICES = {
    "covariance_matrix": COVARIANCE,
    "precision_matrix": np.linalg.inv(COVARIANCE),
    "scale_tril": np.linalg.cholesky(COVARIANCE),
}


def check(pairs, rtol=1e-8):
    found = function([], [x for x, _ in pairs])()
    for number, (actual, (_, expected)) in enumerate(zip(found, pairs, strict=True)):
        assert_allclose(actual, expected, rtol=rtol, atol=1e-300, err_msg=f"pair {number}")


@pytest.mark.parametrize(
    ("make", "oracle", "rows"),
    [
        (prob.HalfNormal, lambda s: stats.halfnorm(scale=s), [[0.3], [1e4]]),
        (prob.StudentT, stats.t, [[1.5, 0, 1], [3, -2, 0.3], [101, 1, 2], [1e7, 0, 1]]),
    ],
)
def test_scalars(make, oracle, rows):
    columns = np.array(rows, float).T
    fn, exact = make(*columns), oracle(*columns)
    q = np.array([1e-7, 0.004, 0.3, 0.5 + 1e-5, 0.8, 1 - 1e-6])[:, None]
    x = np.vstack([exact.ppf(q), np.array([[-30], [0], [np.nan]]) * np.ones(len(rows))])
    pairs = [(fn.log_prob(x), exact.logpdf(x)), (fn.cdf(x), exact.cdf(x))]
    pairs += [(fn.icdf(q), exact.ppf(q)), (fn.icdf([[0], [1], [2]]), exact.ppf([[0], [1], [2]]))]
    pairs += [(fn.mean, exact.mean()), (fn.variance, exact.var()), (fn.entropy(), exact.entropy())]
    check(pairs)
    draws = function([], fn.sample(3000, get_rng(seed=1)))()
    assert stats.kstest(exact.cdf(draws), "uniform").pvalue.min() > 1e-3


def test_cauchy_far_out_and_at_the_centre():
    fn, x = prob.StudentT(1), pt.as_tensor_variable(np.array([0, 1e-3, 2.0])).copy()
    slope = grad(fn.cdf(x).sum(), x)
    far = (fn.log_prob(1e200), -np.log(np.pi) - 400 * np.log(10))
    check([far, (fn.mean, np.nan), (slope, stats.cauchy.pdf([0, 1e-3, 2]))])


@pytest.mark.parametrize("name", MATRICES)
def test_multivariate_normal(name):
    fn = prob.MultivariateNormal(LOC, **{name: MATRICES[name]})
    exact = stats.multivariate_normal(LOC, COVARIANCE)
    pairs = [(fn.log_prob(POINTS), exact.logpdf(POINTS)), (fn.entropy(), exact.entropy())]
    pairs += [(getattr(fn, key), matrix) for key, matrix in MATRICES.items()]
    check([*pairs, (fn.variance, COVARIANCE.diagonal())])


def test_a_batch_of_covariances():
    both = np.stack([COVARIANCE, 2 * np.eye(3)])
    fn = prob.MultivariateNormal(LOC, both).expand((4, 2))
    expected = [stats.multivariate_normal(LOC, x).logpdf(POINTS) for x in both]
    check([(fn.log_prob(POINTS[:, None]), np.transpose(expected))])
    draws = function([], fn.sample(3000, get_rng(seed=1)))().reshape(-1, 2, 3)
    assert_allclose([np.cov(draws[:, i].T) for i in range(2)], both, atol=0.08)
    assert_allclose(draws.mean(axis=0), [LOC, LOC], atol=0.05)


def test_dirichlet():
    a, x = np.array([0.3, 2, 500]), special.softmax(POINTS, axis=1)
    fn, exact = prob.Dirichlet(a), stats.dirichlet(a)
    pairs = [(fn.log_prob(x), exact.logpdf(x.T)), (fn.entropy(), exact.entropy())]
    pairs += [(fn.mean, exact.mean()), (fn.variance, exact.var())]
    pairs += [(fn.log_prob([[0.5, 0.6, 0.1], [0.5, 0.6, -0.1]]), [-np.inf] * 2)]
    check([*pairs, (prob.Dirichlet([2, 3, 1]).mode, [1 / 3, 2 / 3, 0])])
    draws = function([], fn.sample(3000, get_rng(seed=1)))()
    assert stats.kstest(stats.beta(a, a.sum() - a).cdf(draws), "uniform").pvalue.min() > 1e-3


def test_draws_have_the_gradients_of_their_means():
    a, rng = pt.as_tensor_variable(np.array([0.5, 2, 12])).copy(), get_rng(seed=1)
    costs = [
        prob.Dirichlet(a).rsample(20_000, rng)[:, 0].mean(),
        (prob.StudentT(a[2], a[0], a[1]).rsample(20_000, rng) ** 2).mean(),
        prob.HalfNormal(a).rsample(20_000, rng).mean(axis=0).sum(),
        (prob.MultivariateNormal(0, pt.diag(a)).rsample(20_000, rng) ** 2).mean(axis=0).sum(),
    ]
    slopes = [np.array([14, -0.5, -0.5]) / 14.5**2, [1, 4.8, -0.08], [np.sqrt(2 / np.pi)] * 3, 1]
    check([(grad(cost, a), slope) for cost, slope in zip(costs, slopes, strict=True)], rtol=0.08)


def test_divergences():
    half, t = (prob.HalfNormal(0.7), stats.halfnorm(scale=0.7)), (prob.StudentT(7), stats.t(7))
    gamma, normal = (
        (prob.Gamma(2, 3), stats.gamma(2, scale=1 / 3)),
        (prob.Normal(1, 2), stats.norm(1, 2)),
    )
    others = [(prob.HalfNormal(2), stats.halfnorm(scale=2)), (prob.Exponential(1), stats.expon())]
    pairs = []
    for (p, a), (q, b) in [
        *((half, x) for x in (*others, gamma, normal)),
        (gamma, half),
        (t, normal),
    ]:
        parts = integrate.tanhsinh(
            lambda x, a=a, b=b: a.pdf(x) * (a.logpdf(x) - b.logpdf(x)), *a.support()
        )
        pairs.append((kl_divergence(p, q), parts.integral))
    infinite = [(normal[0], half[0]), (prob.StudentT(1), normal[0]), (t[0], gamma[0])]
    pairs += [(kl_divergence(p, q), np.inf) for p, q in infinite]
    betas = function([], kl_divergence(prob.Beta(2, 0.5), prob.Beta(3, 4)))()
    pairs.append((kl_divergence(prob.Dirichlet([2, 0.5]), prob.Dirichlet([3, 4])), betas))
    full, plain = prob.MultivariateNormal(LOC, COVARIANCE), prob.Normal(np.zeros(3), 1).to_event(1)
    inverse, volume = np.linalg.inv(COVARIANCE), np.linalg.slogdet(COVARIANCE)[1]
    pairs.append((kl_divergence(full, plain), (COVARIANCE.trace() + LOC @ LOC - 3 - volume) / 2))
    back = (inverse.trace() + LOC @ inverse @ LOC - 3 + volume) / 2
    pairs += [
        (kl_divergence(p, full), back) for p in (plain, prob.MultivariateNormal(0, np.eye(3)))
    ]
    check(pairs, rtol=1e-7)


def test_mistakes_are_named():
    for matrix in ([[1, 2], [2, 1]], [[1, 0], [0.5, 1]]):
        with pytest.raises(ValueError, match="must be in positive_definite"):
            prob.MultivariateNormal([0, 0], matrix)
    with pytest.raises(ValueError, match="must be in lower_cholesky"):
        prob.MultivariateNormal(LOC, scale_tril=COVARIANCE)
    with pytest.raises(ValueError, match=r"got \(2,\) and \(3, 3\)"):
        prob.MultivariateNormal([0, 0], COVARIANCE)
    with pytest.raises(ValueError, match="Pass one of"):
        prob.MultivariateNormal(LOC)
    with pytest.raises(ValueError, match="for each class"):
        prob.Dirichlet(1)
    matrix = pt.matrix()
    log_prob = function([matrix], prob.MultivariateNormal(0, matrix).log_prob([0, 0]))
    assert np.isnan(log_prob([[1, 2], [2, 1]]))


def test_matrices_can_be_parameters():
    for constraint, name in [
        (prob.positive_definite, "covariance_matrix"),
        (prob.lower_cholesky, "scale_tril"),
    ]:
        check([(prob.param("matrix", MATRICES[name], constraint), MATRICES[name])])


def test_float32_stays_float32(float32):
    a = np.array([3e5, 1e5, 6e5])
    fns = [
        prob.HalfNormal(1),
        prob.StudentT(3),
        prob.MultivariateNormal(LOC, COVARIANCE),
        prob.Dirichlet(a),
    ]
    for fn in fns:
        results = [
            fn.log_prob(fn.rsample()),
            fn.rsample(),
            fn.entropy(),
            fn.mean,
            fn.mode,
            fn.variance,
        ]
        results += [] if fn.event_shape else [fn.cdf(1), fn.icdf(0.3), kl_divergence(fn, fns[0])]
        assert {x.dtype for x in results} == {"float32"}
    check([(fns[3].log_prob(a / a.sum()), stats.dirichlet(a).logpdf(a / a.sum()))], rtol=1e-5)


def test_the_back_ends_agree(caplog):
    a, matrix, x = pt.vector(), pt.matrix(), pt.matrix()
    fns = [
        prob.HalfNormal(a),
        prob.StudentT(a, a, a),
        prob.Dirichlet(a),
        prob.MultivariateNormal(a, matrix),
    ]
    outputs = [fn.log_prob(x) for fn in fns]
    outputs += [fn.entropy() for fn in fns]
    given = [0.3, 2, 50], COVARIANCE, special.softmax(POINTS, axis=1)
    expected, *others = (
        function([a, matrix, x], outputs, backend=name)(*given)
        for name in ("numpy", "numba", "jax")
    )
    for number, (value, *found) in enumerate(zip(expected, *others, strict=True)):
        assert_allclose(found, [value] * 2, rtol=1e-8, equal_nan=False, err_msg=f"output {number}")
    # JAX would say if it had left the work to NumPy.
    assert not caplog.text

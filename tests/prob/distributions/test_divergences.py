"""Divergences and derived entropies against quadrature and sums."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from brickutils import function, grad
from brickutils.prob import distributions as dist
from brickutils.prob.distributions import kl_divergence, register_kl

P = {
    "Exponential": ((1.3,), stats.expon(scale=1 / 1.3)),
    "Normal": ((0.3, 0.7), stats.norm(0.3, 0.7)),
    "LogNormal": ((0.3, 0.4), stats.lognorm(0.4, scale=np.exp(0.3))),
    "Laplace": ((0.3, 0.7), stats.laplace(0.3, 0.7)),
    "Uniform": ((0.1, 0.7), stats.uniform(0.1, 0.6)),
    "Gamma": ((2.3, 1.7), stats.gamma(2.3, scale=1 / 1.7)),
    "Beta": ((2.3, 1.7), stats.beta(2.3, 1.7)),
}
Q = {
    "Exponential": ((0.6,), stats.expon(scale=1 / 0.6)),
    "Normal": ((-0.2, 1.1), stats.norm(-0.2, 1.1)),
    "LogNormal": ((-0.2, 1.1), stats.lognorm(1.1, scale=np.exp(-0.2))),
    "Laplace": ((-0.2, 1.1), stats.laplace(-0.2, 1.1)),
    "Uniform": ((-0.5, 1.5), stats.uniform(-0.5, 2)),
    "Gamma": ((1.4, 0.6), stats.gamma(1.4, scale=1 / 0.6)),
    "Beta": ((1.4, 3.1), stats.beta(1.4, 3.1)),
}
PAIRS = [(p, q) for p in P for q in ("Exponential", "Normal", "Uniform", "Gamma", "Beta")]
PAIRS += [("Normal", "Laplace"), ("Laplace", "Laplace"), ("LogNormal", "LogNormal")]


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_continuous_pairs(p, q):
    (p_arguments, p_oracle), (q_arguments, q_oracle) = P[p], Q[q]
    divergence = kl_divergence(getattr(dist, p)(*p_arguments), getattr(dist, q)(*q_arguments))
    (low, high), (q_low, q_high) = p_oracle.support(), q_oracle.support()
    expected = np.inf
    if q_low <= low and high <= q_high:
        knots = np.unique(np.clip([-60, -0.2, 0.3, 60], low + 1e-15, high - 1e-15))
        parts = integrate.tanhsinh(
            lambda x: p_oracle.pdf(x) * (p_oracle.logpdf(x) - q_oracle.logpdf(x)),
            knots[:-1],
            knots[1:],
        )
        expected = parts.integral.sum()
    assert_allclose(function([], divergence)(), expected, rtol=1e-8)


def test_uniforms_at_and_beyond_the_bounds():
    p = dist.Uniform([0, -1], [1, 0.5])
    others = [dist.Beta(2, 2), dist.Gamma(2, 1), dist.Exponential(1), dist.Uniform(0, 1)]
    results = function([], [kl_divergence(p, q) for q in others])()
    assert_allclose(results, [[x, np.inf] for x in (2 - np.log(6), 1.5, 0.5, 0)])


def test_discrete_pairs():
    k = np.arange(80)[:, None]
    a, b = np.array([0, 0.3, 1, 0.3, 0]), np.array([0.4, 0.6, 0.4, 0, 0])
    pairs = [
        (dist.Bernoulli(a), dist.Bernoulli(b), stats.bernoulli(a), stats.bernoulli(b)),
        (dist.Poisson(a), dist.Poisson(b), stats.poisson(a), stats.poisson(b)),
        (dist.Bernoulli(a), dist.Poisson(b), stats.bernoulli(a), stats.poisson(b)),
    ]
    for p, q, p_oracle, q_oracle in pairs:
        expected = special.rel_entr(p_oracle.pmf(k), q_oracle.pmf(k)).sum(axis=0)
        assert_allclose(function([], kl_divergence(p, q))(), expected)
    rows = np.array([[0, 0.2, 0.8], [0.5, 0.1, 0.4]])
    divergence = kl_divergence(dist.Categorical(rows[:, None]), dist.Categorical(rows))
    assert_allclose(function([], divergence)(), special.rel_entr(rows[:, None], rows).sum(axis=-1))


@pytest.mark.parametrize("name", ["Exponential", "Normal", "Gamma", "Beta"])
def test_the_family_derives_entropy_and_divergence(name):
    kind, (arguments, oracle) = getattr(dist, name), P[name]
    p, q = kind(*arguments).expand((2,)), kind(*Q[name][0])
    outputs = [dist.ExponentialFamily.entropy(p), p._divergence_to(q), kl_divergence(p, q)]
    entropy, derived, registered = function([], outputs)()
    assert_allclose(entropy, [oracle.entropy()] * 2)
    assert_allclose(derived, registered)


def test_derived_formulas_have_gradients_and_broadcast():
    rate = pt.col()
    p = dist.Exponential(rate)
    divergence = kl_divergence(p, dist.Exponential([1, 3]))
    outputs = [grad(p.entropy().sum(), rate), grad(divergence.sum(), rate)]
    rates = np.array([[0.5], [2]])
    assert_allclose(function([rate], outputs)(rates), [-1 / rates, 2 / rates - 4 / rates**2])


def test_events_and_points():
    p, q = dist.Normal([1, 2], 1).to_event(), dist.Normal(np.zeros((3, 2)), 1).to_event(1)
    outputs = [kl_divergence(p, q), kl_divergence(dist.Delta(2.0), dist.Exponential(1))]
    summed, point = function([], outputs)()
    assert_allclose([*summed, point], [2.5, 2.5, 2.5, 2])
    with pytest.raises(ValueError, match="to_event"):
        kl_divergence(p, dist.Normal(0, 1))


def test_a_registered_rule_wins_for_a_subclass():
    class Mine(dist.Poisson):
        pass

    with pytest.raises(NotImplementedError, match="register_kl"):
        kl_divergence(Mine(1), dist.Normal(0, 1))
    register_kl(Mine, dist.Normal)(lambda p, q: p.rate + q.loc)
    assert function([], kl_divergence(Mine(1), dist.Normal(2, 1)))() == 3

"""The automatic guide, against posteriors that have a closed form."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from brickutils import ExponentialDecay, prob, scan
from brickutils.algorithms import Adam

RNG = np.random.default_rng(0)
X = RNG.normal(size=100)
Y = 3 * X + 10 + RNG.normal(size=100)


def fitted(model, steps=300, rate=0.1):
    rule = Adam(rate, beta2=0.95)
    decay = ExponentialDecay(rule.learning_rate, 0.02 ** (1 / max(steps, 1)))
    with pytest.warns(UserWarning, match="no guide"):
        return prob.optimize(
            model, steps=steps, opt_method=rule, estimator=prob.ELBO(32), extensions=[decay]
        ).parameters


def test_a_regression_with_unknown_noise():
    def model():
        weights = prob.sample("w", prob.Normal(np.zeros(2), 10).to_event(1))
        precision = prob.sample("precision", prob.Gamma(2, 2))
        with prob.plate("data", 100):
            prob.sample("y", prob.Normal(weights[0] * X + weights[1], precision**-0.5), obs=Y)

    # The best independent guide, by coordinate ascent.
    design, expected = np.c_[X, np.ones(100)], 1.0
    for _ in range(50):
        information = expected * design.T @ design + np.eye(2) / 100
        mean, variance = (
            np.linalg.solve(information, expected * Y @ design),
            1 / information.diagonal(),
        )
        squares = ((Y - design @ mean) ** 2).sum() + (design**2 @ variance).sum()
        expected = (2 + 50) / (2 + squares / 2)
    found = fitted(model, 400, rate=0.3)
    assert found["w_guide_loc"] == pytest.approx(mean, abs=0.03)
    assert found["w_guide_scale"] == pytest.approx(variance**0.5, rel=0.15)
    assert np.exp(found["precision_guide_loc"]) == pytest.approx(expected, rel=0.05)


def test_positive_and_bounded_supports_and_a_distant_prior():
    def model():
        rate = prob.sample("rate", prob.Gamma(2, 1))
        percent = prob.sample("percent", prob.Uniform(0, 100))
        height = prob.sample("height", prob.Normal(1700, 1))
        with prob.plate("data", 100):
            prob.sample("wait", prob.Exponential(rate), obs=Y)
            prob.sample("coin", prob.Bernoulli(percent / 100), obs=X > 0.5)
            prob.sample("tall", prob.Normal(height, 1), obs=1701 + X)

    found = fitted(model)
    heads = (X > 0.5).sum()
    for name, exact, to_value in [
        ("rate", stats.gamma(102, scale=1 / (1 + Y.sum())), np.exp),
        ("percent", stats.beta(1 + heads, 101 - heads), special.expit),
        ("height", stats.norm(1700 + (1 + X).sum() / 101, 101**-0.5), np.asarray),
    ]:
        guide = stats.norm(found[f"{name}_guide_loc"], found[f"{name}_guide_scale"])
        chances = [0.16, 0.5, 0.84]
        wanted = pytest.approx(exact.ppf(chances), abs=0.25 * exact.std())
        assert to_value(guide.ppf(chances)) == wanted, name


def test_it_starts_narrow_at_the_centre_of_the_prior():
    def model():
        prob.sample("wide", prob.Normal([5, -5], 100))
        prob.sample("tight", prob.Laplace(0, 1e-3))
        prob.sample("vague", prob.LogNormal(1, 50))
        with prob.plate("data", 5, 2):
            prob.sample("local", prob.Normal(np.arange(3), 1).to_event(1))

    found = fitted(model, steps=0)
    assert found["wide_guide_loc"].tolist() == [5, -5]
    assert found["wide_guide_scale"] == pytest.approx([0.1, 0.1])
    assert found["tight_guide_scale"] == pytest.approx(0.1 * stats.laplace(0, 1e-3).std())
    assert found["vague_guide_loc"] == 1
    assert found["local_guide_loc"].tolist() == [[0, 1, 2]] * 5


def test_entries_never_share_their_parameters():
    def weights(x):
        prob.sample("w", prob.Normal(pt.zeros(x.shape[1]), 1).to_event(1))

    def streamed(x):
        with prob.plate("data", 100, batch_size=x.shape[0]):
            prob.sample("w", prob.Normal(0, 1))

    def walk(x):
        scan(lambda last: prob.sample("w", prob.Normal(last, 1)), None, pt.zeros(()), n_steps=3)

    for model in (weights, streamed, walk):
        with pytest.raises(ValueError, match=r"site 'w': an automatic guide.*guide="):
            prob.ELBO()(model, pt.matrix("x"))

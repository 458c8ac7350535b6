"""Score functions reach all that a draw affects. The oracle sums over every draw there is."""

import itertools

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special

from brickutils import Model, function, grad, prob, scan

LOGITS = np.array([0.5, -0.5, 0.2])
WEIGHTS = np.array([1.0, -2.0, 4.0])
MIXER = np.arange(9.0).reshape(3, 3) / 4


def mean_gradient(model, calls=150):
    """Weigh the gradient at each draw by its chance. The prior is the guide, so rewards remain."""
    cost = prob.ELBO(avg_baselines=False)(model)
    (logits,) = Model(cost).parameters
    step = function([], [logits.tag.draw, -grad(cost, logits)])
    seen = {tuple(draw): gradient for draw, gradient in (step() for _ in range(calls))}
    assert len(seen) == 8
    return sum(chance(draw, LOGITS) * gradient for draw, gradient in seen.items())


def chance(draw, logits):
    return special.expit(np.where(draw, logits, -logits)).prod()


def exact_gradient(reward):
    def expected(logits):
        draws = map(np.array, itertools.product([0, 1], repeat=3))
        return sum(chance(z, logits) * np.sum(reward(z)) for z in draws)

    return [(expected(LOGITS + h) - expected(LOGITS - h)) / 2e-6 for h in 1e-6 * np.eye(3)]


REWARDS = {
    "own": lambda z, xp: WEIGHTS * z,
    "reversed": lambda z, xp: WEIGHTS * z[::-1],
    "rolled": lambda z, xp: WEIGHTS * xp.roll(z, 1, 0),
    "centred": lambda z, xp: WEIGHTS * (z - z.mean()),
    "running": lambda z, xp: WEIGHTS * xp.cumsum(z, 0),
    "picked": lambda z, xp: WEIGHTS * z[np.array([2, 0, 1])],
    "multiplied": lambda z, xp: xp.dot(MIXER, z),
    "pairs": lambda z, xp: (z[:, None] * z * MIXER).sum(axis=1),
    "shape": lambda z, xp: WEIGHTS * xp.ones(5)[: z.sum().astype("int64")].shape[0],
}


@pytest.mark.parametrize("name", REWARDS)
def test_an_element_answers_for_its_effect_on_the_others(name):
    def model():
        logits = prob.param("logits", LOGITS)
        coin = prob.Bernoulli(logits=logits)
        with prob.plate("data", 3):
            logits.tag.draw = z = prob.sample("z", coin, guide=coin)
            prob.factor("reward", REWARDS[name](z, pt))

    wanted = exact_gradient(lambda z: REWARDS[name](z, np))
    assert mean_gradient(model) == pytest.approx(wanted, abs=1e-6)


def test_a_masked_step_of_a_loop_answers_for_its_effect_on_later_sites():
    def model():
        logits = prob.param("logits", LOGITS)

        def step(logit, mask):
            coin = prob.Bernoulli(logits=logit)
            return prob.sample("z", coin, guide=coin, mask=mask)

        logits.tag.draw, _ = scan(step, [logits, pt.as_tensor([1, 0, 1])])
        prob.factor("reward", WEIGHTS * logits.tag.draw)

    assert mean_gradient(model) == pytest.approx(exact_gradient(lambda z: WEIGHTS * z), abs=1e-6)


def test_a_network_on_each_element_keeps_the_weights_apart():
    def model():
        logits = prob.param("logits", LOGITS)
        coin = prob.Bernoulli(logits=logits)
        with prob.plate("data", 3):
            logits.tag.draw = z = prob.sample("z", coin, guide=coin)
            hidden = pt.special.softmax(pt.as_tensor(MIXER)[z.astype("int64")] @ MIXER, axis=-1)
            prob.factor("reward", hidden[:, 1:].sum(axis=1))

    cost = prob.ELBO(avg_baselines=False)(model)
    (logits,) = Model(cost).parameters
    z, gradient = function([], [logits.tag.draw, -grad(cost, logits)])()
    own = special.softmax(MIXER[z.astype(int)] @ MIXER, axis=-1)[:, 1:].sum(axis=1)
    assert gradient == pytest.approx(own * (z - special.expit(LOGITS)))


@pytest.mark.parametrize("use", [pt.sum, lambda k: k[::-1], lambda k: pt.cumsum(k, -1)])
def test_the_values_of_an_enumerated_site_are_not_taken_for_one_draw(use):
    def model():
        with prob.plate("data", 3):
            k = prob.sample("k", prob.Bernoulli(0.3), infer={"enumerate": "parallel"})
            prob.sample("x", prob.Normal(use(k), 1), obs=WEIGHTS)

    with pytest.raises(ValueError, match=r"site 'x'.*value of 'k', which is enumerated"):
        prob.trace(model)

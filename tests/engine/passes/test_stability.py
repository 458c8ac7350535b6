"""Logarithms of exponentials, against the same expression in a range where nothing underflows."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.special
from numpy.testing import assert_allclose
from pytensor.tensor.special import softmax

from brickutils import function, grad, scan
from brickutils.bricks import LayerNormalization
from brickutils.engine._interpreter import Interpreter

ROWS, LABELS = np.arange(2), np.array([0, 1])
# These saturate float32, and not float64 but for one minus the logistic.
LOGITS = np.array([[-200, 0, 200], [150, -120, 1]])
EXPRESSIONS = {
    "softmax": lambda x: pt.log(softmax(x, axis=-1).copy()) * np.float32([1, 0, 2]),
    "labels": lambda x: pt.log(softmax(x, axis=-1)[ROWS, LABELS]),
    "rows twice": lambda x: pt.log(softmax(x, axis=-1)[np.array([1, 1, 0])]),
    "flat labels": lambda x: pt.log(softmax(x, axis=-1).flatten()[3 * ROWS + LABELS]),
    "turned": lambda x: pt.log(softmax(x, axis=0).T[0]),
    "used again": lambda x: pt.log((p := softmax(x, axis=1))[ROWS, LABELS]) + (p**2).sum(1),
    "entropy": lambda x: (p := softmax(x, axis=1)) * pt.log(p),
    "in a loop": lambda x: scan(lambda row, y: pt.log(softmax(row, axis=0)[y]), [x, LABELS])[0],
    "logistic": lambda x: pt.log(pt.sigmoid(x).reshape((-1,))),
    "by hand": lambda x: pt.log(1 / (1 + pt.exp(-x))),
    "softplus": lambda x: pt.log(1 + pt.exp(x)) + 2 * pt.log1p(pt.exp(x)),
    "log-sum-exp": lambda x: x - pt.log(pt.exp(x).sum(axis=1, keepdims=True)),
    "over all": lambda x: pt.logsumexp(x),
    "of constants": lambda x: pt.log(softmax(LOGITS.astype(x.dtype), axis=1)) + x,
    "of two": lambda x: pt.logaddexp(x, 2 * x),
}


def with_slope(expression, x):
    return [value := expression(x), grad(value.sum(), x)]


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_float32_gives_what_float64_does_as_written(name):
    x, wide = pt.fmatrix(), pt.dmatrix()
    compiled = function([x], with_slope(EXPRESSIONS[name], x))
    for logits in LOGITS, LOGITS / 100:
        plain = Interpreter({wide: logits.astype("d")})
        expected = [plain[y] for y in with_slope(EXPRESSIONS[name], wide)]
        for found, value in zip(compiled(logits.astype("f")), expected, strict=True):
            assert_allclose(found, value, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("logistic", [pt.sigmoid, lambda x: 1 / (1 + pt.exp(-x))])
@pytest.mark.parametrize(
    "log_of_rest",
    [
        lambda p: pt.log(1 - p),
        lambda p: pt.log1p(-p),
        lambda p: pt.log(pt.ones_like(p) - p),
        lambda p: pt.log(pt.ones(3) - p),
    ],
)
def test_a_binary_cross_entropy(logistic, log_of_rest):
    def likelihood(x):
        p = logistic(x)[::-1]
        return (0.25 * pt.log(p) + 0.75 * log_of_rest(p))[::-1]

    x = pt.dmatrix()
    value, slope = function([x], with_slope(likelihood, x))(logits := LOGITS * 5.0)
    assert_allclose(value, -0.25 * np.logaddexp(0, -logits) - 0.75 * np.logaddexp(0, logits))
    assert_allclose(slope, 0.25 - (1 + np.tanh(logits / 2)) / 2)


def test_small_numbers_and_infinities():
    x = pt.dmatrix()
    assert_allclose(function([x], [pt.log(1 + x), pt.exp(x) - 1])([[1e-30]]), 1e-30)
    totals = function([x], pt.log(pt.exp(x).sum(axis=1)))(
        [[-np.inf] * 2, [-np.inf, 3], [np.inf, 0]]
    )
    assert totals.tolist() == [-np.inf, 3, np.inf]


def test_a_softmax_by_hand():
    def by_hand(x):
        return pt.exp(x) / pt.exp(x).sum(axis=1, keepdims=True)

    x = pt.fmatrix()
    outputs = [by_hand(x), pt.log(by_hand(x)), pt.log(by_hand(x - x.max(axis=1, keepdims=True)))]
    found = function([x], outputs)([[0, 200]])
    assert_allclose(found, [[[0, 1]], [[-200, 0]], [[-200, 0]]])


IN_STEPS = {name: f for name, f in EXPRESSIONS.items() if name != "in a loop"} | {
    "complement": lambda x: pt.log(1 - pt.sigmoid(x)),
    "near one": lambda x: pt.log(1 + np.float32(1e-30) * x) * np.float32(1e30),
}


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("name", IN_STEPS)
def test_a_step_is_as_stable_as_a_graph_without_a_loop(name, depth):
    def looped(x, depth=depth):
        return scan(lambda y: looped(y, depth - 1), x[None])[0][0] if depth else IN_STEPS[name](x)

    x = pt.fmatrix()
    found, expected = (
        function([x], with_slope(f, x))(LOGITS.astype("float32")) for f in (looped, IN_STEPS[name])
    )
    for a, b in zip(found, expected, strict=True):
        assert np.isfinite(b).all()
        assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["logistic", "complement", "the rest", "softmax"])
def test_a_step_may_return_the_probabilities_beside_their_logarithm(name):
    def step(row):
        p = softmax(row, axis=0) if name == "softmax" else pt.sigmoid(row)
        p = 1 - p if name == "the rest" else p
        return p, pt.log(1 - p if name == "complement" else p)

    def written_out(x):
        return pt.stack([step(x[i])[1] for i in range(2)])

    x = pt.fmatrix()
    found, expected = (
        function([x], with_slope(f, x))(LOGITS.astype("float32"))
        for f in (lambda x: scan(step, x)[0][1], written_out)
    )
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def mapped(step, *sequences):
    return scan(step, list(sequences))[0]


def as_a_state(squash, x):
    return scan(lambda row, last: squash(row + 0 * last), x, pt.zeros_like(x[0]))[0]


ACROSS = {
    "out": lambda log, squash, x: log(mapped(squash, x)),
    "out of a state": lambda log, squash, x: log(as_a_state(squash, x)[::-1])[::-1],
    "out of two": lambda log, squash, x: log(mapped(lambda y: mapped(squash, y), x[None]))[0],
    "into a step": lambda log, squash, x: mapped(lambda y: log(mapped(squash, y)), x[None])[0],
    "in": lambda log, squash, x: mapped(log, squash(x)),
    "in whole": lambda log, squash, x: scan(lambda i, p: log(p[i]), ROWS, None, squash(x))[0],
    "through": lambda log, squash, x: log(mapped(lambda p: p[::-1], squash(x)))[:, ::-1],
    "between": lambda log, squash, x: mapped(log, mapped(squash, x)),
    "twice": lambda log, squash, x: log(mapped(squash, x + 0 * log(mapped(squash, x)))),
    "out of PyTensor's": lambda log, squash, x: log(pytensor.scan(squash, x, return_updates=False)),
}


@pytest.mark.parametrize("name", ACROSS)
def test_a_loop_may_lie_between_a_logarithm_and_its_logits(name):
    x, across = pt.fmatrix(), ACROSS[name]

    def likelihood(x):
        rest = across(lambda p: pt.log(1 - p) + pt.log1p(-p), pt.sigmoid, x)
        return rest + across(lambda p: pt.log(p), lambda y: softmax(y, axis=-1), x)

    value, slope = function([x], with_slope(likelihood, x))(LOGITS.astype("float32"))
    logs = scipy.special.log_softmax(LOGITS, axis=1)
    assert_allclose(value, logs - 2 * np.logaddexp(0, LOGITS), rtol=1e-5, atol=1e-5)
    expected = 1 - 3 * np.exp(logs) - 2 * scipy.special.expit(LOGITS)
    assert_allclose(slope, expected, rtol=1e-5, atol=1e-5)


def test_the_probabilities_of_a_loop_can_still_be_asked_for_and_given():
    x, other = pt.dvector(), pt.dvector()
    p = mapped(pt.sigmoid, x)
    cost = pt.log(1 - p).sum()
    assert_allclose(function([x], grad(cost, [p, x]))([0.0]), [[-2], [-0.5]])
    assert_allclose(function([p], cost)([0.75]), np.log(0.25))
    assert_allclose(function([other], cost, givens={p: other})([0.75]), np.log(0.25))
    assert_allclose(function([other], cost, givens={x: 2 * other})([400.0]), -800)
    assert_allclose(function([x], cost + other, givens={other: cost[None]})([0.0]), np.log(0.25))


def test_a_layer_with_a_shortcut_may_come_before_the_loop():
    x, norm = pt.dmatrix(), LayerNormalization(3)
    norm.initialize()
    logits = 1000 * norm.apply(x) + x
    found, expected = (
        function([x], grad(logs.sum(), x))(LOGITS.astype(float))
        for logs in (pt.log(1 - mapped(pt.sigmoid, logits)), -pt.softplus(logits))
    )
    assert_allclose(found, expected, equal_nan=False)

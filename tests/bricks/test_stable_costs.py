"""Cross-entropies of saturated probabilities equal what SciPy computes from the logits."""

import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax

from brickutils import Model, apply_dropout, find, function, get_path, grad, scan, without_dropout
from brickutils import bricks as b
from brickutils.bricks.generation import SoftmaxEmitter
from brickutils.bricks.initialization import Constant
from brickutils.engine._backends.registry import backend_named
from brickutils.graph import ComputationGraph

LOGITS = np.float32(np.random.default_rng(0).normal(size=(2, 3, 4)) * 150)
TARGETS = np.float32(np.random.default_rng(1).integers(0, 3, (2, 3, 4)) / 2)
# Each takes a function that gives probabilities, and only moves what that returns.
ROUTES = {
    "reshaped": lambda f, x: f(x).reshape((-1, 2)).reshape(x.shape),
    "transposed": lambda f, x: f(x[:, ::-1]).T[:, ::-1].T,
    "picked": lambda f, x: f(x[[1, 0]])[[1, 0]],
    "joined": lambda f, x: pt.stack([f(x[0]), f(x[1]).astype("float64").astype("float32")]),
    "chosen": lambda f, x: pt.switch(x > 0, f(x), pt.set_subtensor(f(x)[0], f(x[0]))),
    "brick": lambda f, x: b.Identity().apply(b.Flattener().apply(f(x))).reshape(x.shape),
    "loop": lambda f, x: scan(f, x, go_backwards=True)[0][::-1],
    "state": lambda f, x: scan(lambda item, _: f(item), x, pt.zeros_like(x[0]))[0],
    "nested": lambda f, x: scan(lambda rows: scan(f, rows)[0], x)[0],
    "bare loop": lambda f, x: pytensor.scan(f, x, return_updates=False),
    "through a loop": lambda f, x: scan(lambda p: p.T.T, f(x))[0],
}


def categorical(y, p):
    return b.CategoricalCrossEntropy().apply(y, p)


def binary(y, p):
    return b.BinaryCrossEntropy().apply(y, p)


def of_classes(x, y):
    """Return the sum of the costs, and its gradient."""
    return -(y * log_softmax(x, -1)).sum(), softmax(x, -1) * y.sum(-1, keepdims=True) - y


def of_bits(x, y):
    return -(y * log_expit(x) + (1 - y) * log_expit(-x)).sum(), expit(x) - y


KINDS = {
    "categorical": (b.Softmax, categorical, of_classes, 6),
    "binary": (b.Logistic, binary, of_bits, 8),
}


def check(cost, x, y, oracle, count, **options):
    value, slope = function([x, y], [cost, grad(cost, x)], **options)(LOGITS, TARGETS)
    assert value.dtype == slope.dtype == "float32"
    expected = oracle(np.float64(LOGITS), TARGETS)
    assert_allclose(value * count, expected[0], rtol=1e-5)
    assert_allclose(slope * count, expected[1], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ROUTES)
def test_logits_are_found_along_any_route(kind, route, float32):
    brick, cost, *oracle = KINDS[kind]
    x, y = pt.tensor3("x"), pt.tensor3("y")
    check(cost(y, ROUTES[route](brick().apply, x)), x, y, *oracle)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backend", ["numba", "jax"])
def test_on_the_other_back_ends(kind, backend, float32):
    brick, cost, *oracle = KINDS[kind]
    x, y = pt.tensor3("x"), pt.tensor3("y")
    check(cost(y, ROUTES["loop"](brick().apply, x)), x, y, *oracle, backend=backend)


def test_with_no_rewrite_at_all(float32):
    x, y = pt.tensor3("x"), pt.tensor3("y")
    cost = binary(y, ROUTES["reshaped"](b.Logistic().apply, x))
    check(cost, x, y, of_bits, 8, mode=Mode(backend_named("numpy").mode().linker, None))


@pytest.mark.parametrize("source", ["inside", "sequence", "whole"])
def test_a_cost_inside_a_loop(source, float32):
    x, y = pt.tensor3("x"), pt.tensor3("y")
    p, steps = b.Softmax().apply(x), pt.arange(x.shape[0])
    costs, _ = {
        "inside": lambda: scan(lambda x, y: categorical(y, b.Softmax().apply(x)), [x, y]),
        "sequence": lambda: scan(categorical, [y, p]),
        "whole": lambda: scan(lambda t: categorical(y[t], p[t]), steps),
    }[source]()
    check(costs.mean(), x, y, of_classes, 6)


def test_the_binary_cost_of_a_softmax_and_the_categorical_one_of_a_sigmoid():
    x, y = pt.matrix("x"), pt.matrix("y")
    p = b.Logistic().apply(x[:, :1])
    costs = [binary(y, b.Softmax().apply(x)), categorical(y[:, :2], pt.concatenate([1 - p, p], 1))]
    logits = np.array([1000.0, 1.0, 2.0])
    values = function([x, y], [*costs, grad(costs[0], x)])([logits], [[0, 1, 0]])
    assert_allclose(values[:2], [1000 - logsumexp([1, 2]) + 999, 0])
    assert_allclose(values[2], [[2, -1 - softmax([1, 2])[0], -softmax([1, 2])[1]]])


@pytest.mark.parametrize(
    "cost",
    [
        lambda y, x: categorical(y, b.Softmax().apply(x)),
        lambda y, x: categorical(y, pt.exp(x) / 2),
        lambda y, x: b.Softmax().categorical_cross_entropy(y, x).sum(),
        lambda y, x: SoftmaxEmitter().cost(x, y).sum(),
        lambda y, x: binary(y, b.Logistic().apply(x)) / 2,
        lambda y, x: binary(y, pt.exp(x) / 2) / 2,
    ],
)
def test_a_class_with_the_target_zero_adds_nothing(cost):
    x, y = pt.matrix("x"), pt.matrix("y")
    compute = function([x, y], [cost(y, x), grad(cost(y, x), x)])
    value, slope = compute([[0, -np.inf, 0]], [[1, 0, 0]])
    assert_allclose(value, np.log(2))
    assert np.isfinite(slope).all() and slope[0, 1] == 0


def classifier():
    mlp = b.MLP([b.Softmax()], [2, 2], weights_init=Constant(np.eye(2)), use_bias=False)
    mlp.initialize()
    return Model(categorical(pt.constant([0]), mlp.apply(pt.matrix("x"))))


def value_and_slope(graph, logits):
    (cost,), (x,) = graph.outputs, graph.inputs
    value, slope = function([x], [cost, grad(cost, x)])([logits])
    return [value, *slope[0]]


def test_the_probabilities_stay_in_the_graph_to_be_replaced():
    model = pickle.loads(pickle.dumps(classifier()))
    assert sorted(map(get_path, model.top_bricks)) == ["/categoricalcrossentropy", "/mlp"]
    (p,), (logits,) = find(model, "/mlp/softmax/output"), find(model, "/mlp/softmax/input_")
    smoothed = model.replace({p: p / 2 + 0.25})
    assert_allclose(value_and_slope(smoothed, [0, 2000]), [np.log(4), 0, 0])
    for change in {logits: logits / 2}, {p: pt.special.softmax(logits / 2, axis=-1)}:
        assert_allclose(value_and_slope(model.replace(change), [0, 2000]), [1000, -0.5, 0.5])
    dropped = apply_dropout(model, [p], 0.5, seed=1)
    compute = dropped.get_theano_function()
    assert {float(compute([[0, 0]])[0]) for _ in range(20)} == {0, np.inf}
    assert_allclose(value_and_slope(without_dropout(dropped), [0, 2000]), [2000, -1, 1])


def test_pytensor_may_replace_the_probabilities_too():
    model = classifier()
    (p,), (logits,) = find(model, "/mlp/softmax/output"), find(model, "/mlp/softmax/input_")
    other = pt.special.softmax(logits / 2, axis=-1)
    clone = ComputationGraph(graph_replace(model.outputs[0], {p: other}))
    expected = [-log_softmax([0, 1])[0], *(softmax([0, 1]) - [1, 0]) / 2]
    assert_allclose(value_and_slope(clone, [0, 2]), expected)


def test_surgery_and_draws_in_a_loop_reach_the_cost():
    x, y = pt.tensor3("x"), pt.tensor3("y")
    p, _ = scan(b.Softmax().apply, x)
    graph = ComputationGraph([categorical(y, p), p])
    for path in "/softmax/input_", "/softmax/output":
        (inner,) = find(graph, path)
        noisy = apply_dropout(graph, [inner], 0.5, seed=1)
        cost, p = function([x, y], noisy.outputs)(LOGITS / 150, np.ones((2, 3, 4)))
        with np.errstate(divide="ignore"):
            assert_allclose(cost, -np.log(p).sum() / 6)
        plain = function([x, y], without_dropout(noisy).outputs[0])(LOGITS * 10, TARGETS)
        assert_allclose(plain, of_classes(np.float64(LOGITS * 10), TARGETS)[0] / 6)

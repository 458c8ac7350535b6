"""Each feed-forward brick against NumPy, as it is made, deep-copied and pickled."""

import copy
import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, softmax

from brickutils import ComputationGraph, all_bricks, bricks, function, grad
from brickutils.bricks.initialization import IsotropicGaussian

INIT = {"weights_init": IsotropicGaussian(), "biases_init": IsotropicGaussian(), "seed": 1}
X, Y = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
P, Q, CLASSES = softmax(X, axis=1), softmax(Y, axis=1), np.array([0, 3, 1], "uint8")

# Name: how to make the brick, its inputs, and its result given its parameters.
CASES = {
    "identity": (bricks.Identity, [X], lambda: X),
    "tanh": (bricks.Tanh, [X], lambda: np.tanh(X)),
    "logistic": (bricks.Logistic, [X], lambda: expit(X)),
    "softplus": (bricks.Softplus, [X], lambda: np.logaddexp(0, X)),
    "rectifier": (bricks.Rectifier, [X], lambda: np.maximum(X, 0)),
    "leaky": (lambda: bricks.LeakyRectifier(0.1), [X], lambda: np.maximum(X, X / 10)),
    "softmax": (bricks.Softmax, [X], lambda: P),
    "nd_softmax": (bricks.NDimensionalSoftmax, [X], lambda: P),
    "maxout": (lambda: bricks.Maxout(2), [X], lambda: np.maximum(X[:, ::2], X[:, 1::2])),
    "linear": (lambda: bricks.Linear(4, 2, **INIT), [X], lambda W, b: X @ W + b),
    "linear_3d": (lambda: bricks.Linear(4, 2, **INIT), [X[None]], lambda W, b: X[None] @ W + b),
    "bias": (lambda: bricks.Bias(4, **INIT), [X], lambda b: X + b),
    "linear_maxout": (
        lambda: bricks.LinearMaxout(4, 2, 3, **INIT),
        [X],
        lambda W, b: (X @ W + b).reshape(3, 2, 3).max(axis=2),
    ),
    "mlp": (
        lambda: bricks.MLP([bricks.Tanh(), None], [4, 5, 2], **INIT),
        [X],
        lambda W, b, V, c: np.tanh(X @ W + b) @ V + c,
    ),
    "sequence": (
        lambda: bricks.Sequence([bricks.Tanh().apply, bricks.Softmax().log_probabilities]),
        [X],
        lambda: log_softmax(np.tanh(X), axis=1),
    ),
    "lookup": (
        lambda: bricks.LookupTable(4, 2, weights_init=IsotropicGaussian()),
        [CLASSES[None]],
        lambda W: W[CLASSES[None]],
    ),
    "parallel": (
        lambda: bricks.Parallel(["x", "y"], [4, 4], [2, 2], bricks.Linear(), **INIT),
        [X, Y],
        lambda W, b, V, c: [X @ W + b, Y @ V + c],
    ),
    "fork": (
        lambda: bricks.Fork(["p", "q"], 4, output_dims=[2, 2], **INIT),
        [X],
        lambda W, b, V, c: [X @ W + b, X @ V + c],
    ),
    "merge": (
        lambda: bricks.Merge(["x", "y"], [4, 4], 2, **INIT),
        [X, Y],
        lambda W, V: X @ W + Y @ V,
    ),
    "squared": (bricks.SquaredError, [X, Y], lambda: ((X - Y) ** 2).sum() / 3),
    "absolute": (
        bricks.AbsoluteError,
        [X.astype("int64"), Y],
        lambda: abs(X.astype("int8") - Y).sum() / 3,
    ),
    "binary": (
        bricks.BinaryCrossEntropy,
        [P, Q],
        lambda: -(P * np.log(Q) + (1 - P) * np.log(1 - Q)).sum() / 3,
    ),
    "classes": (
        bricks.CategoricalCrossEntropy,
        [CLASSES, Q],
        lambda: -np.log(Q[range(3), CLASSES]).mean(),
    ),
    "distributions": (bricks.CategoricalCrossEntropy, [P, Q], lambda: -(P * np.log(Q)).sum() / 3),
    "errors": (
        bricks.MisclassificationRate,
        [CLASSES, Q],
        lambda: np.mean(Q.argmax(axis=1) != CLASSES, dtype="float32"),
    ),
}


def symbols(arrays):
    return [pt.tensor(dtype=array.dtype, shape=[None] * array.ndim) for array in arrays]


def run(apply, *arrays):
    inputs = symbols(arrays := [np.asarray(array) for array in arrays])
    return function(inputs, apply(*inputs))(*arrays)


def parameters_of(brick):
    return [parameter for part in all_bricks(brick) for parameter in part.parameters]


@pytest.mark.parametrize("name", CASES)
def test_values_in_float32_and_after_copying(float32, name):
    make, arrays, oracle = CASES[name]
    brick, inputs = make(), symbols(arrays)
    brick.initialize()
    graph = ComputationGraph(brick.apply(*inputs))
    assert "float64" not in {variable.dtype for variable in graph}
    expected = oracle(*(parameter.get_value() for parameter in parameters_of(brick)))
    for twin in (brick, copy.deepcopy(brick), pickle.loads(pickle.dumps(brick))):
        assert_allclose(run(twin.apply, *arrays), expected, rtol=1e-5, atol=1e-6, strict=True)
        used = ComputationGraph(twin.apply(*inputs)).parameters
        assert set(used) == set(parameters_of(twin))
        # Had the twin shared its values, the next one would be wrong.
        if twin is not brick:
            for parameter in used:
                parameter.set_value(0 * parameter.get_value())
    assert all(parameter.get_value().all() for parameter in parameters_of(brick))


def test_a_copy_of_a_lazy_brick_is_still_lazy():
    twin = pickle.loads(pickle.dumps(copy.deepcopy(bricks.Linear(output_dim=2))))
    with pytest.raises(ValueError, match="without input_dim"):
        twin.allocate()


def test_extra_dimensions_are_folded_and_unfolded():
    brick = pickle.loads(pickle.dumps(bricks.NDimensionalSoftmax()))
    logits, classes = np.stack([X, Y]), np.stack([CLASSES, CLASSES])
    costs = run(lambda y, x: brick.categorical_cross_entropy(y, x=x, extra_ndim=1), classes, logits)
    assert_allclose(costs, -log_softmax(logits, axis=2)[:, range(3), CLASSES], rtol=1e-5)
    assert brick.apply.outputs == ["output"]
    with pytest.raises(ValueError, match="extra_ndim=2"):
        brick.apply(pt.matrix(), extra_ndim=2)


@pytest.mark.parametrize(("top_k", "rate"), [(1, 0.75), (2, 0.5), (3, 0)])
def test_a_tie_or_a_nan_counts_against_the_true_class(top_k, rate):
    scores = [[3, 2, 1], [3, 3, 1], [1, 1, 1], [np.nan, 0, 0]]
    assert run(bricks.MisclassificationRate(top_k).apply, [0, 0, 0, 0], scores) == rate


@pytest.mark.parametrize(
    ("cost", "activation", "targets", "expected", "slope"),
    [
        (bricks.CategoricalCrossEntropy, bricks.Softmax, [0], 2000, [-1, 1]),
        (bricks.CategoricalCrossEntropy, bricks.Softmax, [[0.0, 1.0]], 0, [0, 0]),
        (bricks.BinaryCrossEntropy, bricks.Logistic, [[1, 1]], 1000, [-1, 0]),
        (bricks.BinaryCrossEntropy, bricks.Logistic, [[0, 0]], 1000, [0, 1]),
    ],
)
def test_costs_and_gradients_survive_saturation(cost, activation, targets, expected, slope):
    def both(y, logits):
        value = cost().apply(y, activation().apply(logits))
        return [value, grad(value, logits)]

    value, gradient = run(both, targets, [[-1000.0, 1000.0]])
    assert_allclose([value, *gradient[0]], [expected, *slope])


def test_labels_and_indices_must_fit():
    with pytest.raises(TypeError, match="flatten"):
        bricks.MisclassificationRate().apply(pt.lmatrix(), pt.matrix())
    with pytest.raises(ValueError, match="Each row of scores needs one label"):
        run(bricks.CategoricalCrossEntropy().apply, [0], P)
    with pytest.raises(ValueError, match="integer indices"):
        bricks.LookupTable(2, 2).apply(pt.vector())


def test_a_column_of_labels_is_not_taken_for_distributions():
    with pytest.raises(TypeError, match="flatten"):
        bricks.CategoricalCrossEntropy().apply(pt.lcol(), pt.matrix())

"""Each layer's kernel and derived gradient are held to the graph as it was written."""

import tracemalloc

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.special
from numpy.testing import assert_allclose

from brickutils import ComputationGraph, apply_dropout, find, function, grad
from brickutils.bricks import (
    GELU,
    BatchNormalization,
    CategoricalCrossEntropy,
    LayerNormalization,
    Linear,
    MultiHeadAttention,
    NDimensionalSoftmax,
    Softmax,
    SpatialBatchNormalization,
)
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.engine._interpreter import Interpreter
from brickutils.graph import batch_normalization, get_batch_normalization_updates

RNG = np.random.default_rng(0)
INIT = {"weights_init": IsotropicGaussian(0.3), "biases_init": IsotropicGaussian(0.3), "seed": 1}


def fed(*shape):
    value = RNG.normal(size=shape).astype(pytensor.config.floatX)
    return pt.tensor(shape=(None,) * len(shape)), value


def applied(brick, *shape):
    brick.initialize()
    x, value = fed(*shape)
    with batch_normalization(brick):
        return brick.apply(x), {x: value}


def attention(queries, keys, batch=3, dim=40, heads=2, causal=False, masked=False):
    brick = MultiHeadAttention(dim, heads, causal=causal, **INIT)
    brick.initialize()
    given = dict([fed(queries, batch, dim), fed(keys, batch, dim)])
    if masked:
        mask = RNG.integers(2, size=(keys, batch)).astype(pytensor.config.floatX)
        mask[:, 0] = 0
        given[pt.matrix()] = mask
    return brick.apply(*given), given


def entropies(build, *shape):
    (x, value), y = fed(*shape), pt.tensor(dtype="int64", shape=(None,) * (len(shape) - 1))
    return build(y, 5 * x), {x: value, y: RNG.integers(shape[-1], size=shape[:-1])}


LAYERS = {
    "affine": ("Affine", lambda: applied(Linear(70, 33, **INIT), 9, 31, 70)),
    "linear": ("Affine", lambda: applied(Linear(3, 2, use_bias=False, **INIT), 2, 1, 4, 3)),
    "gelu": ("Fused", lambda: applied(GELU(), 30, 40)),
    "gelu by tanh": ("Fused", lambda: applied(GELU(True), 30, 40)),
    "layer norm": ("Standardize", lambda: applied(LayerNormalization(37), 5, 4, 37)),
    "batch norm": ("Standardize", lambda: applied(BatchNormalization(19), 50, 19)),
    "over time": ("Standardize", lambda: applied(BatchNormalization(3), 4, 5, 3)),
    "spatial": ("Standardize", lambda: applied(SpatialBatchNormalization((5, 7, 9)), 6, 5, 7, 9)),
    "attention": ("Attention", lambda: attention(19, 35)),
    "causal": ("Attention", lambda: attention(37, 37, causal=True, dim=64)),
    "newest steps": ("Attention", lambda: attention(3, 21, causal=True, masked=True)),
    "few keys": ("Attention", lambda: attention(40, 5, causal=True, dim=6)),
    "masked": ("Attention", lambda: attention(17, 33, masked=True, heads=1)),
    "logits": ("PickedLogSoftmax", lambda: entropies(Softmax().categorical_cross_entropy, 30, 7)),
    "probabilities": (
        "PickedLogSoftmax",
        lambda: entropies(
            lambda y, x: CategoricalCrossEntropy().apply(y, NDimensionalSoftmax().apply(x)),
            4,
            5,
            20,
        ),
    ),
}


def kinds(compiled):
    return {type(node.op).__name__ for node in compiled.maker.fgraph.apply_nodes}


def check(output, given, backend, tolerance=1e-9):
    """PyTensor's own gradient knows of no shortcut, and nor does the interpreter."""
    cost = pt.sin(output).sum()
    wrt = [x for x in given if x.dtype != "int64"] + ComputationGraph(cost).parameters
    compiled = function(list(given), [output, *grad(cost, wrt)], backend=backend)
    expected = Interpreter(given).results([output, *pytensor.grad(cost, wrt)])
    for found, wanted in zip(compiled(*given.values()), expected, strict=True):
        assert found.dtype == wanted.dtype
        assert_allclose(found, wanted, 0, tolerance * max(1, np.abs(wanted).max(initial=0)))
    return compiled


@pytest.mark.parametrize("name", LAYERS)
def test_a_kernel_gives_what_the_graph_does(name, float32):
    kind, build = LAYERS[name]
    assert kind in kinds(check(*build(), "numba", 3e-5))


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize(
    "name", ["affine", "gelu by tanh", "spatial", "newest steps", "probabilities"]
)
def test_a_derived_gradient_is_that_of_the_graph(name, backend):
    check(*LAYERS[name][1](), backend)


@pytest.mark.parametrize("name", ["affine", "gelu", "layer norm", "batch norm", "masked", "logits"])
def test_a_gradient_can_be_differentiated_again(name):
    output, given = LAYERS[name][1]()
    x = next(iter(given))
    ours, theirs = (d((d(pt.sin(output).sum(), x) ** 2).sum(), x) for d in (grad, pytensor.grad))
    found = function(list(given), ours)(*given.values())
    assert_allclose(found, Interpreter(given)[theirs], 1e-7, 1e-9)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)], ids=str)
def test_attention_takes_an_empty_sequence(shape, float32):
    output, given = attention(*shape)
    found = function(list(given), [output, grad(output.sum(), next(iter(given)))], backend="numba")
    values, slopes = found(*given.values())
    assert values.shape == slopes.shape == (shape[0], 3, 40) and not slopes.any()


def test_a_path_inside_is_read_replaced_and_differentiated(float32):
    output, given = attention(5, 6)
    graph = ComputationGraph(output)
    (weights,) = find(graph, "/multiheadattention/weights")
    check(output + (weights**2).sum(), given, "numba", 3e-5)
    flat = graph.replace({weights: pt.ones_like(weights) / 6}).outputs[0]
    compiled = function(list(given), flat, backend="numba", on_unused_input="ignore")
    assert "Attention" not in kinds(compiled)
    assert_allclose(compiled(*given.values()), Interpreter(given)[flat], 1e-4, 1e-5)
    slopes = [d(pt.sin(output).sum(), weights) for d in (grad, pytensor.grad)]
    assert_allclose(*Interpreter(given).results(slopes), 1e-5)
    dropped = apply_dropout(graph, [weights], 0.5).outputs[0]
    assert "Attention" not in kinds(function(list(given), dropped, backend="numba"))


def test_surgery_outside_keeps_the_shortcut(float32):
    output, given = attention(5, 6)
    graph = ComputationGraph(output)
    (query,) = find(graph, "/*/query/output")
    assert "Attention" in kinds(
        check(graph.replace({query: 2 * query}).outputs[0], given, "numba", 3e-5)
    )


def test_the_statistics_of_a_batch_come_from_the_kernel(float32):
    output, given = applied(SpatialBatchNormalization((2, 3, 3)), 4, 2, 3, 3)
    estimates = [x for _, x in get_batch_normalization_updates(ComputationGraph(output))]
    compiled = function(list(given), estimates, backend="numba")
    assert "Sum" not in kinds(compiled)
    # Far from zero, where a sum of squares would lose the variance.
    mean, stdev = compiled(value := next(iter(given.values())) + 1000)
    assert_allclose(mean.ravel(), value.mean((0, 2, 3), dtype="float64"), 1e-6)
    assert_allclose(stdev.ravel(), np.sqrt(value.var((0, 2, 3), dtype="float64") + 1e-4), 1e-4)


def test_the_memory_of_attention_grows_with_the_length_alone(float32):
    output, given = attention(2, 2, batch=1, causal=True)
    step = function(list(given), grad(output.sum(), list(given)), backend="numba")
    long = [fed(2000, 1, 40)[1]] * 2
    step(*given.values())
    tracemalloc.start()
    try:
        step(*long)
        assert tracemalloc.get_traced_memory()[1] < 2000**2 * 4 / 2
    finally:
        tracemalloc.stop()


def test_a_nan_among_the_scores_shows(float32):
    for output, given in attention(3, 4), LAYERS["logits"][1]():
        next(iter(given.values())).flat[1] = np.nan
        found = function(list(given), output, backend="numba")(*given.values())
        assert (np.isnan(found) == np.isnan(Interpreter(given)[output])).all()


def test_erfc_keeps_its_digits_far_out():
    x, values = pt.fvector(), np.linspace(-6, 9, 5001, dtype="float32")
    found = function([x], 2 * pt.erfc(x), backend="numba")(values)
    assert_allclose(found, 2 * scipy.special.erfc(values.astype("float64")), 1e-5)

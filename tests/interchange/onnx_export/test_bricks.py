"""The brick library in ONNX Runtime, on several batch sizes and lengths."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import ComputationGraph, bricks, grad
from brickutils.bricks import conv3d
from brickutils.bricks import generation as g
from brickutils.engine.convolution import convolve
from brickutils.engine.pooling import MODES, pool
from brickutils.graph import for_training
from tests.interchange.onnx_export.runtime import assert_same

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True, params=["float32", "float64"])
def floatx(request):
    with pytensor.config.change_flags(floatX=request.param):
        yield request.param


def filled(*outputs):
    """Give the parameters and the statistics values that all differ."""
    for x in ComputationGraph(outputs).shared_variables:
        low = 0.5 if "stdev" in x.name else -0.6
        x.set_value(rng.uniform(low, low + 1.2, x.get_value().shape).astype(x.dtype))
    return list(outputs)


def masks(length, size):
    return np.arange(length)[:, None] < rng.integers(1, length + 1, size)


def test_dense_bricks_and_costs(tmp_path):
    x, y = pt.matrix("x"), pt.lvector("y")
    activations = [bricks.Tanh(), bricks.GELU(), bricks.GELU(True), bricks.LeakyRectifier()]
    activations += [bricks.Softplus(), bricks.Rectifier(), bricks.Dropout(0.5), bricks.Logistic()]
    hidden = bricks.BatchNormalizedMLP(activations, [4] * 9).apply(x)
    hidden = bricks.LayerNormalization(4).apply(hidden + x + bricks.LookupTable(3, 4).apply(y))
    logits = bricks.LinearMaxout(4, 3, 2).apply(hidden)
    saturated, targets = 1000 * logits, x[:, :3] > 0
    outputs = filled(
        probabilities := bricks.Softmax().apply(logits),
        bricks.CategoricalCrossEntropy().apply(y, bricks.Softmax().apply(saturated)),
        bricks.BinaryCrossEntropy().apply(targets, bricks.Logistic().apply(saturated)),
        bricks.MisclassificationRate().apply(y, probabilities),
        bricks.SquaredError().apply(x, hidden) + bricks.AbsoluteError().apply(x, hidden),
    )
    batches = [{x: rng.normal(size=(n, 4)), y: rng.integers(3, size=n)} for n in (1, 6)]
    assert_same(for_training(outputs), tmp_path, *batches)


def test_a_convolutional_network(tmp_path):
    x = pt.tensor4("x")
    layers = [
        bricks.Convolutional((3, 2), 4, border_mode="half", step=(2, 1)),
        bricks.SpatialBatchNormalization(),
        bricks.Rectifier(),
        bricks.MaxPooling((3, 3), (2, 2), padding=(1, 1)),
        bricks.Convolutional((2, 2), 3, border_mode="full"),
        bricks.AveragePooling((2, 2)),
    ]
    maps = bricks.ConvolutionalSequence(layers, 2, image_size=(9, 8)).apply(x)
    larger = bricks.ConvolutionalTranspose((3, 2), 2, 3, step=(2, 3), border_mode=(1, 0))
    outputs = filled(bricks.Flattener().apply(maps), larger.apply(maps))
    spoilt = rng.normal(size=(2, 2, 9, 8))
    spoilt[0, 0, 0, 0] = np.nan
    assert_same(outputs, tmp_path, {x: rng.normal(size=(3, 2, 9, 8))}, {x: spoilt})


def test_convolution_of_any_size_and_its_gradients(tmp_path):
    x, filters, clips = pt.tensor3("x"), pt.tensor3("filters"), pt.tensor5("clips")
    maps = convolve(x, filters, "half", 2)
    outputs = filled(
        maps,
        convolve(x, filters, filter_flip=False),
        *grad(pt.sqr(maps).sum(), [x, filters]),
        conv3d.Convolutional((2, 1, 2), 2, 1).apply(clips),
    )
    batches = [
        {
            x: rng.normal(size=(n, 2, length)),
            filters: rng.normal(size=(3, 2, window)),
            clips: rng.normal(size=(n, 1, 3, 2, length)),
        }
        for n, length, window in [(1, 6, 3), (2, 7, 2)]
    ]
    assert_same(outputs, tmp_path, *batches)


@pytest.mark.parametrize("mode", MODES)
def test_pooling(tmp_path, mode):
    x = pt.tensor4("x")
    padded = pool(x, (3, 2), (2, 1), (2, 1), mode)
    partial = pool(x, (3,), 2, mode=mode, ignore_border=False)
    tied = rng.integers(3, size=(2, 2, 5, 6)).astype(float)
    tied[0, 0, 0, 0], tied[1, 0] = np.nan, -np.inf
    outputs = [padded, partial, grad(padded.sum(), x)]
    assert_same(outputs, tmp_path, {x: tied}, {x: rng.normal(size=(1, 3, 4, 1))})


@pytest.mark.parametrize("floatx", ["float32"], indirect=True)
def test_recurrent_bricks_with_masks(tmp_path):
    x, mask = pt.tensor3("x"), pt.matrix("mask")
    simple = bricks.SimpleRecurrent(2, bricks.Tanh())
    stack = bricks.RecurrentStack([bricks.SimpleRecurrent(2, bricks.Tanh()), bricks.LSTM(2)])
    outputs = filled(
        *bricks.LSTM(2).apply(x, mask=mask),
        bricks.GatedRecurrent(2).apply(x[..., :2], x[..., 4:], mask=mask, reverse=True)[-1],
        bricks.Bidirectional(simple).apply(x[..., :2], mask=mask),
        stack.apply(x[..., :2], mask=mask)[-1],
    )
    batches = [{x: rng.normal(size=(*n, 8)), mask: masks(*n)} for n in [(1, 1), (5, 3)]]
    assert_same(outputs, tmp_path, *batches)


@pytest.mark.parametrize("floatx", ["float64"], indirect=True)
def test_attention_and_the_cost_of_a_generator(tmp_path):
    x, mask, words = pt.tensor3("x"), pt.matrix("mask"), pt.lmatrix("words")
    attended = bricks.MultiHeadAttention(4, 2, causal=True).apply(x, mask=mask)
    block = bricks.TransformerBlock(4, 1, norm=bricks.RMSNorm(), rotary=bricks.RotaryPositions())
    attended = block.apply(attended, mask=mask)
    sources = ["states", "feedback", "weighted_averages"]
    readout = g.Readout(
        g.SoftmaxEmitter(), g.LookupFeedback(3, 2), source_names=sources, readout_dim=3
    )
    attention = g.SequenceContentAttention(2, state_names=["states"], attended_dim=4)
    generator = g.SequenceGenerator(readout, bricks.GatedRecurrent(2), attention)
    cost = generator.cost(words, words > 0, attended=attended, attended_mask=mask)
    batches = [
        {x: rng.normal(size=(*n, 4)), mask: masks(*n), words: rng.integers(3, size=(4, n[1]))}
        for n in [(2, 1), (5, 3)]
    ]
    assert_same(filled(attended, cost), tmp_path, *batches)

"""The tape's values and gradients, against PyTensor's compiled ones."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import Model, function, grad, scan
from brickutils import bricks as b
from brickutils.bricks.conv import Convolutional, MaxPooling
from brickutils.bricks.recurrent import LSTM, Bidirectional, GatedRecurrent
from brickutils.debug import Print
from brickutils.debug._diagnosis.tape import Program, Trace
from brickutils.engine._versions import IfElse
from brickutils.graph import for_training


def attention(kit, x):
    return kit.ready(b.TransformerBlock(4, 2, causal=True)).apply(x)


def convolution(kit, x):
    maps = kit.ready(Convolutional((2, 2), 2, 1)).apply(x[:, None])
    normalized = kit.ready(b.SpatialBatchNormalization((2, 1, 1))).apply(maps)
    return for_training(MaxPooling((2, 2)).apply(b.Rectifier().apply(normalized)))


def masked_lstm(kit, x):
    inputs = kit.ready(b.Linear(4, 12)).apply(x)
    lstm = LSTM(3, weights_init=b.initialization.IsotropicGaussian(0.5))
    lstm.initialize()
    return lstm.apply(inputs, mask=(x[..., 0] > -1).astype(x.dtype))[0]


def both_ways(kit, x):
    gates = kit.ready(b.Linear(4, 8)).apply(x)
    return kit.ready(Bidirectional(GatedRecurrent(4))).apply(inputs=x, gate_inputs=gates)


def taps_and_nesting(kit, x):
    linear = kit.ready(b.Linear(4, 4))

    def step(now, ahead, older, old):
        inner, _ = scan(lambda row, total: pt.tanh(total + row), now, pt.zeros(4))
        return pt.tanh(linear.apply(old) * older + ahead + inner)

    return scan(step, {"input": x, "taps": [0, 1]}, {"initial": x[:2], "taps": [-2, -1]})[0]


def loop_of_pytensors_own(kit, x):
    inputs = kit.ready(b.Linear(4, 4)).apply(x)
    step = lambda now, old: pt.sin(old + now)  # noqa: E731
    return pytensor.scan(step, inputs, x[0], return_updates=False)


def one_branch_and_a_cost(kit, x):
    h = kit.ready(b.Linear(4, 4)).apply(x[0])
    chosen = IfElse(1)(x.shape[0] > 100, h + x[1000], pt.concatenate([h[:1], h[1:] ** 3]))
    return b.BinaryCrossEntropy().apply(pt.sigmoid(x[1]), b.Softmax().apply(Print("p")(chosen)))


MODELS = attention, convolution, masked_lstm, both_ways, taps_and_nesting
MODELS += loop_of_pytensors_own, one_branch_and_a_cost


@pytest.mark.parametrize("model", MODELS)
def test_cost_and_gradient_norms(kit, model, capsys):
    x, value = pt.tensor3("x"), np.random.default_rng(0).normal(size=(5, 3, 4))
    cost = pt.sin(model(kit, x) + 0.3).sum()
    parameters = Model(cost).parameters

    trace = Program([cost]).run(Trace({x: value}, {cost}, parameters))
    norms = trace.gradient_norms(cost, parameters)

    assert capsys.readouterr().out == ""
    total, *slopes = function([x], [cost, *grad(cost, parameters)])(value)
    np.testing.assert_allclose(trace[cost], total)
    np.testing.assert_allclose([*norms.values()], [*map(np.linalg.norm, slopes)], atol=1e-9)

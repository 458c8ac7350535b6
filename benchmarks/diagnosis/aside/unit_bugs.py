"""Bugs in the units and their gradients."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    cross_entropy,
    linear,
    ready,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import computed, dead_share, gradient_sizes, units
from problems import digits, pictures, shifted, text, time_first, waves

from brickutils import Model, find, fit
from brickutils import bricks as b
from brickutils.algorithms import Adam, Momentum, Scale
from brickutils.bricks.initialization import Constant, Glorot, IsotropicGaussian


@bug("dead_units", "/block/mlp/rectifier", when="before")
def one_blocks_hidden_bias_overwritten():
    hidden = block(with_positions(pt.lmatrix("tokens"), 20), causal=True, activation=b.Rectifier())
    cost = cross_entropy(linear(hidden, 16, 20, "readout"), pt.lmatrix("targets"))
    (bias,) = find(Model(cost), "/block/mlp/linear_0/b")
    bias.set_value(bias.get_value() - 6)
    stream = time_first(shifted(text()))
    confirm("dead share", dead_share(cost, stream, "/block/mlp/rectifier"), above=0.95)
    run(cost, stream, epochs=3)


@bug("saturation", "/mlp/tanh", when="before")
def tanh_behind_huge_weights():
    mlp = b.MLP([b.Tanh(), None], [64, 48, 10], weights_init=Glorot(), biases_init=Constant(0))
    mlp.push_initialization_config()
    mlp.linear_transformations[0].weights_init = IsotropicGaussian(5)
    mlp.initialize()
    cost = cross_entropy(mlp.apply(pt.matrix("features")))
    train, valid = digits()
    confirm("saturated share", np.mean(abs(units(cost, train, "/mlp/tanh")) > 0.99), above=0.8)
    run(cost, train, valid, epochs=3)


def all_alike(values):
    confirm("range over units", np.ptp(values, axis=-1).max(), below=1e-5)
    confirm("range over examples", np.ptp(values), above=1e-3)


@bug("symmetric_units", "/rnn/tanh")
def recurrent_net_of_constants():
    scheme = {"weights_init": Constant(0.05)}
    inputs = b.Linear(1, 12, name="reader", **scheme).apply(pt.tensor3("series").swapaxes(0, 1))
    states = b.SimpleRecurrent(12, b.Tanh(), name="rnn", **scheme).apply(inputs)
    cost = squared_error(b.Linear(12, 1, name="head", **scheme).apply(states[-1]))
    fit(cost, waves(), epochs=3, step_rule=Momentum(0.02, 0.9))
    all_alike(computed(states, waves()))


# Every layer's gradient is the product of the same small factors, so each is as much to blame.
@bug("vanishing_gradient", *(f"/convnet/conv_{i}" for i in range(7)), floatx="float32")
def deep_convnet_with_tiny_weights():
    convolutions = [
        b.Convolutional((3, 3), 4, border_mode="half", name=f"conv_{i}") for i in range(7)
    ]
    layers = [x for convolution in convolutions for x in (convolution, b.Tanh())]
    cost = cross_entropy(conv_logits(layers, IsotropicGaussian(0.005)))
    train, _ = pictures(320)
    fit(cost, train, epochs=2, step_rule=Scale(0.05))
    confirm("first layer's gradient", gradient_sizes(cost, train)["/convnet/conv_0/W"], below=1e-9)


# Every layer's gradient is the product of the same large factors, so each is as much to blame.
@bug("exploding_gradient", *(f"/mlp/linear_{i}" for i in range(9)), when="before")
def deep_rectifiers_with_unit_weights():
    mlp = b.MLP([*(b.Rectifier() for _ in range(8)), None], [64] * 9 + [10])
    cost = cross_entropy(ready(mlp, IsotropicGaussian(1)).apply(pt.matrix("features")))
    train, _ = digits(640)
    confirm("first layer's gradient", gradient_sizes(cost, train)["/mlp/linear_0/W"], above=1e4)
    run(cost, train, epochs=2, rule=Adam())

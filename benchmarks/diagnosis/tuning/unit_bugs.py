"""Bugs in the units and their gradients."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    cross_entropy,
    dense,
    embedded,
    linear,
    ready,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import computed, dead_share, first_batch, gradient_sizes, units
from problems import digits, pictures, reviews, shifted, surface, text, time_first, waves

from brickutils import Model, find, fit
from brickutils import bricks as b
from brickutils import extensions as e
from brickutils.algorithms import Adam, CompositeRule, Momentum, Scale, StepClipping
from brickutils.bricks.initialization import (
    Constant,
    Glorot,
    He,
    Identity,
    IsotropicGaussian,
    Orthogonal,
    Uniform,
)


@bug("dead_units", "/mlp/first", when="before")
def large_negative_biases():
    activations = [b.Rectifier(name="first"), b.Rectifier(name="second"), None]
    mlp = ready(b.MLP(activations, [64, 48, 32, 10]), He(), bias=-4)
    cost = cross_entropy(mlp.apply(pt.matrix("features")))
    train, valid = digits()
    confirm("dead share", dead_share(cost, train, "/mlp/first"), above=0.95)
    run(cost, train, valid, epochs=3)


@bug("dead_units", "/mlp/rectifier", floatx="float32")
def killed_by_the_first_large_steps():
    train, _ = digits()
    cost, rule = cross_entropy(dense((64, 64, 10))), Adam(1.0)
    confirm("dead share at first", dead_share(cost, train, "/mlp/rectifier"), below=0.1)
    decay = e.StepDecay(rule.learning_rate, 0.005, [1])
    fit(cost, train, epochs=5, step_rule=rule, extensions=[decay])
    confirm("dead share", dead_share(cost, train, "/mlp/rectifier"), above=0.85)


@bug("dead_units", "/convnet/rectifier", floatx="float32")
def filters_drawn_below_zero():
    train, valid = pictures()
    cost = cross_entropy(conv_logits(weights=Uniform(mean=-0.1, width=0.2)))
    fit(cost, train, valid=valid, epochs=3)
    confirm("dead share", dead_share(cost, train, "/convnet/rectifier"), above=0.85)


@bug("saturation", "/convnet/logistic", floatx="float32")
def filters_drawn_from_zero_to_one():
    first, second = b.Convolutional((3, 3), 6, name="conv_0"), b.Convolutional((3, 3), 8)
    layers = [first, b.Rectifier(), second, b.Logistic()]
    cost = cross_entropy(conv_logits(layers, Uniform(mean=0.5, width=1)))
    train, _ = pictures()
    fit(cost, train, epochs=3, step_rule=Momentum(0.01, 0.9))
    confirm("saturated share", np.mean(units(cost, train, "/convnet/logistic") > 0.99), above=0.9)


@bug("saturation", "/rnn/tanh", when="before", floatx="float32")
def recurrent_weights_far_too_large():
    rnn = ready(b.SimpleRecurrent(32, b.Tanh(), name="rnn"), Identity(6))
    states = rnn.apply(embedded(pt.lmatrix("tokens"), dim=32))
    cost = cross_entropy(linear(states[-1], 32, 2, "head"))
    stream = time_first(reviews(length=20), "tokens")
    saturated = np.mean(abs(computed(states, first_batch(stream))) > 0.99)
    confirm("saturated share", saturated, above=0.8)
    run(cost, stream, epochs=2, rule=CompositeRule([StepClipping(1), Adam()]))


def all_alike(values):
    confirm("range over units", np.ptp(values, axis=-1).max(), below=1e-5)
    confirm("range over examples", np.ptp(values), above=1e-3)


@bug("symmetric_units", "/mlp/tanh")
def every_weight_the_same():
    mlp = b.MLP([b.Tanh(), None], [6, 24, 1], weights_init=Constant(0.1))
    cost = squared_error(mlp.apply(pt.matrix("features")))
    fit(cost, surface(), epochs=4)
    all_alike(units(cost, surface(), "/mlp/tanh"))


@bug("symmetric_units", "/convnet/rectifier", when="before", floatx="float32")
def one_filter_copied_to_all():
    cost = cross_entropy(conv_logits())
    (filters,) = find(Model(cost), "/convnet/conv/W")
    filters.set_value(np.repeat(filters.get_value()[:1], 8, axis=0))
    train, valid = pictures()
    all_alike(units(cost, train, "/convnet/rectifier"))
    run(cost, train, valid, epochs=3)


@bug("vanishing_gradient", "/mlp/linear_0", when="before")
def twelve_logistic_layers():
    cost = cross_entropy(dense((64, *[24] * 12, 10), b.Logistic))
    train, valid = digits(640)
    sizes = gradient_sizes(cost, train)
    confirm("first over last", sizes["/mlp/linear_0/W"] / sizes["/mlp/linear_12/W"], below=1e-6)
    run(cost, train, valid, epochs=3, rule=Scale(0.1))


@bug("vanishing_gradient", "/encoder", when="before")
def first_state_forgotten_over_a_long_sequence():
    data = waves(320, 40) | {"context": surface(320)["features"]}
    data["targets"] = data["targets"] + data["context"][:, :1]
    rnn = ready(b.SimpleRecurrent(16, b.Tanh(), name="rnn"), Orthogonal(0.5))
    start = linear(pt.matrix("context"), 6, 16, "encoder")
    states = rnn.apply(linear(pt.tensor3("series"), 1, 16, "reader"), states=start)
    cost, stream = squared_error(linear(states[-1], 16, 1, "head")), time_first(data, "series")
    sizes = gradient_sizes(cost, stream)
    confirm("encoder over head", sizes["/encoder/W"] / sizes["/head/W"], below=1e-9)
    run(cost, stream, epochs=3, rule=Momentum(0.02, 0.9))


@bug("exploding_gradient", "/rnn", "/reader", when="before")
def rectified_recurrence_that_grows():
    rnn = ready(b.SimpleRecurrent(16, b.Rectifier(), name="rnn"), Identity(1.4))
    states = rnn.apply(linear(pt.tensor3("series"), 1, 16, "reader"))
    cost = squared_error(linear(states[-1], 16, 1, "head"))
    stream = time_first(waves(320, 30), "series")
    confirm("recurrent gradient", gradient_sizes(cost, stream)["/rnn/W"], above=1e5)
    run(cost, stream, epochs=2, rule=Adam(0.001))


@bug("exploding_gradient", *(f"/conv_{i}" for i in range(7)), floatx="float32")
def residual_convolutions_without_scaling():
    scheme = {"border_mode": "half", "weights_init": IsotropicGaussian(2)}
    maps = b.Convolutional((3, 3), 6, 1, name="conv_0", **scheme).apply(pt.tensor4("images"))
    for i in range(1, 7):
        maps += b.Convolutional((3, 3), 6, 6, name=f"conv_{i}", **scheme).apply(pt.maximum(maps, 0))
    cost = cross_entropy(linear(maps.flatten(2), 6 * 64, 10, "head"))
    train, _ = pictures(256)
    fit(cost, train, epochs=2, step_rule=Adam(1e-4))
    confirm("first layer's gradient", gradient_sizes(cost, train)["/conv_0/W"], above=1e4)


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

"""Bugs that the graph shows."""

import contextlib

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    convolved,
    cross_entropy,
    dense,
    embedded,
    gru,
    linear,
    lstm,
    ready,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import computed, curve, first_batch, units
from problems import (
    blobs,
    digits,
    floats,
    pictures,
    reviews,
    shifted,
    split,
    surface,
    text,
    time_first,
    waves,
)
from pytensor.gradient import zero_grad

from brickutils import Model, all_bricks, find, fit, get_path
from brickutils import bricks as b
from brickutils import extensions as e
from brickutils.algorithms import Adam
from brickutils.bricks.initialization import Constant, Glorot, IsotropicGaussian
from brickutils.data import as_stream
from brickutils.debug import NonFiniteError
from brickutils.graph import apply_batch_normalization, for_inference


@bug("double_softmax", "/squash", when="before", floatx="float32")
def logistic_after_a_logistic_head():
    data = reviews()
    data["targets"] = floats(data["targets"][:, None])
    states = gru(embedded(pt.lmatrix("tokens")), 16)
    chance = ready(b.MLP([b.Logistic()], [16, 1], name="head")).apply(states[-1])
    chance = b.Logistic(name="squash").apply(chance)
    cost = b.BinaryCrossEntropy().apply(pt.matrix("targets"), chance).copy("cost")
    run(cost, stream := time_first(data, "tokens"), epochs=3)
    confirm("lowest chance", computed(chance, first_batch(stream)).min(), above=0.499)


@bug("double_softmax", "/categoricalcrossentropy", when="before")
def logits_taken_for_probabilities():
    train, _ = pictures()
    logits = conv_logits()
    cost = b.CategoricalCrossEntropy().apply(pt.lvector("targets"), logits).copy("cost")
    confirm("lowest probability", computed(logits, train).min(), below=0)
    with contextlib.suppress(NonFiniteError):
        run(cost, train, epochs=2)


@bug("double_softmax", "/softmax", floatx="float32")
def raw_softmax_before_a_language_models_cost():
    tokens = pt.lmatrix("text").T
    hidden = block(with_positions(tokens[:-1], 20), causal=True)
    output = pt.special.softmax(linear(hidden, 16, 20, "readout"), axis=-1)
    loop = fit(cross_entropy(output, tokens[1:]), text(), epochs=4, step_rule=Adam(0.01))
    confirm("lowest cost, where 1.39 can be had", curve(loop).min(), above=2.5)


def reaches(brick, cost):
    owned = {x for part in all_bricks(brick) for x in part.parameters}
    return len(owned & set(Model(cost).parameters))


@bug("unused_brick", "/net/refine", floatx="float32")
def child_that_apply_forgets():
    class Net(b.Initializable):
        def __init__(self, **kwargs):
            self.stem = b.Convolutional((3, 3), 6, 1, name="stem")
            self.refine = b.Convolutional((3, 3), 6, 6, border_mode="half", name="refine")
            self.head = b.Linear(6 * 6 * 6, 10, name="head")
            super().__init__(children=[self.stem, self.refine, self.head], **kwargs)

        @b.application(inputs=["images"], outputs=["logits"])
        def apply(self, images):
            return self.head.apply(pt.maximum(self.stem.apply(images), 0).flatten(2))

    net = ready(Net())
    cost = cross_entropy(net.apply(pt.tensor4("images")))
    confirm("its parameters in the cost", reaches(net.refine, cost), below=1)
    train, valid = pictures()
    fit(cost, train, valid=valid, epochs=4)


@bug("unused_brick", "/positions", when="before", floatx="float32")
def positions_never_added():
    table = b.LookupTable(20, 16, name="table", weights_init=IsotropicGaussian(0.3))
    positions = b.LookupTable(12, 16, name="positions", weights_init=IsotropicGaussian(0.1))
    encoder = b.TransformerBlock(16, 2, causal=True, weights_init=Glorot(), biases_init=Constant(0))
    for brick in table, positions, encoder:
        brick.initialize()
    logits = linear(encoder.apply(table.apply(pt.lmatrix("tokens"))), 16, 20, "readout")
    cost = cross_entropy(logits, pt.lmatrix("targets"))
    confirm("its parameters in the cost", reaches(positions, cost), below=1)
    run(cost, time_first(shifted(text())), epochs=3)


@contextlib.contextmanager
def unmoved(cost, path):
    (parameter,) = find(Model(cost), path)
    start = parameter.get_value()
    yield
    confirm("its largest change", np.abs(parameter.get_value() - start).max(), below=1e-12)


@bug("untrained_parameter", "/convnet/conv/W", "/convnet/conv/b", when="before")
def only_the_heads_parameters_listed():
    features, width = convolved()
    head = ready(b.Linear(width, 10, name="head"))
    cost = cross_entropy(head.apply(features))
    with unmoved(cost, "/convnet/conv/W"):
        run(cost, *pictures(), parameters=list(head.parameters))


@bug("untrained_parameter", "/table/W")
def gradient_stopped_at_the_embedding():
    hidden = block(zero_grad(embedded(pt.lmatrix("tokens").T)))
    cost = cross_entropy(linear(hidden.mean(axis=0), 16, 2, "head"))
    with unmoved(cost, "/table/W"):
        fit(cost, reviews(), epochs=3)


def modes_differ(cost, batch):
    change = computed(cost, batch) - computed(for_inference(cost), batch)
    confirm("change in inference mode", abs(change), above=1e-4)


@bug("training_mode", "/convnet/norm", when="before", floatx="float32")
def validation_on_batch_statistics():
    norm = b.SpatialBatchNormalization(name="norm")
    layers = [b.Convolutional((3, 3), 6, use_bias=False), norm, b.Rectifier()]
    (cost,) = apply_batch_normalization(Model(cross_entropy(conv_logits(layers)))).outputs
    train, valid = pictures()
    run(cost, train, valid, epochs=3)
    modes_differ(cost, valid)


@bug("training_mode", "/block/dropout", floatx="float32")
def own_monitor_keeps_a_blocks_dropout():
    train, test = split(reviews(800))
    hidden = block(with_positions(pt.lmatrix("tokens").T), dropout=0.3)
    cost = cross_entropy(linear(hidden.mean(axis=0), 16, 2, "head"))
    monitor = e.DataStreamMonitoring([cost], as_stream(test, 100), prefix="test")
    fit(cost, train, epochs=3, extensions=[monitor])
    modes_differ(cost, test)


def is_affine(cost, data, start, end):
    x, y = units(cost, data, start), units(cost, data, end)
    x = np.column_stack([x, np.ones(len(x))])
    residue = np.abs(x @ np.linalg.lstsq(x, y, rcond=None)[0] - y).max()
    confirm("distance from an affine map", residue, below=1e-3)


@bug("no_nonlinearity", "/mlp/linear_1")
def mlp_without_an_activation():
    train, valid = split(surface())
    cost = squared_error(b.MLP([None, None], [6, 64, 1]).apply(pt.matrix("features")))
    fit(cost, train, valid=valid, epochs=4)
    is_affine(cost, train, "/mlp/linear_0", "/mlp/linear_1")


@bug("no_nonlinearity", "/convnet/conv_1", when="before")
def two_convolutions_in_a_row():
    layers = [b.Convolutional((3, 3), 8, name=f"conv_{i}") for i in range(2)]
    cost = cross_entropy(conv_logits([*layers, b.Rectifier()]))
    train, valid = pictures()
    once, twice = (
        units(cost, train | {"images": k * train["images"]}, "/convnet/conv_1") for k in (1, -2)
    )
    confirm("distance from a linear map", np.abs(twice + 2 * once).max(), below=1e-9)
    run(cost, train, valid, epochs=3)


def is_mixed(cost):
    confirm(
        "bytes of a weight", max(x.get_value().itemsize for x in Model(cost).parameters), below=5
    )
    confirm("bytes of the cost", np.dtype(cost.dtype).itemsize, above=7)


@bug("mixed_precision", "/sinusoids", when="before", floatx="float32")
def table_of_positions_from_numpy():
    class Sinusoids(b.Brick):
        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            table = np.sin(np.arange(12)[:, None] / 100 ** (np.arange(16) / 16))
            return input_ + 0.3 * table[:, None]

    hidden = block(Sinusoids().apply(embedded(pt.lmatrix("tokens"), 20)), causal=True)
    cost = cross_entropy(linear(hidden, 16, 20, "readout"), pt.lmatrix("targets"))
    is_mixed(cost)
    run(cost, time_first(shifted(text())), epochs=3)


@bug("mixed_precision", "/average", when="before", floatx="float32")
def states_divided_by_integer_lengths():
    class Average(b.Brick):
        @b.application(inputs=["states", "tokens"], outputs=["output"])
        def apply(self, states, tokens):
            return states.sum(axis=0) / pt.neq(tokens, 0).sum(axis=0)[:, None]

    tokens = pt.lmatrix("tokens")
    pooled = Average().apply(lstm(embedded(tokens), 16), tokens)
    cost = cross_entropy(linear(pooled, 16, 2, "head"))
    is_mixed(cost)
    run(cost, time_first(reviews(), "tokens"), epochs=3)


@bug("double_softmax", "/softmax")
def probabilities_taken_for_logits():
    train, valid = digits()
    output = b.MLP([b.Rectifier(), b.Softmax()], [64, 32, 10]).apply(pt.matrix("features"))
    loop = fit(cross_entropy(output), train, valid=valid, epochs=5, step_rule=Adam(0.01))
    # Logits from 0 to 1 cannot give ten classes a cost under log(1 + 9 / e).
    confirm("lowest cost", curve(loop).min(), above=1.46)


@bug("unused_brick", "/second", when="before")
def head_reads_the_wrong_layer():
    first = ready(b.MLP([b.Rectifier()], [64, 32], name="first"))
    second = ready(b.MLP([b.Rectifier()], [32, 32], name="second"))
    head = ready(b.Linear(32, 10, name="head"))
    hidden = first.apply(pt.matrix("features"))
    _deeper = second.apply(hidden)
    cost = cross_entropy(head.apply(hidden))
    confirm("its parameters in the cost", reaches(second, cost), below=1)
    run(cost, *digits())


@bug("untrained_parameter", "/rnn/W", "/rnn/initial_state", when="before", floatx="float32")
def parameters_chosen_by_a_narrow_pattern():
    rnn = ready(b.SimpleRecurrent(16, b.Tanh(), name="rnn"))
    states = rnn.apply(linear(pt.tensor3("series"), 1, 16, "linear_in"))
    cost = squared_error(linear(states[-1], 16, 1, "linear_out"))
    chosen = [x for x in Model(cost).parameters if "linear" in get_path(x)]
    with unmoved(cost, "/rnn/W"):
        run(cost, time_first(waves(), "series"), parameters=chosen)


@bug("training_mode", "/dropout", when="before")
def validation_with_dropout_on():
    hidden = b.Dropout(0.5).apply(b.Rectifier().apply(dense((64, 64))))
    cost = cross_entropy(linear(hidden, 64, 10, "head"))
    train, valid = digits()
    run(cost, train, valid)
    modes_differ(cost, valid)


@bug("no_nonlinearity", "/feedforward/down", floatx="float32")
def feedforward_drops_its_activations_result():
    class FeedForward(b.Initializable):
        def __init__(self, **kwargs):
            self.up, self.down = b.Linear(16, 64, name="up"), b.Linear(64, 16, name="down")
            self.dropout = b.Dropout(0.1)
            super().__init__(children=[self.up, self.dropout, self.down], **kwargs)

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            hidden = self.up.apply(input_)
            pt.maximum(hidden, 0)
            return self.down.apply(self.dropout.apply(hidden))

    hidden = embedded(pt.lmatrix("tokens").T)
    hidden += b.MultiHeadAttention(16, 2).apply(hidden)
    hidden += FeedForward().apply(hidden)
    cost = cross_entropy(linear(b.LayerNormalization(16).apply(hidden).mean(axis=0), 16, 2, "head"))
    fit(cost, reviews(), epochs=3)
    is_affine(for_inference(cost), reviews(), "/feedforward/up", "/feedforward/down")


@bug("mixed_precision", "features", floatx="float32")
def input_declared_as_double():
    cost = cross_entropy(b.MLP([b.Tanh(), None], [10, 16, 3]).apply(pt.dmatrix("features")))
    fit(cost, blobs(), epochs=3)
    is_mixed(cost)

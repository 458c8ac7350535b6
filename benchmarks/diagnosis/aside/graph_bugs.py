"""Bugs that the graph shows."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from aside.parts import (
    classified,
    conv,
    motion,
    next_note_cost,
    price_error,
    sign_cost,
    stem,
)
from aside.tasks import gestures, houses, rings, signs, strands, tunes
from builders import cross_entropy, embedded, gru, linear, lstm, ready, run
from cases import bug, confirm
from measures import computed, curve, units
from problems import split

from brickutils import Model, all_bricks, find, fit
from brickutils import bricks as b
from brickutils.algorithms import Adam, RMSProp
from brickutils.graph import batch_normalization, for_inference, for_training


@bug("double_softmax", "/normalize", floatx="float32")
def caller_normalizes_what_the_model_has_normalized():
    class Recognizer(b.Initializable):
        def __init__(self, **kwargs):
            self.reader, self.lstm = b.Linear(3, 48, name="reader"), b.LSTM(12)
            self.output = b.MLP([b.Softmax()], [12, 3], name="output")
            super().__init__(children=[self.reader, self.lstm, self.output], **kwargs)

        @b.application(inputs=["frames"], outputs=["scores"])
        def apply(self, frames):
            states, _ = self.lstm.apply(self.reader.apply(frames))
            return self.output.apply(states.mean(axis=0))

    chances = b.Softmax(name="normalize").apply(Recognizer().apply(motion()))
    cost = b.CategoricalCrossEntropy().apply(pt.lvector("label"), chances)
    fit(cost, gestures(), epochs=5, step_rule=Adam(0.02))
    # Logits from 0 to 1 cannot give one of three classes more than e / (e + 2).
    confirm("highest chance", computed(chances, gestures()).max(), below=0.577)


@bug("double_softmax", "/softmax", when="before")
def logistic_on_the_last_layer_as_on_the_others():
    head = ready(b.MLP([b.Logistic(), b.Logistic()], [8, 16, 4], name="head"))
    cost = cross_entropy(head.apply(stem().max(axis=(2, 3))), pt.lvector("label"))
    loop = run(cost, *split(signs()), epochs=6, rule=Adam(0.02))
    confirm("lowest cost", curve(loop).min(), above=np.log(1 + 3 / np.e))


def left_out(brick, cost):
    owned = {x for part in all_bricks(brick) for x in part.parameters}
    confirm("its parameters", len(owned), above=0)
    confirm("those in the cost", len(owned & set(Model(cost).parameters)), below=1)


@bug("unused_brick", "/layer_0", floatx="float32")
def each_layer_of_the_loop_reads_the_embedding():
    notes = pt.lmatrix("notes").T
    options = {"causal": True, "rotary": b.RotaryPositions()}
    layers = [ready(b.TransformerBlock(16, 2, name=f"layer_{i}", **options)) for i in range(2)]
    x = embedded(notes[:-1], 12)
    for layer in layers:
        hidden = layer.apply(x)
    cost = next_note_cost(hidden, 16, notes)
    left_out(layers[0], cost)
    fit(cost, tunes(), epochs=3)


@bug("unused_brick", "/leftward", when="before")
def copied_line_keeps_the_first_directions_name():
    rightward, leftward = (
        ready(b.SimpleRecurrent(16, b.Tanh(), name=name)) for name in ("rightward", "leftward")
    )
    x = embedded(pt.lmatrix("bases").T, 4)
    both = [rightward.apply(x), rightward.apply(x, reverse=True)]
    cost = classified(pt.concatenate(both, axis=2).max(axis=0), 32, 2)
    left_out(leftward, cost)
    run(cost, *split(strands()))


def stays_put(cost, path, train):
    (parameter,) = find(Model(cost), path)
    start = parameter.get_value()
    train()
    confirm("its largest change", np.abs(parameter.get_value() - start).max(), below=1e-12)


@bug("untrained_parameter", "/router/W", "/router/b")
def experts_switched_by_rounded_gates():
    x = pt.matrix("house")
    gates = pt.round(pt.sigmoid(linear(x, 8, 3, "router")))
    experts = [b.MLP([b.Tanh(), None], [8, 8, 1], name=f"expert_{i}") for i in range(3)]
    guesses = pt.concatenate([expert.apply(x) for expert in experts], axis=1)
    cost = price_error((gates * guesses).sum(axis=1, keepdims=True))
    stays_put(cost, "/router/W", lambda: fit(cost, houses(), epochs=4))


@bug("untrained_parameter", "/middle/W", "/middle/b", when="before", floatx="float32")
def new_layer_missing_from_the_list():
    first, middle = (
        ready(b.Convolutional((3, 3), 8, channels, name=name))
        for channels, name in [(3, "first"), (8, "middle")]
    )
    last = ready(b.Linear(8, 4, name="last"))
    maps = b.GELU().apply(middle.apply(b.Rectifier().apply(first.apply(pt.tensor4("photo")))))
    cost = cross_entropy(last.apply(maps.mean(axis=(2, 3))), pt.lvector("label"))
    listed = [*first.parameters, *last.parameters]
    stays_put(cost, "/middle/W", lambda: run(cost, *split(signs()), parameters=listed))


def depends_on_the_mode(cost, data):
    change = computed(cost, data) - computed(for_inference(cost), data)
    confirm("change in inference mode", abs(change), above=1e-4)


@bug("training_mode", "/note_dropout", when="before", floatx="float32")
def switched_cost_takes_the_plain_ones_name():
    notes = pt.lmatrix("notes").T
    x = b.Dropout(0.25, name="note_dropout").apply(embedded(notes[:-1], 12))
    cost = next_note_cost(gru(x, 16), 16, notes)
    cost = for_training(cost)
    train, valid = split(tunes())
    run(cost, train, valid)
    depends_on_the_mode(cost, valid)


@bug("training_mode", "/bn", when="before")
def only_graph_built_inside_the_training_context():
    norm = b.BatchNormalization(24, name="bn")
    norm.initialize()
    with batch_normalization(norm):
        hidden = b.Rectifier().apply(norm.apply(linear(pt.matrix("house"), 8, 24, "fc1")))
        cost = price_error(linear(hidden, 24, 1, "fc2"))
    train, valid = split(houses())
    run(cost, train, valid, rule=RMSProp(0.003))
    depends_on_the_mode(cost, valid)


def collapses(cost, data, start, end):
    x, y = units(cost, data, start), units(cost, data, end)
    x = np.column_stack([x, np.ones(len(x))])
    residue = np.abs(x @ np.linalg.lstsq(x, y, rcond=None)[0] - y).max()
    confirm("distance from an affine map", residue, below=1e-3)


@bug("no_nonlinearity", "/net/dense_1", floatx="float32")
def helpers_default_activation_is_the_identity():
    def layer(i, input_dim, output_dim, activation=b.Identity):
        return [b.Linear(input_dim, output_dim, name=f"dense_{i}"), activation(name=f"act_{i}")]

    net = b.Sequence([*layer(0, 2, 32), *layer(1, 32, 32), *layer(2, 32, 3)], name="net")
    cost = cross_entropy(net.apply(pt.matrix("point")), pt.lvector("label"))
    fit(cost, rings(), epochs=3)
    collapses(cost, rings(), "/net/dense_0", "/net/dense_2")


@bug("no_nonlinearity", "/classifier", when="before")
def rectifier_before_the_hidden_layer_and_not_after():
    last = b.Rectifier().apply(lstm(motion(), 3)[-1])
    cost = classified(linear(last, 16, 64, "hidden"), 64, 3)
    train, valid = split(gestures())
    run(cost, train, valid, epochs=3)
    collapses(cost, train, "/hidden", "/classifier")


def widened(cost, path):
    (weights,) = find(Model(cost), path)
    confirm("bytes of a weight", weights.get_value().itemsize, below=5)
    confirm("bytes of the cost", np.dtype(cost.dtype).itemsize, above=7)


@bug("mixed_precision", "/gain", "/gain/scale", floatx="float32")
def own_parameter_made_with_numpys_default_type():
    class Gain(b.Brick):
        def _allocate(self):
            self.parameters.append(pytensor.shared(np.ones(8), "scale"))

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return input_ * self.parameters[0][:, None, None]

    cost = sign_cost(b.Rectifier().apply(conv(Gain().apply(stem()), 8, 8, "second")))
    fit(cost, signs(), epochs=2)
    widened(cost, "/second/W")


@bug("mixed_precision", "/onehot", when="before", floatx="float32")
def one_hot_rows_of_numpys_eye():
    class OneHot(b.Brick):
        @b.application(inputs=["indices"], outputs=["output"])
        def apply(self, indices):
            return pt.constant(np.eye(4))[indices]

    x = linear(OneHot().apply(pt.lmatrix("bases").T), 4, 16, "project")
    encoder = ready(b.TransformerBlock(16, 4, rotary=b.RotaryPositions()))
    cost = classified(encoder.apply(x).mean(axis=0), 16, 2)
    widened(cost, "/project/W")
    run(cost, strands(), epochs=2)

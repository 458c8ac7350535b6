"""Bugs that the graph shows."""

import contextlib

import numpy as np
import pytensor.tensor as pt
from builders import (
    cross_entropy,
    dense,
    embedded,
    linear,
    ready,
    run,
    squared_error,
)
from cases import bug, confirm
from measures import (
    computed,
    curve,
    units,
)
from problems import (
    blobs,
    digits,
    reviews,
    time_first,
    waves,
)

from brickutils import (
    Model,
    all_bricks,
    find,
    fit,
    get_path,
)
from brickutils import bricks as b
from brickutils.algorithms import (
    Adam,
)
from brickutils.graph import for_inference


@bug("double_softmax", "/softmax")
def probabilities_taken_for_logits():
    train, valid = digits()
    output = b.MLP([b.Rectifier(), b.Softmax()], [64, 32, 10]).apply(pt.matrix("features"))
    loop = fit(cross_entropy(output), train, valid=valid, epochs=5, step_rule=Adam(0.01))
    # Logits from 0 to 1 cannot give ten classes a cost under log(1 + 9 / e).
    confirm("lowest cost", curve(loop).min(), above=1.46)


def reaches(brick, cost):
    owned = {x for part in all_bricks(brick) for x in part.parameters}
    return len(owned & set(Model(cost).parameters))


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


@contextlib.contextmanager
def unmoved(cost, path):
    (parameter,) = find(Model(cost), path)
    start = parameter.get_value()
    yield
    confirm("its largest change", np.abs(parameter.get_value() - start).max(), below=1e-12)


@bug("untrained_parameter", "/rnn/W", "/rnn/initial_state", when="before", floatx="float32")
def parameters_chosen_by_a_narrow_pattern():
    rnn = ready(b.SimpleRecurrent(16, b.Tanh(), name="rnn"))
    states = rnn.apply(linear(pt.tensor3("series"), 1, 16, "linear_in"))
    cost = squared_error(linear(states[-1], 16, 1, "linear_out"))
    chosen = [x for x in Model(cost).parameters if "linear" in get_path(x)]
    with unmoved(cost, "/rnn/W"):
        run(cost, time_first(waves(), "series"), parameters=chosen)


def modes_differ(cost, batch):
    change = computed(cost, batch) - computed(for_inference(cost), batch)
    confirm("change in inference mode", abs(change), above=1e-4)


@bug("training_mode", "/dropout", when="before")
def validation_with_dropout_on():
    hidden = b.Dropout(0.5).apply(b.Rectifier().apply(dense((64, 64))))
    cost = cross_entropy(linear(hidden, 64, 10, "head"))
    train, valid = digits()
    run(cost, train, valid)
    modes_differ(cost, valid)


def is_affine(cost, data, start, end):
    x, y = units(cost, data, start), units(cost, data, end)
    x = np.column_stack([x, np.ones(len(x))])
    residue = np.abs(x @ np.linalg.lstsq(x, y, rcond=None)[0] - y).max()
    confirm("distance from an affine map", residue, below=1e-3)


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


def is_mixed(cost):
    confirm(
        "bytes of a weight", max(x.get_value().itemsize for x in Model(cost).parameters), below=5
    )
    confirm("bytes of the cost", np.dtype(cost.dtype).itemsize, above=7)


@bug("mixed_precision", "features", floatx="float32")
def input_declared_as_double():
    cost = cross_entropy(b.MLP([b.Tanh(), None], [10, 16, 3]).apply(pt.dmatrix("features")))
    fit(cost, blobs(), epochs=3)
    is_mixed(cost)

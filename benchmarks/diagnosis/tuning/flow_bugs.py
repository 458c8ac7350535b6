"""Bugs that let an output depend on another example, or on a later step."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    convolved,
    cross_entropy,
    embedded,
    linear,
    lstm,
    ready,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import influence
from problems import digits, pictures, reviews, shifted, text, time_first, waves

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam


@bug("batch_mixing", "/attention")
def attention_given_the_batch_first():
    hidden = embedded(pt.lmatrix("tokens"))
    hidden += ready(b.MultiHeadAttention(16, 2, name="attention")).apply(hidden)
    logits = linear(hidden.mean(axis=1), 16, 2, "head")
    run(cross_entropy(logits), reviews(), epochs=3)
    confirm("pull of another example", influence(logits, reviews(), "tokens", 0, 1), above=1e-4)


@bug("batch_mixing", "/lstm", when="before", floatx="float32")
def recurrence_runs_over_the_examples():
    predictions = linear(lstm(pt.tensor3("series"), 1)[:, -1], 16, 1, "head")
    confirm("pull of another example", influence(predictions, waves(), "series", 0, 1), above=1e-3)
    run(squared_error(predictions), waves(), epochs=3)


@bug("batch_mixing", "/groups", when="before")
def reshape_in_place_of_a_transpose():
    class Groups(b.Brick):
        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return input_.reshape((4, input_.shape[0], 8)).max(axis=0)

    hidden = Groups().apply(linear(pt.matrix("features"), 64, 32, "hidden"))
    logits = linear(hidden, 8, 10, "head")
    train, _ = digits()
    confirm("pull of another example", influence(logits, train, "features", 0, 1), above=1e-3)
    run(cross_entropy(logits), train, epochs=3)


@bug("sees_the_future", "/block_1/attention", floatx="float32")
def second_block_is_not_causal():
    tokens = pt.lmatrix("text").T
    hidden = block(block(with_positions(tokens[:-1], 20), "block_0", causal=True), "block_1")
    logits = linear(hidden, 16, 20, "readout")
    fit(cross_entropy(logits, tokens[1:]), text(400), epochs=2)
    confirm("pull of a later step", influence(logits, text(), "text", np.s_[:, 6], 2), above=1e-3)


@bug("sees_the_future", "/encoder", "/encoder/backward", when="before")
def bidirectional_language_model():
    encoder = ready(b.Bidirectional(b.SimpleRecurrent(16, b.Tanh()), name="encoder"))
    logits = linear(encoder.apply(embedded(pt.lmatrix("tokens"), 20)), 32, 20, "readout")
    stream = time_first(shifted(text()))
    confirm("pull of a later step", influence(logits, stream, "tokens", 3, 2), above=1e-3)
    run(cross_entropy(logits, pt.lmatrix("targets")), stream, epochs=3)


@bug("sees_the_future", "/center", when="before", floatx="float32")
def centred_over_time_before_causal_attention():
    class Center(b.Brick):
        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return input_ - input_.mean(axis=0, keepdims=True)

    hidden = block(Center().apply(with_positions(pt.lmatrix("tokens"), 20)), causal=True)
    logits, stream = linear(hidden, 16, 20, "readout"), time_first(shifted(text()))
    confirm("pull of a later step", influence(logits, stream, "tokens", 6, 2), above=1e-3)
    run(cross_entropy(logits, pt.lmatrix("targets")), stream, epochs=2)


@bug("batch_mixing", "/normalize", floatx="float32")
def normalized_along_the_wrong_axis():
    class Normalize(b.Activation):
        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return input_ / pt.sqrt((input_**2).sum(axis=0, keepdims=True) + 1e-3)

    features, width = convolved()
    logits = linear(Normalize().apply(features), width, 10, "head")
    train, _ = pictures()
    fit(cross_entropy(logits), train, epochs=3, step_rule=Adam(0.01))
    confirm("pull of another example", influence(logits, train, "images", 0, 1), above=1e-3)


@bug("sees_the_future", "/conv")
def forecast_with_padding_on_both_sides():
    series, data = pt.tensor3("series"), {"series": waves()["series"]}
    conv = b.Convolutional((3, 1), 8, 1, border_mode=(1, 0), name="conv")
    hidden = b.Tanh().apply(conv.apply(series[:, None, :-1]))
    forecast = linear(hidden[..., 0].swapaxes(1, 2), 8, 1, "head")
    fit(((forecast - series[:, 1:]) ** 2).mean(), data, epochs=3, step_rule=Adam(0.01))
    pull = influence(forecast, data, "series", np.s_[:, 3], np.s_[:, 2])
    confirm("pull of a later step", pull, above=1e-3)

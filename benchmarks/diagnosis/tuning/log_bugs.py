"""Bugs that the log shows."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    cross_entropy,
    dense,
    embedded,
    gru,
    linear,
    lstm,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import curve
from problems import blobs, digits, pictures, shifted, split, surface, text, time_first

from brickutils import bricks as b
from brickutils import extensions as e
from brickutils import fit
from brickutils.algorithms import Adam, Momentum, RMSProp, Scale


def stays_flat(values):
    confirm("range over the first cost", np.ptp(values) / values[0], below=0.02)


@bug("no_progress", "train_cost", "valid_cost")
def rate_far_too_small():
    train, valid = digits(640)
    loop = fit(cross_entropy(dense()), train, valid=valid, epochs=12, step_rule=Scale(1e-6))
    stays_flat(curve(loop))


@bug("no_progress", "train_cost", floatx="float32")
def labels_shuffled_apart_from_their_images():
    train, _ = pictures(1200)
    train["targets"] = np.random.default_rng(0).permutation(train["targets"])
    layers = [b.Convolutional((3, 3), 4), b.Tanh(), b.AveragePooling((3, 3))]
    cost = cross_entropy(conv_logits(layers))
    stays_flat(curve(run(cost, train, epochs=10, batch_size=64, rule=Momentum(0.02, 0.9))))


@bug("rate_too_high", "train_cost", floatx="float32")
def transformer_with_adam_at_one():
    tokens = pt.lmatrix("text").T
    logits = linear(block(with_positions(tokens[:-1], 20), causal=True), 16, 20, "readout")
    loop = fit(cross_entropy(logits, tokens[1:]), text(256), epochs=8, step_rule=Adam(1.0))
    confirm("lowest cost over a guess's", curve(loop).min() / np.log(20), above=2)


@bug("rate_too_high", "train_cost", "valid_cost", floatx="float32")
def schedule_multiplies_where_it_should_divide():
    layers = [b.Convolutional((3, 3), 6), b.LeakyRectifier(0.1), b.MaxPooling((2, 2))]
    rule = RMSProp(0.005)
    growth = e.ExponentialDecay(rule.learning_rate, 2.0)
    cost = cross_entropy(conv_logits(layers))
    values = curve(run(cost, *pictures(480), epochs=10, rule=rule, extensions=[growth]))
    confirm("last over best", values[-1] / values.min(), above=10)


def parts_ways(loop, name="cost"):
    train, valid = curve(loop, f"train_{name}"), curve(loop, f"valid_{name}")
    confirm("training cost, last over first", train[-1] / train[0], below=0.5)
    confirm("validation cost, last over best", valid[-1] / valid.min(), above=1.3)


@bug("overfitting", "valid_cost")
def wide_net_on_few_noisy_points():
    train, valid = split(blobs(300, dim=10))
    noise = np.random.default_rng(0)
    for data in train, valid:
        data["features"] += 1.5 * noise.normal(size=data["features"].shape)
    parts_ways(fit(cross_entropy(dense((10, 128, 128, 3))), train, valid=valid, epochs=40))


@bug("overfitting", "valid_nll", floatx="float32")
def language_model_learns_a_short_text_by_heart():
    tokens = pt.lmatrix("text").T
    logits = linear(lstm(embedded(tokens[:-1], 20), 16, 48), 48, 20, "readout")
    train, valid = split(text(112), 64)
    cost = cross_entropy(logits, tokens[1:]).copy("nll")
    loop = fit(cost, train, valid=valid, epochs=35, batch_size=16, step_rule=Adam(0.02))
    parts_ways(loop, "nll")


@bug("no_progress", "train_loss", floatx="float32")
def decay_meant_for_epochs_runs_each_batch():
    logits = linear(gru(embedded(pt.lmatrix("tokens"), 20), 16), 16, 20, "readout")
    cost, rule = cross_entropy(logits, pt.lmatrix("targets")).copy("loss"), Adam(0.001)
    decay = e.ExponentialDecay(rule.learning_rate, 0.5, after_batch=True)
    loop = run(cost, time_first(shifted(text(384))), epochs=10, rule=rule, extensions=[decay])
    stays_flat(curve(loop, "train_loss"))


@bug("rate_too_high", "train_cost", "valid_cost")
def regression_that_diverges():
    train, valid = split(surface(600))
    cost = squared_error(dense((6, 1)))
    values = curve(run(cost, train, valid, epochs=10, batch_size=100, rule=Scale(1.05)))
    confirm("last over first", values[-1] / values[0], above=100)


@bug("overfitting", "valid_cost", floatx="float32")
def convnet_learns_wrong_labels_by_heart():
    train, valid = pictures(160)
    train["targets"][::3] = np.random.default_rng(0).integers(10, size=54)
    cost = cross_entropy(conv_logits([b.Convolutional((3, 3), 12), b.Rectifier()]))
    parts_ways(run(cost, train, valid, epochs=30, rule=Adam(0.02)))

"""Bugs that the log shows."""

import numpy as np
import pytensor.tensor as pt
from builders import conv_logits, cross_entropy, dense, embedded, gru, linear, run, squared_error
from cases import bug, confirm
from measures import curve
from problems import pictures, shifted, split, surface, text, time_first

from brickutils import bricks as b
from brickutils import extensions as e
from brickutils.algorithms import Adam, Scale


def stays_flat(values):
    confirm("range over the first cost", np.ptp(values) / values[0], below=0.02)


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


def parts_ways(loop, name="cost"):
    train, valid = curve(loop, f"train_{name}"), curve(loop, f"valid_{name}")
    confirm("training cost, last over first", train[-1] / train[0], below=0.5)
    confirm("validation cost, last over best", valid[-1] / valid.min(), above=1.3)


@bug("overfitting", "valid_cost", floatx="float32")
def convnet_learns_wrong_labels_by_heart():
    train, valid = pictures(160)
    train["targets"][::3] = np.random.default_rng(0).integers(10, size=54)
    cost = cross_entropy(conv_logits([b.Convolutional((3, 3), 12), b.Rectifier()]))
    parts_ways(run(cost, train, valid, epochs=30, rule=Adam(0.02)))

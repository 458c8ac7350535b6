"""Healthy runs whose data looks suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import conv_logits, cross_entropy, gru, linear, ready, run
from cases import healthy
from measures import learned
from problems import floats, pictures, rows, shifted, split, surface, text, time_first

from brickutils import bricks as b
from brickutils import fit, shared_floatx
from brickutils.algorithms import Adam, Scale


@healthy()
def one_hot_characters():
    data = shifted(text(800, symbols=40))
    data["tokens"] = np.eye(40)[data["tokens"]]
    logits = linear(gru(pt.tensor3("tokens"), 40, 24), 24, 40, "readout")
    cost = cross_entropy(logits, pt.lmatrix("targets"))
    learned(run(cost, *map(time_first, split(data)), rule=Adam(0.02)), 1.8)


@healthy("float32")
def validation_set_sorted_by_class():
    train, valid = pictures()
    valid = rows(valid, np.argsort(valid["targets"]))
    cost = cross_entropy(conv_logits())
    learned(fit(cost, train, valid=valid, epochs=6, batch_size=16, step_rule=Adam(0.005)), 0.5)


@healthy()
def exclusive_or():
    data = {
        "features": floats([[0, 0], [0, 1], [1, 0], [1, 1]]),
        "targets": floats([[0], [1], [1], [0]]),
    }
    chance = ready(b.MLP([b.Tanh(), b.Logistic()], [2, 4, 1])).apply(pt.matrix("features"))
    cost = b.BinaryCrossEntropy().apply(pt.matrix("targets"), chance).copy("cost")
    learned(run(cost, data, epochs=250, rule=Adam(0.03)), 0.05)


@healthy()
def raw_linear_regression_on_large_targets():
    x = surface()["features"]
    data = {
        "x": x,
        "y": 300 + x @ np.arange(10, 70, 10) + np.random.default_rng(0).normal(size=1000),
    }
    weights, bias = shared_floatx(np.zeros(6), name="weights"), shared_floatx(0.0, name="bias")
    cost = ((pt.matrix("x") @ weights + bias - pt.vector("y")) ** 2).mean().copy("cost")
    learned(run(cost, *split(data), epochs=6, rule=Scale(0.03), parameters=[weights, bias]), 1.3)

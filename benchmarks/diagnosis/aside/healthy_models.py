"""Healthy runs whose models look suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import convolved, cross_entropy, embedded, linear, ready, run, squared_error
from cases import healthy
from measures import learned
from problems import digits, floats, pictures, reviews, split, surface, time_first

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam, Momentum
from brickutils.bricks.initialization import Constant, He, Orthogonal
from brickutils.engine import RandomStream


@healthy("float32")
def new_head_on_a_frozen_body():
    train, valid = pictures()
    layers = [b.Convolutional((3, 3), 8), b.SpatialBatchNormalization(), b.Rectifier()]
    features, width = convolved(layers)
    fit(cross_entropy(linear(features, width, 10, "head")), train, epochs=3)
    train, valid = (x | {"targets": x["targets"] % 2} for x in (train, valid))
    cost = cross_entropy(linear(features, width, 2, "parity"))
    learned(fit(cost, train, valid=valid, epochs=5, freeze="/convnet"), 0.35)


@healthy()
def residual_branches_that_start_at_zero():
    hidden = b.Tanh().apply(linear(pt.matrix("features"), 6, 24, "stem"))
    for i in range(3):
        branch = ready(b.MLP([b.Rectifier(), None], [24, 24, 24], name=f"branch_{i}"), He())
        Constant(0).initialize(branch.linear_transformations[-1].W, None)
        hidden += branch.apply(hidden)
    cost = squared_error(linear(hidden, 24, 1, "head"))
    learned(run(cost, *split(surface(1400)), epochs=5, rule=Adam(0.003)), 0.15)


@healthy("float32")
def head_that_starts_at_zero():
    features, width = convolved()
    cost = cross_entropy(ready(b.Linear(width, 10, name="head"), Constant(0)).apply(features))
    learned(run(cost, *pictures(), epochs=5, rule=Momentum(0.1, 0.9)), 0.5)


@healthy()
def bidirectional_tagger_with_a_full_mask():
    tokens = reviews(800)["tokens"]
    data = {"tokens": tokens, "mask": floats(np.ones(tokens.shape))}
    data["tags"] = np.int64(np.roll(tokens, -1, axis=1) > 15) + 2 * (tokens % 2)
    encoder = ready(b.Bidirectional(b.SimpleRecurrent(16, b.Tanh())), Orthogonal(0.8))
    states = encoder.apply(embedded(pt.lmatrix("tokens")), mask=pt.matrix("mask"))
    cost = cross_entropy(linear(states, 32, 4, "tagger"), pt.lmatrix("tags"))
    learned(run(cost, *map(time_first, split(data))), 0.3)


@healthy("float32")
def variational_autoencoder_by_hand():
    x = pt.matrix("features")
    hidden = b.MLP([b.Tanh()], [64, 48], name="encoder").apply(x)
    mean, log_std = (b.Linear(48, 4, name=name).apply(hidden) for name in ("mean", "log_std"))
    code = mean + pt.exp(log_std) * RandomStream(1).normal(size=mean.shape)
    pixels = b.MLP([b.Tanh(), b.Logistic()], [4, 48, 64], name="decoder").apply(code)
    divergence = (0.5 * (mean**2 + pt.exp(2 * log_std) - 1) - log_std).sum(axis=1).mean()
    cost = b.BinaryCrossEntropy().apply(x, pixels) + divergence
    train, valid = ({"features": floats(data["features"] > 0.5)} for data in digits())
    learned(fit(cost, train, valid=valid, epochs=8, step_rule=Adam(0.01)), 22)

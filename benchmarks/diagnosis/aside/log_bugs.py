"""Bugs that the log shows."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import classified, elman, motion, sign_cost, stem
from aside.tasks import gestures, ratings, signs, strands
from builders import block, embedded, run
from cases import bug, confirm
from measures import curve
from problems import split

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam, CompositeRule, Momentum, StepClipping


@bug("no_progress", "train_cost", "valid_cost", floatx="float32")
def clipping_threshold_typed_as_an_epsilon():
    train, valid = split(signs(520))
    rule = CompositeRule([StepClipping(1e-6), Momentum(0.05, 0.9)])
    values = curve(fit(sign_cost(stem()), train, valid=valid, epochs=12, step_rule=rule))
    confirm("range over the first cost", np.ptp(values) / values[0], below=0.01)


@bug("rate_too_high", "train_cost", "valid_cost")
def momentum_and_rate_in_each_others_place():
    cost = classified(elman(motion(), 3, 32, "rnn")[-1], 32, 3)
    values = curve(run(cost, *split(gestures()), epochs=12, rule=Momentum(0.99, 0.01)))
    confirm("last costs over a guess's", values[-6:].mean() / np.log(3), above=1.5)


def memorizes(loop, name="cost"):
    train, valid = curve(loop, f"train_{name}"), curve(loop, f"valid_{name}")
    confirm("training cost, last over first", train[-1] / train[0], below=0.3)
    confirm("validation cost, last over best", valid[-1] / valid.min(), above=1.3)


@bug("overfitting", "valid_mse")
def recommender_with_more_factors_than_ratings():
    user = embedded(pt.lvector("user"), 40, 24, "users", std=0.1)
    film = embedded(pt.lvector("film"), 30, 24, "films", std=0.1)
    scorer = b.MLP([b.Rectifier(), None], [48, 64, 1], name="scorer")
    guess = scorer.apply(pt.concatenate([user, film], axis=1))[:, 0]
    cost = ((guess - pt.vector("stars")) ** 2).mean().copy("mse")
    train, valid = split(ratings(700, noise=1.2))
    memorizes(fit(cost, train, valid=valid, epochs=30, step_rule=Adam(0.01)), "mse")


@bug("overfitting", "valid_cost", floatx="float32")
def transformer_on_a_hundred_strands():
    x = embedded(pt.lmatrix("bases").T, 4) + embedded(pt.arange(14), 14, name="places")[:, None]
    cost = classified(block(x).mean(axis=0), 16, 2)
    memorizes(run(cost, *split(strands(200), 100), epochs=55, rule=Adam(0.01)))

"""Bugs that let an output depend on another example, or on a later step."""

import numpy as np
import pytensor.tensor as pt
from builders import convolved, cross_entropy, linear
from cases import bug, confirm
from measures import influence
from problems import pictures, waves

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam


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

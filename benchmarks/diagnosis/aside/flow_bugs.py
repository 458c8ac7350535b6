"""Bugs that let an output depend on another example, or on a later step."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import elman, motion, stem
from aside.tasks import demand, gestures, signs, tunes
from builders import cross_entropy, embedded, linear, lstm, ready, run
from cases import bug, confirm
from measures import influence

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam


@bug("batch_mixing", "/pool", floatx="float32")
def attention_pooling_normalized_over_the_last_axis():
    class Pool(b.Initializable):
        def __init__(self, **kwargs):
            self.score = b.Linear(16, 1, use_bias=False, name="score")
            super().__init__(children=[self.score], **kwargs)

        @b.application(inputs=["states"], outputs=["output"])
        def apply(self, states):
            weights = pt.special.softmax(self.score.apply(states)[..., 0], axis=-1)
            return (weights[..., None] * states).sum(axis=0)

    logits = linear(Pool().apply(lstm(motion(), 3)), 16, 3, "classifier")
    fit(cross_entropy(logits, pt.lvector("label")), gestures(), epochs=3, step_rule=Adam(0.01))
    confirm("pull of another example", influence(logits, gestures(), "motion", 0, 1), above=1e-4)


@bug("batch_mixing", "/excite", when="before")
def channel_gate_squeezes_the_batch_too():
    class Excite(b.Initializable):
        def __init__(self, **kwargs):
            self.gate = b.MLP([b.Tanh(), b.Logistic()], [8, 4, 8], name="gate")
            super().__init__(children=[self.gate], **kwargs)

        @b.application(inputs=["maps"], outputs=["output"])
        def apply(self, maps):
            return maps * self.gate.apply(maps.mean(axis=(0, 2, 3))[None])[..., None, None]

    logits = linear(ready(Excite()).apply(stem()).max(axis=(2, 3)), 8, 4, "classifier")
    confirm("pull of another example", influence(logits, signs(), "photo", 0, 1), above=1e-4)
    run(cross_entropy(logits, pt.lvector("label")), signs(), epochs=3)


@bug("sees_the_future", "/selfattention", floatx="float32")
def own_causal_mask_off_by_one():
    class SelfAttention(b.Initializable):
        def __init__(self, **kwargs):
            self.qkv = b.Linear(16, 48, use_bias=False, name="qkv")
            super().__init__(children=[self.qkv], **kwargs)

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            qkv, steps = self.qkv.apply(input_), pt.arange(input_.shape[1])
            scores = qkv[..., :16] @ qkv[..., 16:32].swapaxes(1, 2) / 4
            scores = pt.where(steps[None] <= steps[:, None] + 1, scores, -1e9)
            return pt.special.softmax(scores, axis=-1) @ qkv[..., 32:]

    notes = pt.lmatrix("notes")
    x = embedded(notes[:, :-1], 12) + embedded(pt.arange(10), 10, name="places")
    logits = linear(x + SelfAttention().apply(x), 16, 12, "next_note")
    cost = cross_entropy(logits.reshape((-1, 12)), notes[:, 1:].flatten())
    fit(cost, tunes(), epochs=4, step_rule=Adam(0.01))
    low = {"notes": tunes()["notes"] % 11}  # `influence` adds one, which must stay in the table.
    pull = influence(logits, low, "notes", np.s_[:, 4], np.s_[:, 3])
    confirm("pull of a later step", pull, above=1e-3)


@bug("sees_the_future", "/upper", when="before")
def forecasters_second_layer_runs_backwards():
    days = pt.tensor3("demand").swapaxes(0, 1)
    lower = elman(days[:-1], 1, 12, "lower")
    forecast = linear(elman(lower, 12, 12, "upper", reverse=True)[::-1], 12, 1, "forecast")
    pull = influence(forecast, demand(), "demand", np.s_[:, 5], 4)
    confirm("pull of a later step", pull, above=1e-3)
    run(b.SquaredError().apply(days[1:], forecast).copy("cost"), demand(), epochs=3)

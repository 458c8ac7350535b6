"""Bugs in the units and their gradients."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import classified, conv, motion, price_error
from aside.tasks import gestures, houses, rings, signs
from builders import ready, run
from cases import bug, confirm
from measures import computed, dead_share, gradient_sizes, units
from problems import split

from brickutils import bricks as b
from brickutils import fit, shared_floatx
from brickutils.algorithms import Adam, Momentum
from brickutils.bricks.initialization import Constant, IsotropicGaussian


@bug("dead_units", "/rnn/rectifier", when="before", floatx="float32")
def bias_meant_for_a_gate_given_to_a_rectified_recurrence():
    reader = ready(b.Linear(3, 24, name="reader"), bias=-3)
    states = ready(b.SimpleRecurrent(24, b.Rectifier(), name="rnn")).apply(reader.apply(motion()))
    train, valid = split(gestures())
    confirm("dead share", np.mean((computed(states, train) == 0).all(axis=(0, 1))), above=0.9)
    run(classified(states[-1], 24, 3), train, valid, epochs=3)


@bug("dead_units", "/detect")
def rectifier_after_negated_distances():
    class Prototypes(b.Initializable):
        def _allocate(self):
            self.parameters.append(shared_floatx(np.full((20, 2), np.nan), "centres"))

        def _initialize(self):
            self.weights_init.initialize(self.parameters[0], self.rng)

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return -((input_[:, None] - self.parameters[0]) ** 2).sum(axis=2)

    closeness = Prototypes(weights_init=IsotropicGaussian(1)).apply(pt.matrix("point"))
    cost = classified(b.Rectifier(name="detect").apply(closeness), 20, 3)
    fit(cost, rings(), epochs=3)
    confirm("dead share", dead_share(cost, rings(), "/detect"), above=0.99)


@bug("saturation", "/pooler/tanh", when="before", floatx="float32")
def maps_summed_where_a_mean_was_meant():
    maps = b.Softplus().apply(conv(pt.tensor4("photo"), 3, 16, "stem", border_mode="half"))
    pooler = ready(b.MLP([b.Tanh()], [16, 24], name="pooler"))
    cost = classified(pooler.apply(maps.sum(axis=(2, 3))), 24, 4)
    train, valid = split(signs())
    confirm("saturated share", np.mean(abs(units(cost, train, "/pooler/tanh")) > 0.99), above=0.85)
    run(cost, train, valid, epochs=3, rule=Adam(0.001))


@bug("symmetric_units", "/regressor/logistic")
def all_zeros_as_for_a_linear_regression():
    zeros = {"weights_init": Constant(0), "biases_init": Constant(0)}
    mlp = b.MLP([b.Logistic(), None], [8, 16, 1], name="regressor", **zeros)
    cost = price_error(mlp.apply(pt.matrix("house")))
    train, valid = split(houses())
    fit(cost, train, valid=valid, epochs=12, step_rule=Momentum(0.02, 0.9))
    values = units(cost, train, "/regressor/logistic")
    confirm("range over units", np.ptp(values, axis=1).max(), below=1e-6)
    confirm("range over examples", np.ptp(values), above=0.1)


@bug("vanishing_gradient", "/in_0", "/rnn_0", when="before")
def six_logistic_recurrences_on_top_of_each_other():
    hidden, small = motion(), IsotropicGaussian(0.05)
    for i in range(6):
        inputs = ready(b.Linear(10 if i else 3, 10, name=f"in_{i}"), small).apply(hidden)
        hidden = ready(b.SimpleRecurrent(10, b.Logistic(), name=f"rnn_{i}"), small).apply(inputs)
    cost, data = classified(hidden[-1], 10, 3), gestures(320, 8)
    sizes = gradient_sizes(cost, data)
    confirm("first over last", sizes["/in_0/W"] / sizes["/classifier/W"], below=1e-6)
    run(cost, data, epochs=2, rule=Momentum(0.05, 0.9))


# Every layer's gradient is the product of the same large factors, so each is as much to blame.
@bug("exploding_gradient", *(f"/fc_{i}" for i in range(7)), "/classifier", floatx="float32")
def fan_in_formula_upside_down():
    hidden = pt.tensor4("photo").flatten(2)
    for i, fan_in in enumerate([243, *[32] * 6]):
        scheme = IsotropicGaussian(np.sqrt(fan_in / 2))
        hidden = b.Linear(fan_in, 32, name=f"fc_{i}", weights_init=scheme).apply(hidden)
        hidden = b.LeakyRectifier(0.1, name=f"leaky_{i}").apply(hidden)
    cost = classified(hidden, 32, 4)
    fit(cost, signs(), epochs=3)
    confirm("first layer's gradient", gradient_sizes(cost, signs())["/fc_0/W"], above=1e3)

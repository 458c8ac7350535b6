"""Paths choose what is left as it is."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import ComputationGraph, FinishAfter, GradientDescent, MainLoop, Model
from brickutils.algorithms import AdamW
from brickutils.bricks import BatchNormalization, Linear
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IterableDataset
from brickutils.graph import apply_batch_normalization, batch_normalization

FEATURES = np.random.default_rng(0).normal(3, 2, (2, 5, 3))


class Net:
    def __init__(self, **of_body):
        self.body = BatchNormalization(3, name="body", **of_body)
        self.neck = BatchNormalization(3, name="neck")
        self.head = Linear(3, 1, name="head", weights_init=Glorot(), biases_init=Constant(0))
        for brick in self.body, self.neck, self.head:
            brick.initialize()
        with batch_normalization(self.neck):
            output = self.head.apply(self.neck.apply(self.body.apply(pt.matrix("x"))))
        self.cost = pt.sqr(output - 1).mean()
        self.model = Model(self.cost)

    def changed_by(self, cost, freeze):
        """Return the top bricks of which training changes parameters, and statistics."""
        before = self.model.get_parameter_values()
        algorithm = GradientDescent(cost, self.model.parameters, AdamW(0.1), freeze=freeze)
        stream = DataStream(IterableDataset({"x": FEATURES}))
        MainLoop(algorithm, stream, extensions=[FinishAfter(after_n_epochs=1)]).run()
        after = self.model.get_parameter_values()
        return [
            {key[1:5] for key in old if not np.array_equal(old[key], new[key])}
            for old, new in [(before, after), (before.persistent, after.persistent)]
        ]

    def by_batch(self):
        return apply_batch_normalization(ComputationGraph(self.cost)).outputs[0]


@pytest.mark.parametrize("spelling", ["/body", ["/b*/*"], "brick"])
def test_a_frozen_brick_keeps_its_parameters_and_statistics(spelling):
    net = Net()
    freeze = net.body if spelling == "brick" else spelling
    assert net.changed_by(net.cost, freeze) == [{"neck", "head"}, {"neck"}]


def test_statistics_stay_in_training_mode_too_and_without_parameters():
    net = Net(learn_scale=False, learn_shift=False)
    with pytest.raises(ValueError, match="/body is frozen with statistics that have never"):
        net.changed_by(net.by_batch(), "/body")
    net.body.population_mean.set_value(net.body.population_mean.get_value() + 3)
    assert net.changed_by(net.by_batch(), "/body") == [{"neck", "head"}, {"neck"}]


def test_freezing_only_parameters_lets_the_statistics_move():
    net = Net()
    assert net.changed_by(net.by_batch(), net.body.parameters) == [
        {"neck", "head"},
        {"body", "neck"},
    ]
    with pytest.raises(ValueError, match="/body in inference mode"):
        (net := Net()).changed_by(net.cost, "/head")


def test_bad_choices_are_refused():
    net = Net()
    with pytest.raises(ValueError, match=r"'/haed/W' matches no parameter.*/head/W"):
        GradientDescent(net.cost, net.model.parameters, freeze=["/body", "/haed/W"])
    with pytest.raises(ValueError, match="no parameter to train"):
        GradientDescent(net.cost, net.model.parameters, freeze="/**")
    with pytest.raises(TypeError, match="Expected patterns"):
        GradientDescent(net.cost, net.model.parameters, freeze=[3])

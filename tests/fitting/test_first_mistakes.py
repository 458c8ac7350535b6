"""What someone who is used to PyTorch or Keras writes first."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import bricks as b
from brickutils import fit, shared_floatx
from brickutils.algorithms import Adam, CompositeRule, Scale

x, labels = pt.matrix("x"), pt.lvector("labels")


def fitted(brick, rule=None):
    """Return its first parameter after a run that moves nothing."""
    cost = brick.apply(x).mean()
    fit(
        cost,
        {"x": np.ones((4, 2))},
        epochs=1,
        step_rule=rule or Scale(0),
        progress=False,
        diagnose=False,
    )
    return brick.parameters[0].get_value()


class Gain(b.Brick):
    def _allocate(self):
        self.parameters.append(shared_floatx(np.zeros(2), "gain"))

    def _initialize(self):
        self.parameters[0].set_value(np.full(2, 3.0))

    @b.application
    def apply(self, input_):
        return input_ * self.parameters[0]


class StartsAtZero(Gain):
    def _allocate(self):
        super()._allocate()


def test_fit_fills_zeros_that_only_hold_a_place():
    assert fitted(Gain()).tolist() == [3, 3]
    assert fitted(StartsAtZero()).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("brick", "step", "value"),
    [(Gain(), "allocate", [0, 1]), (Gain(), "initialize", [0, 0]), (b.Bias(2), "allocate", [0, 0])],
)
def test_fit_keeps_what_was_set(brick, step, value):
    getattr(brick, step)()
    brick.biases_init = b.initialization.Constant(5)
    brick.parameters[0].set_value(np.array(value, float))
    assert fitted(brick).tolist() == value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Adam([shared_floatx(np.ones(2))]), "not given the parameters"),
        (lambda: fitted(Gain(), Adam), r"such as Adam\(\)"),
        (lambda: fitted(Gain(), "adam"), r"such as Adam\(\).*got 'adam'"),
        (lambda: fitted(Gain(), CompositeRule([Adam])), r"such as Adam\(\)"),
        (lambda: b.Softmax().categorical_cross_entropy(x, labels), "/softmax takes the labels"),
        (lambda: b.CategoricalCrossEntropy().apply(x, labels), "labels first"),
        (lambda: b.MisclassificationRate().apply(x, labels), "labels first"),
    ],
)
def test_the_habits_of_other_libraries_are_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()

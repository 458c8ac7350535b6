"""Tied weights are one parameter, and a weight may be an expression."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import Model, find, function
from brickutils import bricks as b
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.bricks.select import Selector

INIT = {"weights_init": IsotropicGaussian(), "biases_init": Constant(0)}
# The class, its arguments, the attribute of its first parameter, and its inputs.
BRICKS = {
    "linear": (b.Linear, (2, 2), "W", [np.ones((1, 2))]),
    "lookup": (b.LookupTable, (2, 2), "W", [np.array([1])]),
    "conv": (b.Convolutional, ((2, 2), 1, 1), "W", [np.ones((1, 1, 2, 2))]),
    "simple": (b.SimpleRecurrent, (2, b.Tanh()), "W", [np.ones((2, 1, 2))]),
    "lstm": (b.LSTM, (2,), "W_state", [np.ones((2, 1, 8))]),
    "gru": (b.GatedRecurrent, (2,), "state_to_state", [np.ones((2, 1, 2)), np.ones((2, 1, 4))]),
    "norm": (b.LayerNormalization, (2,), "scale", [np.array([[0.0, 1.0]])]),
}


def applied(brick, inputs):
    return brick.apply(*map(pt.constant, inputs), as_list=True)[0]


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("name", BRICKS)
def test_a_tied_parameter_stays_its_owners(name, factor):
    kind, arguments, attribute, inputs = BRICKS[name]
    owner, copy, tied = (kind(*arguments, name=x, seed=1, **INIT) for x in ("z", "copy", "a"))
    for brick in owner, copy:
        brick.initialize()
    weights, value = owner.parameters[0], owner.parameters[0].get_value()
    tied.allocate()
    tied.parameters[0] = weights if factor == 1 else factor * weights
    tied.rng = np.random.RandomState(2)
    tied.initialize()
    assert_array_equal(weights.get_value(), value)
    copy.parameters[0].set_value(factor * value)
    for source, target in zip(tied.parameters[1:], copy.parameters[1:], strict=True):
        target.set_value(source.get_value())
    assert_allclose(*function([], [applied(tied, inputs), applied(copy, inputs)])())
    found = Model([applied(owner, inputs), applied(tied, inputs)]).get_parameter_dict()
    assert found[f"/z.{attribute}"] is weights and f"/a.{attribute}" not in found
    assert dict(found) == Selector([tied, owner]).get_parameters()


@pytest.mark.parametrize("name", [*BRICKS, "gates"])
def test_a_subclass_computes_a_weight(name):
    kind, arguments, attribute, inputs = BRICKS[name.replace("gates", "gru")]
    attribute, index = ("state_to_gates", 1) if name == "gates" else (attribute, 0)
    doubled = type("Doubled", (kind,), {attribute: property(lambda x: 2 * x.parameters[index])})
    own, plain = doubled(*arguments, seed=1, **INIT), kind(*arguments, seed=1, **INIT)
    for brick in own, plain:
        brick.initialize()
    plain.parameters[index].set_value(2 * plain.parameters[index].get_value())
    assert_allclose(*function([], [applied(own, inputs), applied(plain, inputs)])())
    assert set(Model(applied(own, inputs)).parameters) == set(own.parameters)


def test_a_subclass_takes_its_weight_from_another_brick():
    encoder = b.Linear(3, 2, name="encoder", **INIT)
    encoder.initialize()

    class Decoder(b.Linear):
        @property
        def W(self):
            return encoder.W.T

    decoder = Decoder(2, 3, **INIT)
    decoder.initialize()
    model = Model(decoder.apply(encoder.apply(pt.matrix("x"))))
    assert sorted(model.get_parameter_dict()) == ["/decoder.b", "/encoder.W", "/encoder.b"]
    norm = function([], find(model, "/decoder/W_norm"))()
    assert_allclose(norm, np.linalg.norm(encoder.W.get_value()))


def test_all_parameters_may_be_tied_at_once():
    first, second = b.LSTM(2, name="first"), b.LSTM(2, name="second")
    for brick in first, second:
        brick.allocate()
    second.parameters = first.parameters
    assert set(Model(second.apply(pt.tensor3())).parameters) == set(first.parameters)


def test_allocating_a_parent_does_not_undo_a_tie():
    encoder, decoder = b.Linear(3, 2, name="encoder"), b.Linear(2, 3, name="decoder")
    for brick in encoder, decoder:
        brick.allocate()
    decoder.parameters[0] = encoder.W.T
    weights = encoder.W
    output = b.Sequence([encoder, decoder]).apply(pt.matrix("x"))
    assert set(Model(output).parameters) == {weights, encoder.b, decoder.b}
    with pytest.raises(ValueError, match=r"/mlp/linear_0. Call allocate\(\) on /mlp"):
        b.MLP([None], [2, 3], prototype=decoder).allocate()


def test_a_parent_ties_as_it_allocates():
    class Autoencoder(b.MLP):
        def _allocate(self):
            self.children[1].parameters[0] = self.children[0].W.T

    inner = Autoencoder([None, None], [3, 2, 3], use_bias=False, **INIT)
    inner.allocate()
    outer = b.Sequence([inner])
    outer.initialize()
    values = Model(outer.apply(pt.matrix("x"))).get_parameter_values()
    assert list(values) == ["/sequence/autoencoder/linear_0.W"]
    assert np.isfinite(list(values.values())).all()

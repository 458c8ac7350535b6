"""What a child keeps of its own, and what its parent decides."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import Model, fit, function
from brickutils import bricks as b
from brickutils.bricks import generation as g
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.engine._variables import shared_floatx
from brickutils.graph import all_bricks
from brickutils.graph.roles import BIAS, has_roles

INIT = {"weights_init": IsotropicGaussian(), "biases_init": IsotropicGaussian()}


def parameters(brick):
    return [x for below in all_bricks(brick) for x in below.parameters]


def trained(brick):
    """Give it values, but no schemes."""
    brick.allocate()
    for x in parameters(brick):
        x.set_value(np.full_like(x.get_value(), 7))
    return brick


@pytest.mark.parametrize(
    "make",
    [
        lambda: b.Linear(2, 2),
        lambda: b.BatchNormalizedMLP([b.Tanh()], [2, 2]),
        lambda: b.Bidirectional(b.LSTM(2)),
        lambda: b.TransformerBlock(2, 1),
    ],
)
def test_a_trained_brick_keeps_its_weights_at_any_depth(make):
    body, head = trained(make()), b.Linear(2, 1, name="head", **INIT)
    before = parameters(body)
    b.Sequence([b.Sequence([body]), head]).initialize()
    assert parameters(body) == before
    assert all((x.get_value() == 7).all() for x in before)
    assert np.isfinite(head.W.get_value()).all()


def test_fit_starts_from_the_weights_that_were_brought():
    body, x = trained(b.Linear(2, 2)), pt.matrix("x")
    output = b.Sequence([body, b.Linear(2, 1, name="head")]).apply(x)
    fit(output.mean(), {"x": np.zeros((4, 2), x.dtype)}, epochs=1)
    assert_array_equal(body.W.get_value(), np.full((2, 2), 7))


def test_statistics_and_earlier_graphs_stay_with_the_brick():
    norm, linear, x = b.BatchNormalization(2), b.Linear(2, 2), pt.matrix("x")
    earlier = Model(norm.apply(linear.apply(x)))
    norm.population_mean.set_value(np.full(2, 3, x.dtype))
    later = Model(b.Sequence([linear, norm]).apply(x))
    assert set(later.shared_variables) == set(earlier.shared_variables)
    assert norm.population_mean.get_value().tolist() == [3, 3]
    assert len(linear.auxiliary_variables) == 2


def test_only_the_first_initialize_spares_values_and_it_fills_the_rest():
    (linear := b.Linear(1, 1, weights_init=Constant(1), biases_init=Constant(2))).allocate()
    linear.W.set_value([[7]])
    (parent := b.Sequence([linear])).initialize()
    assert [x.get_value().item() for x in linear.parameters] == [7, 2]
    parent.initialize()
    assert [x.get_value().item() for x in linear.parameters] == [1, 2]


def test_numbers_that_only_hold_a_place_are_initialized():
    class Gain(b.Tanh):
        def _allocate(self):
            self.parameters = [shared_floatx(np.ones(1), "gain")]

        def _initialize(self):
            self.parameters[0].set_value([5])

    (gain := Gain()).allocate()
    b.Sequence([gain]).initialize()
    assert gain.parameters[0].get_value() == 5


def test_an_initialized_brick_that_was_allocated_again_is_blank():
    (lstm := b.LSTM(1, weights_init=Constant(1))).initialize()
    lstm.allocate()
    b.Sequence([lstm]).initialize()
    assert (lstm.W_state.get_value() == 1).all()


def test_a_parent_resizes_only_what_has_no_values():
    (blank := b.Linear(2, 2)).allocate()
    full = trained(b.Linear(2, 2, name="full"))
    readout(post_merge=blank).allocate()
    assert blank.W.get_value().shape == (3, 3)
    with pytest.raises(ValueError, match="would lose the weights of /readout/full"):
        readout(post_merge=full).allocate()
    assert_array_equal(full.W.get_value(), np.full((2, 2), 7))


def test_the_copies_of_a_prototype_do_not_start_out_equal():
    (mlp := b.MLP([None] * 2, [2, 2, 2], trained(b.Linear(2, 2)), **INIT)).initialize()
    assert len({layer.W.get_value()[0, 0] for layer in mlp.children} - {7}) == 2


def test_a_scheme_of_its_own_stays_and_an_inherited_one_gives_way():
    mlp = b.MLP([None] * 2, [1, 1, 1], weights_init=Constant(1), biases_init=Constant(2))
    mlp.children[1].weights_init = Constant(3)
    mlp.initialize()
    assert [x.get_value().item() for x in parameters(mlp)] == [1, 2, 3, 2]
    mlp.weights_init = Constant(4)
    mlp.push_initialization_config()
    mlp.initialize()
    assert [x.get_value().item() for x in parameters(mlp)] == [4, 2, 3, 2]


def stack(**kwargs):
    return b.RecurrentStack([b.LSTM(2), b.LSTM(2)], **kwargs)


def attention(**kwargs):
    sizes = {"state_names": ["states"], "state_dims": [2], "attended_dim": 2}
    return g.SequenceContentAttention(2, **sizes, **kwargs)


def readout(**kwargs):
    brick = g.Readout(source_names=["states"], readout_dim=3, **kwargs)
    brick.source_dims = [2]
    return brick


@pytest.mark.parametrize(
    "make",
    [
        stack,
        attention,
        readout,
        lambda **kwargs: b.Bias(2, **kwargs),
        lambda **kwargs: b.Bidirectional(stack(), **kwargs),
        lambda **kwargs: g.AttentionRecurrent(b.LSTM(2), attention(), **kwargs),
        lambda **kwargs: g.SequenceGenerator(readout(), stack(), **kwargs),
    ],
)
def test_use_bias_false_leaves_no_bias(make):
    for options, expected in ({}, True), ({"use_bias": False}, False):
        (brick := make(**options, **INIT)).initialize()
        assert any(has_roles(x, [BIAS]) for x in parameters(brick)) == expected


def test_a_bias_without_a_bias_passes_its_input_on():
    x = pt.matrix("x")
    assert_allclose(function([x], b.Bias(2, use_bias=False).apply(x))([[1, 2]]), [[1, 2]])

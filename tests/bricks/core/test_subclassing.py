"""Subclasses that override a part of a library brick get the rest as it was."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import function, grad, shared_floatx
from brickutils.bricks import (
    LSTM,
    Brick,
    Fork,
    Identity,
    Linear,
    LookupTable,
    SimpleRecurrent,
    application,
)
from brickutils.bricks._attention.transitions import AttentionRecurrent
from brickutils.bricks.generation import Readout, SequenceContentAttention, SequenceGenerator
from brickutils.bricks.initialization import Constant
from brickutils.bricks.recurrent import recurrent
from brickutils.graph.roles import WEIGHT, add_role

ONES = {"weights_init": Constant(1), "biases_init": Constant(0)}


def test_a_lookup_table_takes_a_scheme_for_biases_that_it_does_not_need():
    table = LookupTable(2, 1, **ONES)
    table.initialize()
    assert_allclose(table.W.get_value(), [[1], [1]])


def test_a_missing_scheme_is_also_an_attribute_error():
    with pytest.raises(AttributeError, match="biases_init is None"):
        Linear(1, 1).initialize()


def test_an_application_knows_its_class():
    assert Linear.apply.brick is Linear


def test_children_see_that_the_config_was_pushed_and_a_failure_undoes_that():
    class Child(Brick):
        def _push_allocation_config(self):
            raise LookupError(self.parents[0].allocation_config_pushed)

    parent = Brick(children=[Child()])
    with pytest.raises(LookupError, match="True"):
        parent.allocate()
    assert not parent.allocation_config_pushed


def test_a_fork_is_named_before_its_constructor_and_has_a_child_replaced():
    class Gates(Fork):
        def __init__(self, **kwargs):
            self.output_names = ["a", "b"]
            super().__init__(self.output_names, **kwargs)

    fork = Gates(input_dim=2, output_dims=[3, 4])
    fork.children[1] = Linear(name="own")
    fork.allocate()
    assert [child.W.get_value().shape for child in fork.children] == [(2, 3), (2, 4)]


def test_a_transition_with_parameters_of_no_role():
    class Plain(SimpleRecurrent):
        def _allocate(self):
            self.parameters = [shared_floatx([[np.nan]], "W"), shared_floatx([5.0], "start")]

    rnn = Plain(1, Identity(), **ONES)
    rnn.initialize()
    assert_allclose(function([], rnn.apply(pt.ones((2, 1, 1))))().ravel(), [6, 7])


def test_a_transition_leaves_the_weights_of_its_subclass_alone():
    class Projected(LSTM):
        def _allocate(self):
            super()._allocate()
            self.parameters.append(shared_floatx([7.0], "projection"))
            add_role(self.parameters[-1], WEIGHT)

    lstm = Projected(1, **ONES)
    lstm.initialize()
    assert [x.get_value().mean() for x in lstm.parameters] == [1, 1, 1, 1, 0, 0, 7]


def test_scan_kwargs_reach_the_loop():
    rnn, x = SimpleRecurrent(1, Identity(), **ONES), pt.tensor3("x")
    rnn.initialize()
    last = rnn.apply(x, scan_kwargs={"truncate_gradient": 2})[-1].sum()
    assert_allclose(function([x], grad(last, x))(np.ones((4, 1, 1))).ravel(), [0, 0, 1, 1])


def counting(generator_class):
    """Return a generator whose states are 0, 1, 3, 7: it emits each state, plus one."""
    readout = Readout(readout_dim=1, source_names=["states"])
    generator = generator_class(readout, SimpleRecurrent(1, Identity()), **ONES)
    generator.initialize()
    readout.post_merge.parameters[0].set_value(np.ones(1))
    return generator


def test_a_generator_adds_an_output_to_generate():
    class WithSquares(SequenceGenerator):
        @recurrent(sequences=[], contexts=[], states=["states", "outputs"])
        def generate(self, outputs, **kwargs):
            step = super().generate(outputs, iterate=False, as_dict=True, **kwargs)
            return [*step.values(), step["states"] ** 2]

        @generate.property("outputs")
        def generate_outputs(self):
            return ["states", "outputs", "costs", "squares"]

    results = counting(WithSquares).generate(n_steps=3, batch_size=1, as_dict=True)
    assert_allclose(function([], results["squares"])().ravel(), [1, 9, 49])


def test_a_generator_refuses_what_is_no_state_or_context():
    with pytest.raises(TypeError, match=r"/sequencegenerator .* no use for \['state'\]"):
        counting(SequenceGenerator).cost_matrix(pt.ones((3, 2, 1)), state=pt.ones((2, 1)))


def test_an_attending_transition_extends_its_step():
    class Counted(AttentionRecurrent):
        @application
        def take_glimpses(self, **kwargs):
            self.names = list(super().take_glimpses(as_dict=True, **kwargs))

    attention = SequenceContentAttention(2, state_names=["states"], attended_dim=2)
    transition = Counted(SimpleRecurrent(1, Identity()), attention)
    transition.take_glimpses(states=pt.matrix(), attended=pt.tensor3())
    assert transition.names == ["weighted_averages", "weights"]


def test_a_sequence_of_numbers_where_the_states_are_given():
    class Scaling(Brick):
        @recurrent(sequences=["factor"], states=["x"], contexts=[], outputs=["x"])
        def apply(self, factor, x):
            return factor * x

    results = Scaling().apply(np.array([2.0, 3.0]), np.ones((1, 2)))
    assert_allclose(function([], results)(), [[[2, 2]], [[6, 6]]])


def test_a_size_may_be_a_whole_float():
    linear = Linear(8 / 2, 1e1)
    linear.allocate()
    assert linear.W.get_value().shape == (4, 10)

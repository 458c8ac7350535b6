"""The older spellings of bricks compute what NumPy does."""

import numpy as np
import pytest
from blocks.bricks import (
    Brick,
    Initializable,
    Linear,
    Sigmoid,
    Tanh,
    application,
    lazy,
)
from blocks.bricks.conv import Convolutional, ConvolutionalSequence
from blocks.bricks.lookup import LookupTable
from blocks.bricks.parallel import Fork
from blocks.bricks.recurrent import BaseRecurrent, GatedRecurrent, SimpleRecurrent, recurrent
from blocks.bricks.wrappers import As2D, WithAxesSwapped
from blocks.filter import VariableFilter
from blocks.graph import ComputationGraph
from blocks.initialization import Constant, IsotropicGaussian
from blocks.model import Model
from blocks.roles import BIASES, OUTPUT, WEIGHTS, add_role
from blocks.select import Selector
from blocks.utils import graph_inputs, named_copy, shared_floatx_zeros, update_instance
from numpy.testing import assert_allclose
from scipy.special import expit
from theano import function, tensor

RANDOM = {"weights_init": IsotropicGaussian(), "biases_init": IsotropicGaussian()}


def sample(*shape):
    return np.random.default_rng(0).normal(size=shape)


class Affine(Initializable):
    @lazy
    def __init__(self, dim, scale=2, **kwargs):
        super().__init__(**kwargs)
        update_instance(self, locals())

    def _allocate(self):
        self.params = [shared_floatx_zeros((self.dim,), name="W")]
        self.params.append(shared_floatx_zeros((self.dim,), name="b"))
        add_role(self.params[0], WEIGHTS)
        add_role(self.params[1], BIASES)

    def _initialize(self):
        for parameter in self.params:
            self.weights_init.initialize(parameter, self.rng)

    @application
    def apply(self, x):
        return self.scale * x * self.params[0] + self.params[1]


def test_a_brick_with_params_and_a_bare_lazy():
    brick, x = Affine(weights_init=Constant(3)), tensor.matrix("x")
    assert (brick.dim, brick.scale, Affine(4).dim) == (None, 2, 4)
    brick.dim = 2
    brick.initialize()
    model = Model(brick.apply(x))
    assert dict(Selector(brick).get_params()) == dict(model.get_params())
    assert list(Selector(brick).get_params(param_name="b")) == ["/affine.b"]
    assert VariableFilter(roles=[WEIGHTS])(model.variables) == [brick.params[0]]
    model.set_param_values(param_values={**model.get_param_values(), "/affine.b": np.ones(2)})
    assert_allclose(function([x], model.get_objective())([[1.0, 2.0]]), [[7, 13]])


def test_params_may_hold_settings_instead():
    brick = Linear(2, 2)
    brick.params = {"dropout": 0.5}
    brick.allocate()
    assert brick.params == {"dropout": 0.5}
    assert len(brick.parameters) == 2


def test_sigmoid_and_the_old_wrappers():
    linear, x, values = Linear(3, 2, **RANDOM), tensor.tensor3("x"), sample(4, 3, 3)
    folding, swapping = As2D(linear.apply), WithAxesSwapped(linear.apply, 1, 2)
    folding.allocate()
    swapping.initialize()
    W, b = (parameter.get_value() for parameter in linear.params)
    flat, swapped = Sigmoid().apply(folding.apply(x)), swapping.apply(x)
    assert flat.name == "sigmoid_apply_output"
    assert_allclose(function([x], flat)(values), expit(values @ W + b))
    assert_allclose(
        function([x], swapped)(values), np.einsum("bit,io->bot", values, W) + b[:, None]
    )


def test_old_keywords_of_library_bricks():
    assert Convolutional((3, 3), 2, 1, image_shape=(5, 6)).get_dim("output") == (2, 3, 4)
    with pytest.raises(TypeError, match="image_size= or its older spelling image_shape=, not both"):
        Convolutional((3, 3), 2, 1, image_shape=(5, 6), image_size=(5, 6))
    fork = Fork(["a", "b"], 2, output_dims={"b": 4, "a": 3})
    fork.allocate()
    assert [child.W.get_value().shape for child in fork.children] == [(2, 3), (2, 4)]
    table = LookupTable(3, 2)
    looked_up = table.lookup(tensor.lvector())
    found = VariableFilter(application=table.apply, roles=[OUTPUT])(ComputationGraph(looked_up))
    assert found == [looked_up]


def test_a_layer_that_only_has_num_filters():
    class Doubling(Brick):
        num_filters = 6

        @application
        def apply(self, x):
            return tensor.concatenate([x, x], axis=1)

        def get_dim(self, name):
            return (6, *self.image_size)

    sequence = ConvolutionalSequence([Doubling(), Convolutional((2, 2), 4)], 3, image_size=(5, 5))
    sequence.allocate()
    assert sequence.layers[1].W.get_value().shape == (4, 6, 2, 2)


def test_initial_state_is_asked_for_each_state():
    class Sums(BaseRecurrent):
        @recurrent(sequences=["x"], states=["a", "b"], contexts=[], outputs=["a", "b"])
        def step(self, x, a, b):
            return a + x, b + x

        def get_dim(self, name):
            return 2

    class Offset(Sums):
        @application
        def initial_state(self, state_name, batch_size, *args, **kwargs):
            zeros = super().initial_state(state_name, batch_size, *args, **kwargs)
            return zeros + 5 if state_name == "b" else zeros

    x, values = tensor.tensor3("x"), sample(3, 1, 2)
    results = function([x], [*Sums().step(x), *Offset().step(x)])(values)
    assert_allclose(results, [values.cumsum(0) + start for start in (0, 0, 0, 5)])


def test_initial_state_of_a_library_brick_is_the_learned_one():
    rnn = SimpleRecurrent(2, Tanh())
    rnn.allocate()
    rnn.params[1].set_value(np.array([1.0, 2.0]))
    assert_allclose(function([], rnn.initial_state("states", 3))(), [[1, 2]] * 3)


def test_a_gru_takes_its_gates_apart():
    gru = GatedRecurrent(2, weights_init=IsotropicGaussian())
    gru.initialize()
    x, z, r = sample(3, 1, 4, 2)
    gru.params[2].set_value(h := np.array([0.5, -1.0]))
    W, gates = gru.state_to_state.get_value(), gru.state_to_gates.get_value()
    update, reset = expit(z + h @ gates[:, :2]), expit(r + h @ gates[:, 2:])
    expected = update * np.tanh(x + (reset * h) @ W) + (1 - update) * h
    states = gru.apply(inputs=x, update_inputs=z, reset_inputs=r)
    assert_allclose(function([], states)(), expected)


def test_old_helpers():
    x, y = tensor.scalar("x"), tensor.scalar("y")
    inner = 2 * x
    assert (named_copy(inner, "twice").name, inner.name) == ("twice", None)
    assert graph_inputs([inner + y], blockers=[inner]) == [y]

"""Under the old names, bricks and graphs mean what they did in Blocks."""

import pickle

import numpy as np
import pytest
from blocks import bricks, config
from blocks.bricks import (
    Brick,
    Initializable,
    Linear,
    Tanh,
    application,
    conv3d,
)
from blocks.bricks import sequence_generators as g
from blocks.bricks.conv import Convolutional
from blocks.bricks.recurrent import BaseRecurrent, SimpleRecurrent
from blocks.initialization import IsotropicGaussian
from blocks.model import Model
from blocks.roles import WEIGHT, add_role
from blocks.utils import shared_floatx_zeros
from numpy.testing import assert_allclose
from scipy.special import expit
from theano import function, tensor

import brickutils

RANDOM = {"weights_init": IsotropicGaussian(), "biases_init": IsotropicGaussian()}


def sample(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_a_negative_index_counts_from_the_end_only_under_the_old_names():
    indices = tensor.lvector("indices")
    feedback, native = g.LookupFeedback(3, 2, **RANDOM), brickutils.bricks.LookupTable(3, 2)
    feedback.initialize()
    last = feedback.lookup.W.get_value()[-1:]
    assert_allclose(function([indices], feedback.feedback(indices))([-1]), last)
    with pytest.raises(IndexError, match="negative"):
        function([indices], native.apply(indices))([-1])


def test_costs_broadcast_and_take_any_label():
    y, y_hat, labels, p = tensor.col(), tensor.vector(), tensor.lvector(), tensor.matrix()
    assert function([y, y_hat], bricks.SquaredError().apply(y, y_hat))([[0], [1]], [0, 1]) == 1
    costs = [bricks.MisclassificationRate().apply(labels, p), g.SoftmaxEmitter().cost(p, labels)[0]]
    assert_allclose(function([labels, p], costs)([-1], [[0, 1]]), [1, -np.log(expit(1))])


def test_cross_entropies_are_stable():
    x, y = tensor.tensor3("x"), tensor.matrix("y")
    costs = [
        tensor.nnet.binary_crossentropy(tensor.nnet.sigmoid(x)[0].T, y.T).sum(),
        tensor.nnet.sigmoid_binary_crossentropy(x[0], y).sum(),
        tensor.nnet.categorical_crossentropy(tensor.nnet.softmax(x[0]).reshape(y.shape), y).sum(),
        bricks.CategoricalCrossEntropy().apply(y, bricks.Softmax().apply(x)[0]),
    ]
    compute = function([x, y], [*costs, *(tensor.grad(cost, x) for cost in costs)])
    results = compute([[[-np.inf, -1000, 1000]]], [[0, 1, 0]])
    assert_allclose(results[:4], 2000)
    assert_allclose(np.reshape(results[4:], (4, 3)), [[0, -1, 1]] * 4)


def test_the_first_sequence_gives_the_number_of_steps():
    rnn, x, mask = SimpleRecurrent(2, Tanh(), **RANDOM), tensor.tensor3(), tensor.matrix()
    compute = function([x, mask], rnn.apply(x, mask=mask))
    assert len(compute(sample(3, 1, 2), np.ones((5, 1)))) == 3
    with pytest.raises(ValueError, match="shorter than inputs"):
        compute(sample(5, 1, 2), np.ones((3, 1)))


@pytest.mark.parametrize("base", [Brick, Initializable, bricks.Softmax, BaseRecurrent])
def test_a_brick_that_is_no_child_only_draws_a_warning(base):
    class Loose(base):
        @application
        def apply(self, x):
            return Tanh().apply(x)

    with pytest.warns(UserWarning, match="/loose applies /tanh"):
        Loose().apply(tensor.matrix())


def test_what_is_not_there_is_only_remarked_on(caplog):
    readout = g.Readout(readout_dim=1, source_names=["states"])
    generator = g.SequenceGenerator(readout, SimpleRecurrent(1, Tanh()))
    with pytest.warns(UserWarning, match=r"ignores \['batch_size'\]"):
        generator.cost_matrix(tensor.tensor3(), batch_size=2)
    x = tensor.matrix("x")
    model = Model(Linear(1, 1).apply(x))
    with pytest.warns(UserWarning, match="not replaced: x"):
        model.replace({x: tensor.matrix()}).replace({x: x})
    model.set_parameter_values({"/linear.b": [3.0], "/other.b": [1.0]})
    assert "/other.b" in caplog.text
    assert model.get_parameter_values()["/linear.b"] == 3


def test_setting_the_default_seed_does_not_restart_the_seeds():
    try:
        seeds = []
        for _ in range(2):
            config.default_seed = 5
            seeds += [Linear().seed, bricks.Random().theano_seed]
    finally:
        del brickutils.config.default_seed
    assert seeds[0] != seeds[2] and seeds[1] != seeds[3]


def test_native_bricks_keep_their_own_attributes():
    class Own(brickutils.bricks.BaseRecurrent):
        def initial_state(self, a, b):
            pass

    brick = Own()
    brick.params = [shared_floatx_zeros(1)]
    assert not brick.parameters and "initial_states" not in vars(Own)


def test_old_bricks_pickle_under_their_own_classes():
    for kind in Convolutional, conv3d.Convolutional:
        copy = pickle.loads(pickle.dumps(kind()))
        assert (type(copy), copy.name) == (kind, "convolutional")


def test_a_model_keeps_each_of_the_parameters_that_one_brick_names_alike():
    class Affine(Brick):
        def _allocate(self):
            self.parameters = [shared_floatx_zeros((), name="w") for _ in range(2)]
            for parameter in self.parameters:
                add_role(parameter, WEIGHT)

        @application
        def apply(self, x):
            return self.parameters[0] * x + self.parameters[1]

    x = tensor.scalar()
    first, second = (Model(Affine().apply(x)) for _ in range(2))
    first.set_parameter_values({"/affine.w[0]": 2.0, "/affine.w[1]": 3.0})
    second.set_parameter_values(first.get_parameter_values())
    assert function([x], second.outputs[0])(10) == 23
    with pytest.raises(ValueError, match="one path"):
        Model(first.outputs[0] + second.outputs[0])

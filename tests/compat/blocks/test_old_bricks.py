"""The older spellings of bricks compute what NumPy does."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
from blocks import bricks, config
from blocks.bricks import (
    MLP,
    Brick,
    Initializable,
    Linear,
    Sigmoid,
    Tanh,
    application,
    conv3d,
    lazy,
)
from blocks.bricks import sequence_generators as g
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

import brickutils
from brickutils.compat._blocks.aliases import MODULES
from brickutils.compat._blocks.omissions import LEFT_OUT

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


def test_the_config_module_is_also_the_config():
    from blocks.config_parser import config as parsed

    assert parsed is config.config is brickutils.config
    try:
        config.default_seed = 7
        assert parsed.default_seed == config.default_seed == 7
    finally:
        del parsed.default_seed
    assert config.default_seed == 1


def test_classes_derive_from_the_native_ones_and_keep_their_signatures():
    from blocks.bricks.base import _Brick

    assert issubclass(MLP, brickutils.bricks.MLP)
    assert type(MLP) is _Brick
    assert list(inspect.signature(Convolutional).parameters)[:2] == ["filter_size", "num_filters"]


def test_star_imports_do_not_hide_the_brick_sequence_or_the_scheme_identity():
    for name in MODULES:
        names = vars(importlib.import_module(name))
        assert issubclass(names.get("Sequence", MLP), brickutils.bricks.Sequence), name
        if name not in ("blocks.bricks", "blocks.bricks.simple"):
            assert not issubclass(names.get("Identity", Constant), Brick), name


def test_what_is_left_out_gives_advice():
    for dotted in LEFT_OUT:
        module, _, name = dotted.rpartition(".")
        with pytest.raises(ImportError if name == "*" else NotImplementedError, match="has no"):
            getattr(importlib.import_module(module), name)()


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

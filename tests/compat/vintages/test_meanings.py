"""Each meaning, on the last day before it changed and on the first after, against NumPy."""

import copy
import pickle

import h5py
import numpy as np
import pytest
import theano
from blocks.algorithms import AdaDelta, Adam, CompositeRule, GradientDescent, RemoveNotFinite
from blocks.bricks import NDimensionalSoftmax, Softmax, Tanh, conv
from blocks.bricks.recurrent import LSTM, GatedRecurrent, SimpleRecurrent
from blocks.bricks.sequence_generators import Readout, SequenceGenerator, SoftmaxEmitter
from blocks.extensions import FinishAfter
from blocks.extensions.saveload import Checkpoint, Load
from blocks.initialization import Constant, IsotropicGaussian
from blocks.main_loop import MainLoop
from blocks.serialization import load
from fuel.datasets import MNIST, IterableDataset
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from theano import tensor

import brickutils
from brickutils.compat import install
from brickutils.compat._vintages import parse_date
from brickutils.data.converters import fill_hdf5_file

asks = lambda: pytest.raises(SystemExit, match=r"(?s)test_meanings.py:\d+: .*--as-of")  # noqa: E731


def test_a_month_or_a_year_is_its_last_day():
    days = [str(parse_date(x)) for x in ("2015", "2016-02", "2015-5-4")]
    assert days == ["2015-12-31", "2016-02-29", "2015-05-04"]
    for text in "", "15", "May 2015", "2015-13", "2015-00", "2015-02-30", "2015-05-00", "0000":
        with pytest.raises(ValueError, match="is no date"):
            install(as_of=text)


def descended(rule):
    w = theano.shared(1.0, "w")
    algorithm = GradientDescent(w**2 / 2, [w], rule)
    for _ in range(3):
        algorithm.process_batch({})
    return w.get_value()


def adam(rate, kept=0.9, kept_square=0.999, decay=1.0):
    w, m, v = 1.0, 0, 0
    for t in 1, 2, 3:
        b = kept * decay ** (t - 1)
        m, v = b * m + (1 - b) * w, kept_square * v + (1 - kept_square) * w**2
        w -= rate * np.sqrt(1 - kept_square**t) / (1 - b**t) * m / (np.sqrt(v) + 1e-8)
    return w


@pytest.mark.parametrize(
    ("day", "make", "expected", "count"),
    [
        ("2015-03-03", Adam, adam(0.0002, decay=1e-8), 2),
        ("2015-03-04", Adam, adam(0.002, decay=1e-8), 1),
        ("2015-04-14", lambda: Adam(0.1), adam(0.1, decay=1 - 1e-8), 1),
        ("2017-01-24", lambda: Adam(0.1, 0.8, 0.1, 1e-8, 1), adam(0.1, 0.2, 0.9), 1),
        ("2016", lambda: Adam(0.1, beta1=theano.shared(1.0), decay_factor=1), adam(0.1, 0), 1),
        ("2016", lambda: Adam(0.1, beta1=0.5, decay_factor=1), adam(0.1, 0.5), 0),
        ("2017-01-25", lambda: Adam(0.1, 0.8), adam(0.1, 0.8), 0),
        ("2015-01", lambda: brickutils.algorithms.Adam(0.1, 0.8), adam(0.1, 0.8), 0),
    ],
)
def test_adam(day, make, expected, count, lines):
    install(as_of=day)
    assert_allclose([descended(make()), descended(make())], expected, rtol=1e-12)
    assert len(lines()) == count


def test_the_defaults_of_other_rules(lines):
    def defaults(day):
        install(as_of=day)
        rule, guard = AdaDelta(), RemoveNotFinite()
        return [x.get_value() for x in (rule.decay_rate, rule.epsilon, guard.scaler)]

    assert defaults("2015-05-26") == [0.95, 1e-6, 1]
    assert defaults("2015-04-24") == [0.95, 1e-6, 0.1]
    assert defaults("2015-04-23") == [0, 1e-7, 0.1]
    descended(CompositeRule([RemoveNotFinite(1), AdaDelta(0.9, 1e-6)]))
    assert not lines()
    descended(CompositeRule([RemoveNotFinite(), AdaDelta(0.9)]))
    assert len(lines()) == 2


def test_a_rule_asks_only_if_it_is_used_and_depends_on_the_date(undated):
    rules = [Adam(), Adam(0.1, 0.8, decay_factor=1), AdaDelta(), RemoveNotFinite()]
    assert_allclose(descended(Adam(0.1, decay_factor=1)), adam(0.1))
    for rule in rules:
        with asks():
            descended(rule)
    with asks():
        Adam(beta1=1)


def convnet(size):
    layers = [conv.ConvolutionalLayer(Tanh().apply, (3, 3), n, (2, 2)) for n in (16, 32)]
    network = conv.ConvolutionalSequence(layers, 1, image_size=(size, size))
    network.allocate()
    return np.prod(network.get_dim("output")), layers[0].convolution.convolution.b.ndim


def test_the_retired_layers_never_tied_their_biases(lines):
    assert (convnet(28), lines()) == ((800, 3), [])
    install(as_of="2015-11-06")
    assert (convnet(28), len(lines())) == ((800, 3), 1)
    install(as_of="2015-11-05")
    assert (convnet(22), len(lines())) == ((512, 3), 1)
    assert (convnet(28), len(lines())) == ((1152, 3), 1)


def test_pooling_keeps_a_partial_window(lines):
    install(as_of="2015-10")
    images = np.arange(9.0).reshape(1, 1, 3, 3)
    chosen = conv.MaxPooling((2, 2))
    chosen.ignore_border = True
    for brick in chosen, conv.MaxPooling((2, 2), None, None, True):
        assert brick.apply(tensor.constant(images)).eval().tolist() == [[[[4]]]]
    assert conv.MaxPooling((2, 2), None, (1, 3, 3), padding=(1, 1)).get_dim("output") == (1, 2, 2)
    assert not lines()
    x = tensor.tensor4()
    assert conv.MaxPooling((2, 2)).apply(x).eval({x: images}).tolist() == [[[[4, 5], [7, 8]]]]
    assert len(lines()) == 1


def biases(*args, kind=conv.Convolutional, **kwargs):
    brick = kind((3, 3), 2, 1, *args, **kwargs)
    brick.allocate()
    return [x.get_value().shape for x in brick.parameters[1:]]


def test_biases(lines):
    install(as_of="2016-06-03")
    assert biases(image_size=(5, 5)) == [(2,)]
    install(as_of="2016-06-02")
    assert biases(None, (5, 5), (1, 1), "valid", True) == biases() == [(2,)]
    assert biases(image_size=(5, 5), kind=brickutils.bricks.Convolutional) == [(2,)]
    assert not biases(image_size=(5, 5), use_bias=False) + lines()
    assert (biases(image_size=(5, 5)), len(lines())) == ([(2, 3, 3)], 1)


def test_convolutions_ask_only_where_it_matters(undated):
    assert convnet(22) == (512, 3)
    layers = [conv.Convolutional((3, 3), 2)]
    conv.ConvolutionalSequence(layers, 1, image_size=(5, 5), tied_biases=True).allocate()
    conv.MaxPooling((2, 2), step=(1, 1)).apply(tensor.tensor4())
    for build in (
        lambda: convnet(28),
        lambda: biases(image_size=(5, 5)),
        lambda: conv.MaxPooling((2, 2)).apply(tensor.tensor4()),
    ):
        with asks():
            build()


def test_initial_states_were_zeros(lines):
    x, counts = tensor.tensor3(), []
    for day in "2015-05-22", "2015-05-21":
        install(as_of=day)
        simple, lstm = SimpleRecurrent(2, Tanh()), LSTM(2, weights_init=Constant(1))
        simple.apply(x, states=tensor.matrix())
        assert not lines()
        lstm.initialize()
        assert not lstm.apply(x)[1].eval({x: np.zeros((2, 1, 8))}).any()
        counts += [len(simple.parameters), len(lstm.parameters), len(lines())]
    assert counts == [2, 6, 0, 1, 4, 1]


def test_the_gates_were_apart(lines):
    install(as_of="2015-05-21")
    gru = GatedRecurrent(2, weights_init=IsotropicGaussian())
    install(as_of="2018")
    gru = pickle.loads(pickle.dumps(copy.deepcopy(gru)))
    gru.initialize()
    assert gru.apply.sequences == ["mask", "inputs", "update_inputs", "reset_inputs"]
    assert gru.parameters == [gru.state_to_state, gru.state_to_update, gru.state_to_reset]
    W, U, R = (x.get_value() for x in gru.parameters)
    inputs, h = np.random.default_rng(0).normal(size=(3, 4, 1, 2)), np.zeros((1, 2))
    for x, z, r in zip(*inputs, strict=True):
        update = expit(z + h @ U)
        h = update * np.tanh(x + (expit(r + h @ R) * h) @ W) + (1 - update) * h
    x, z, r = map(tensor.constant, inputs)
    for states in (
        gru.apply(x, z, r),
        gru.apply(x, update_inputs=z, reset_inputs=r),
        gru.apply(x, gate_inputs=tensor.concatenate([z, r], axis=2)),
    ):
        assert_allclose(states.eval()[-1], h)
    assert len(lines()) == 2


def test_a_generator_forks_to_each_gate():
    install(as_of="2015-04")
    readout = Readout(
        readout_dim=3,
        source_names=["states"],
        emitter=SoftmaxEmitter(),
        feedback_brick=brickutils.bricks.generation.LookupFeedback(3, 2),
    )
    zeros = {"weights_init": Constant(0), "biases_init": Constant(0)}
    generator = SequenceGenerator(readout, GatedRecurrent(2), **zeros)
    generator.initialize()
    assert generator.fork.output_names == ["inputs", "update_inputs", "reset_inputs"]
    costs = generator.cost_matrix(tensor.constant(np.zeros((4, 2), int))).eval()
    assert_allclose(costs, np.full((4, 2), np.log(3)))


def test_recurrent_bricks_ask(undated):
    LSTM(2).apply(tensor.tensor3(), tensor.matrix(), tensor.matrix())
    for build in lambda: LSTM(2).apply(tensor.tensor3()), GatedRecurrent(2).allocate:
        with asks():
            build()


LABELS, LOGITS = tensor.constant([0, 1]), tensor.constant(np.log([[1.0, 1], [3, 1]]))


def averaged():
    cost = Softmax().categorical_cross_entropy(LABELS, LOGITS)
    cost = cost.mean()
    other = tensor.mean(Softmax().categorical_cross_entropy(LABELS, LOGITS))
    return (cost + other).eval() / 2


def test_the_cross_entropy_was_a_mean(lines):
    install(as_of="2015-08-08")
    assert Softmax().categorical_cross_entropy(LABELS, LOGITS).ndim == 1
    install(as_of="2015-08-07")
    assert NDimensionalSoftmax().categorical_cross_entropy(LABELS, LOGITS).ndim == 1
    assert (averaged(), lines()) == (pytest.approx(np.log(8) / 2), [])
    total = Softmax().categorical_cross_entropy(LABELS, LOGITS).sum().eval()
    assert (total, len(lines())) == (pytest.approx(np.log(8) / 2), 1)


def test_the_cross_entropy_asks_unless_it_is_averaged(undated):
    assert_allclose(averaged(), np.log(8) / 2)
    with asks():
        costs = Softmax().categorical_cross_entropy(LABELS, LOGITS)
        costs.mean() + costs.sum()


def test_mnist_was_rows(tmp_path, monkeypatch, lines, undated):
    images = np.random.default_rng(0).integers(256, size=(3, 1, 28, 28), dtype="uint8")
    with h5py.File(tmp_path / "mnist.hdf5", "w") as file:
        fill_hdf5_file(file, [("train", "features", images)])
    monkeypatch.setenv("FUEL_DATA_PATH", str(tmp_path))
    assert_array_equal(MNIST(("train",)).features, images)
    with asks():
        MNIST("train")
    install(as_of="2015-05-07")
    saved = pickle.dumps(MNIST("train"))
    install(as_of="2015-05-08")
    assert_array_equal(MNIST("train").features, images)
    assert_allclose(pickle.loads(saved).features, images.reshape(3, 784) / 255, rtol=1e-6)
    assert len(lines()) == 1


X = tensor.constant([-2.5, 0.5, 1.5])
FORMULAS = [
    (lambda: (X > 0) + (X >= 1), [0, 1, 2], [0, 1, 1]),
    (lambda: tensor.add(tensor.neq(X, 0)[1:], ((X > 0) & (X < 1))[1:]), [2, 1], [1, 1]),
    (lambda: ~tensor.isnan(X), [-1] * 3, [1] * 3),
    (lambda: X[X > 0], [-2.5, 0.5, 0.5], [0.5, 1.5]),
    (lambda: (X > 0).cumsum(), [0, 1, 2], [0, 1, 1]),
    (lambda: tensor.dot(X > 0, X > 0), 2, 1),
    (lambda: tensor.set_subtensor(tensor.zeros_like(X > 0)[0], 3), [3, 0, 0], [1, 0, 0]),
    (lambda: tensor.round(X), [-3, 1, 2], [-2, 0, 2]),
    (lambda: X.round(), [-3, 1, 2], [-2, 0, 2]),
    (lambda: tensor.iround(X), [-3, 1, 2], [-2, 0, 2]),
]


@pytest.mark.parametrize(("formula", "old", "new"), FORMULAS)
def test_comparisons_and_rounding(formula, old, new, undated, lines):
    with asks():
        formula()
    for day, expected, count in ("2017-03", new, 0), ("2017-02", old, 1):
        install(as_of=day)
        assert (formula().eval().tolist(), len(lines())) == (expected, count)


@pytest.mark.parametrize("day", [None, "2016"])
def test_what_both_theanos_agree_on_is_silent(day, undated, lines):
    install(as_of=day)
    harmless = (X > 0) * X + sum([X > 0, X > 1]) - (X < 0) + X.round("half_to_even")
    assert (harmless.eval().tolist(), lines()) == ([-3, 1.5, 5.5], [])
    assert tensor.eq(X, 0).dtype == ("int8" if day else "bool")
    with pytest.raises(TypeError, match="truth"):
        bool(X > 0)


def test_a_checkpoint_keeps_its_meanings(tmp_path):
    def run(*extensions):
        w, x = theano.shared(1.0, "w"), tensor.scalar("data")
        algorithm = GradientDescent(x * w**2 / 2, [w], Adam(0.1, 0.8, decay_factor=1))
        stream = IterableDataset([1.0] * 3).get_example_stream()
        MainLoop(algorithm, stream, extensions=list(extensions)).run()
        return w.get_value()

    path = tmp_path / "run.tar"
    install(as_of="2016")
    run(FinishAfter(after_n_batches=1), Checkpoint(path))
    assert_allclose(run(Load(path, True, True), FinishAfter(after_n_batches=3)), adam(0.1, 0.2))
    install(as_of="2018")
    with pytest.raises(ValueError, match="--as-of"):
        run(Load(path, True, True), FinishAfter(after_n_batches=3))
    with open(path, "rb") as file:
        loop = load(file)
    loop.extensions = [FinishAfter(after_n_batches=3)]
    loop.run()
    assert_allclose(loop.algorithm.parameters[0].get_value(), adam(0.1, 0.2))

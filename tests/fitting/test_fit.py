"""`fit` builds the ordinary loop, and `evaluate` and `predict` use its model in inference mode."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_equal

from brickutils import (
    MainLoop,
    Model,
    config,
    evaluate,
    fit,
    function,
    load_parameters,
    predict,
    scan,
)
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import (
    LSTM,
    MLP,
    BatchNormalization,
    Dropout,
    Linear,
    LookupTable,
    MultiHeadAttention,
    Rectifier,
    Sequence,
    SimpleRecurrent,
    Tanh,
)
from brickutils.bricks.initialization import Constant
from brickutils.data import IndexableDataset, IterableDataset
from brickutils.training.aggregation import MonitoredQuantity

rng = np.random.default_rng(0)
X = rng.normal(2, 3, (50, 3))
TRAIN = {"x": X, "y": X @ [1, -2, 0.5] + rng.normal(size=50)}
# Learning the one is bad for the other.
VALID = {"x": X[:23], "y": 0.1 * TRAIN["y"][:23]}


class Net:
    def __init__(self):
        config.default_seed = 1
        self.first, self.last = Linear(3, 8, name="first"), Linear(8, 1, name="last")
        self.norm = BatchNormalization(8, name="norm")
        layers = Sequence([self.first, self.norm, Rectifier(), Dropout(0.3), self.last], name="net")
        self.output = layers.apply(pt.matrix("x"))[:, 0]
        self.cost = ((self.output - pt.vector("y")) ** 2).mean()

    def values(self):
        found = Model(self.cost).get_parameter_values()
        return {**found, **found.persistent}

    def by_hand(self, x):
        norm = self.norm
        shared = self.first.W, self.first.b, norm.population_mean, norm.population_stdev
        w, b, mean, stdev = (y.get_value() for y in shared)
        hidden = (x @ w + b - mean) / stdev * norm.scale.get_value() + norm.shift.get_value()
        return (np.maximum(hidden, 0) @ self.last.W.get_value() + self.last.b.get_value())[:, 0]


class Largest(MonitoredQuantity):
    def initialize(self):
        self.seen = []

    def aggregate(self, values):
        self.seen.append(values.max())

    def get_aggregated_value(self):
        return max(self.seen)


def test_it_trains_in_one_mode_and_measures_in_the_other(capsys):
    net = Net()
    metrics = {"mean": net.output.mean(), "top": Largest([net.output])}
    loop = fit(net.cost, TRAIN, valid=VALID, epochs=3, batch_size=10, metrics=metrics)
    assert type(loop) is MainLoop
    assert loop.status["iterations_done"] == 15
    assert net.norm.population_mean.get_value().all()
    expected = net.by_hand(VALID["x"])
    figures = [((expected - VALID["y"]) ** 2).mean(), expected.mean(), expected.max()]
    row = loop.log.current_row
    assert_allclose([row[f"valid_{x}"] for x in ("cost", "mean", "top")], figures)
    assert_allclose(
        list(evaluate({"c": net.cost, **metrics}, VALID, batch_size=7).values()), figures
    )
    assert type(evaluate(net.cost, VALID)) is float
    assert_allclose(predict(net.output, {"x": VALID["x"]}, batch_size=7), expected)
    lines = capsys.readouterr().out.splitlines()
    assert [x.partition(" train_cost")[0] for x in lines] == [f"Epoch {i}/3:" for i in (1, 2, 3)]


def test_a_step_is_that_of_gradient_descent():
    linear = Linear(3, 1, weights_init=Constant(1), use_bias=False)
    cost = ((linear.apply(pt.matrix("x"))[:, 0] - pt.vector("y")) ** 2).mean().copy("loss")
    loop = fit(cost, TRAIN, epochs=1, batch_size=50, step_rule=Scale(0.01), progress=False)
    errors = X.sum(1) - TRAIN["y"]
    assert_allclose(linear.W.get_value()[:, 0], 1 - 0.01 * 2 * errors @ X / 50)
    assert_allclose(loop.log.current_row["train_loss"], (errors**2).mean())


def test_it_ends_on_the_best_and_goes_on_from_the_last(tmp_path):
    def run(epochs, name, patience=50):
        net = Net()
        options = {"step_rule": Adam(0.02), "patience": patience, "checkpoint": tmp_path / name}
        return net, fit(net.cost, TRAIN, valid=VALID, epochs=epochs, batch_size=10, **options)

    def curve(loop):
        return [loop.log[i]["valid_cost"] for i in loop.status["_epoch_ends"]]

    whole, loop = run(7, "whole.tar")
    assert loop.status["best_epoch"] == np.argmin(curve(loop)) + 1 < 6
    assert_allclose(evaluate(whole.cost, VALID), min(curve(loop)))
    saved = load_parameters(tmp_path / "whole.tar")
    assert_equal({**saved, **saved.persistent}, whole.values())
    run(6, "parts.tar")
    for _ in range(2):
        net, resumed = run(7, "parts.tar")
        assert curve(resumed) == curve(loop)
        assert_equal(net.values(), whole.values())
    assert run(7, "early.tar", patience=1)[1].status["epochs_done"] < 7


def test_frozen_bricks_keep_their_parameters_and_statistics():
    net = Net()
    fit(net.cost, TRAIN, epochs=1, progress=False)
    before = net.values()
    fit(net.cost, TRAIN, epochs=1, freeze=["/net/first", "/net/norm"], progress=False)
    changed = [key for key, x in net.values().items() if not np.array_equal(x, before[key])]
    assert sorted(changed) == ["/net/last.W", "/net/last.b"]


def test_only_what_is_all_nan_is_initialized_and_by_what_follows_it():
    table, lstm = LookupTable(300, 100), LSTM(25)
    mlp = MLP([Rectifier(), Tanh(), None], [25, 400, 400, 2], biases_init=Constant(3))
    cost = mlp.apply(lstm.apply(table.apply(pt.lmatrix("x").T))[0][-1]).sum()
    first, second, last = mlp.linear_transformations
    last.W.set_value(np.full((400, 2), 7.0))
    fit(cost, {"x": np.zeros((2, 3), int)}, epochs=0)
    deviations = [x.W.get_value().std() for x in (table, first, second)]
    assert_allclose(deviations, np.sqrt([1 / 100, 2 / 25, 2 / 800]), rtol=0.03)
    assert set(last.W.get_value().flat) == {7}
    assert set(last.b.get_value()) == {3}
    gate = lstm.W_state.get_value()[:, 25:50]
    assert_allclose(gate.T @ gate, np.eye(25), atol=1e-12)
    assert first.weights_init is None


def recurrent_states(x):
    brick = SimpleRecurrent(2, Tanh(), weights_init=Constant(0.3))
    brick.initialize()
    return brick.apply(x)


def test_predict_finds_the_axis_of_the_examples():
    x, values = pt.tensor3("x"), rng.normal(size=(8, 4, 2))
    states = recurrent_states(x.dimshuffle(1, 0, 2))
    found = predict({"all": states, "last": states[-1]}, {"x": values}, batch_size=4)
    expected = function([x], states)(values)
    assert_allclose(found["all"], expected)
    assert_allclose(found["last"], expected[-1])


def test_predict_asks_for_the_axis_of_batches_that_are_by_time():
    x, values = pt.tensor3("x"), rng.normal(size=(4, 6, 2))
    states = recurrent_states(x)
    stream = IterableDataset({"x": np.split(values, 2, axis=1)}).get_example_stream()
    for data in stream, {"x": values}:
        with pytest.raises(ValueError, match="batch_axis = 1"):
            predict(states, data, batch_size=2)
    x.tag.batch_axis = 1
    found, last = predict([states, states[-1]], stream)
    assert_allclose(found, function([x], states)(values))
    assert_allclose(last, found[-1])
    with pytest.raises(ValueError, match="first axis"):
        predict(states, {"x": values})


def attended(x):
    brick = MultiHeadAttention(2, 1, weights_init=Constant(0.3), biases_init=Constant(0))
    brick.initialize()
    return brick.apply(x)


def summed_by_pytensor(x):
    return pytensor.scan(pt.add, Linear(2, 2).apply(x), pt.zeros_like(x[0]), return_updates=False)


@pytest.mark.parametrize("layer", [recurrent_states, attended, summed_by_pytensor])
def test_no_batches_are_made_along_time(layer):
    x, values = pt.tensor3("x"), rng.normal(size=(6, 4, 2))
    cost, examples = (layer(x) ** 2).mean(), [{"x": row} for row in values]
    # Even a single batch would be shuffled.
    for data in {"x": values}, IndexableDataset({"x": values}), examples, lambda: iter(examples):
        with pytest.raises(ValueError, match=r"first axis of \['x'\] for time.*dimshuffle"):
            fit(cost, data, progress=False)
    whole = IterableDataset({"x": [values]}).get_example_stream()
    with pytest.raises(ValueError, match="for time"):
        fit(cost, whole, valid={"x": values}, batch_size=2, progress=False)
    fit(cost, [{"x": values}], epochs=1, progress=False)
    with pytest.raises(ValueError, match="for time"):
        evaluate(cost, {"x": values}, batch_size=2)
    assert_allclose(evaluate(cost, {"x": values}), function([x], cost)(values))
    turned = (layer(x.dimshuffle(1, 0, 2)) ** 2).mean()
    fit(turned, {"x": values}, batch_size=4, epochs=1, progress=False)
    assert_allclose(evaluate(turned, examples, batch_size=4), function([x], turned)(values))


def test_a_loop_over_the_examples_can_say_so():
    x = pt.vector("x")
    total = scan(pt.add, x, pt.zeros(()))[0][-1]
    x.tag.batch_axis = 0
    assert evaluate(total / x.shape[0], {"x": np.arange(5.0)}, batch_size=2) == pytest.approx(2)


def test_columns_are_taken_by_name_from_frames_and_from_their_chunks():
    x, frame = pt.matrix("x"), pd.DataFrame(X, columns=list("abc"))
    turned = frame[list("cab")]
    for data in {"x": frame}, turned, {"x": turned}, [turned[:20], turned[20:]]:
        assert_equal(predict(x * 1, data), X)


def test_patience_that_is_added_on_a_resume_counts_the_loaded_weights(tmp_path):
    options = {"valid": VALID, "batch_size": 10, "checkpoint": tmp_path / "run.tar"}
    loaded = fit(Net().cost, TRAIN, epochs=4, step_rule=Adam(0.02), **options).log.current_row
    fit((net := Net()).cost, TRAIN, epochs=6, step_rule=Adam(0.02), patience=5, **options)
    assert_allclose(evaluate(net.cost, VALID), loaded["valid_cost"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: predict(net.output, TRAIN), "/net/first/W"),
        (lambda net: evaluate(pt.vector("y") ** 2, TRAIN), "use predict"),
        (lambda net: fit(net.output, TRAIN), "scalar"),
        (lambda net: fit(net.cost, TRAIN, monitor="train_cost"), "patience="),
        (lambda net: predict(pt.matrix("x").mean(), TRAIN), "use evaluate"),
        (lambda net: predict(pt.matrix("x").mean(0), TRAIN, batch_size=9), "use evaluate"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Net())


def test_accumulated_batches_equal_a_large_one():
    def trained(**options):
        linear = Linear(3, 1, weights_init=Constant(1))
        cost = ((linear.apply(pt.matrix("x"))[:, 0] - pt.vector("y")) ** 2).mean()
        fit(cost, TRAIN, epochs=2, progress=False, **options)
        return linear.W.get_value()

    assert_allclose(trained(batch_size=20, accumulate=3), trained(batch_size=50))

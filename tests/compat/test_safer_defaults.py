"""Where a native default is safer, the facades still give the original's results."""

import importlib

import numpy as np
import pytensor.tensor as pt
import pytest

import brickutils
from brickutils import function
from brickutils.bricks.initialization import Constant

brickutils.compat.install()
blocks, fuel = map(importlib.import_module, ("blocks", "fuel"))
old, INIT = blocks.bricks, {"weights_init": Constant(1), "biases_init": Constant(2)}


def test_a_parent_replaces_parameters_and_schemes():
    (child := old.Linear(1, 1, **INIT)).initialize()
    old.Sequence([child.apply]).allocate()
    assert np.isnan(child.W.get_value()).all()
    # The fork's layers are native bricks.
    stack = old.recurrent.RecurrentStack([old.recurrent.LSTM(1), old.recurrent.LSTM(1)], **INIT)
    (layer,) = stack.forks[0].children
    layer.weights_init = Constant(3)
    stack.initialize()
    assert (layer.W.get_value() == 1).all()


def test_biases_stay():
    levels = [old.recurrent.LSTM(1), old.recurrent.LSTM(1)]
    (stack := old.recurrent.RecurrentStack(levels, use_bias=False)).allocate()
    (bias := old.Bias(1, use_bias=False)).allocate()
    assert [x.parameters[-1].name for x in (bias, *stack.forks[0].children)] == ["b", "b"]


@pytest.mark.parametrize("name", ["SquaredError", "AbsoluteError", "BinaryCrossEntropy"])
def test_a_cost_sums_over_axis_one(name):
    cost, y, y_hat = getattr(old.cost, name)(), pt.ones((2, 3, 4)), pt.full((2, 3, 4), 0.5)
    total, each = function([], [cost.apply(y, y_hat), cost.cost_matrix(y, y_hat)])()
    assert total == pytest.approx(3 * each[0, 0, 0])


def test_the_backward_initial_state_comes_last():
    both = old.recurrent.Bidirectional(old.recurrent.SimpleRecurrent(1, old.Identity()), **INIT)
    both.initialize()
    states = function([], both.apply(pt.ones((2, 1, 1)), return_initial_states=True))()
    assert states[:, 0].tolist() == [[0, 2], [1, 1], [2, 0]]


def test_an_idle_finish_and_a_stray_keyword_pass(tmp_path):
    finish = blocks.extensions.FinishAfter
    loop = blocks.utils.testing.MockMainLoop(extensions=[finish(), finish(after_n_epochs=1)])
    loop.run()
    blocks.serialization.secure_dump(loop.status["epochs_done"], tmp_path / "a", fix_imports=True)
    assert blocks.serialization.load(tmp_path / "a") == 1


def test_fuel_treats_each_source_by_itself():
    images = np.arange(400.0).reshape(4, 1, 10, 10)
    labels = dict.fromkeys("xy", ("batch", "channel", "height", "width"))
    dataset = fuel.datasets.IndexableDataset({"x": images, "y": images}, axis_labels=labels)
    stream, image = dataset.get_example_stream(), fuel.transformers.image
    for changed in image.RandomFixedSizeCrop(stream, (2, 2)), image.Random2DRotation(stream):
        assert not np.array_equal(*next(changed.get_epoch_iterator()))
    scaled = next(fuel.transformers.ScaleAndShift(stream, 2, 0).get_epoch_iterator())
    assert np.array_equal(scaled, [2 * images[0]] * 2)

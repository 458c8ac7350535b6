"""One pair of functions switches dropout, noise and batch normalization."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import ComputationGraph, apply_dropout, function, get_dropout_mask, grad, scan
from brickutils.bricks import BatchNormalization, Dropout
from brickutils.graph import apply_noise, for_inference, for_training

X = np.random.default_rng(0).normal(3, 2, (4, 500, 2))


def in_a_loop(layer):
    return lambda x: scan(layer, x)[0]


def by_surgery(change):
    def changed(x):
        inside = []
        outputs = scan(lambda row: inside.append(row + 0) or inside[0] * 1, x)[0]
        return change(ComputationGraph(outputs), inside, 0.5).outputs[0]

    return changed


NOISY = {
    "brick": lambda x: Dropout(0.5).apply(x),
    "twice": lambda x: Dropout(0.2).apply(Dropout(0.3).apply(x)),
    "mask": lambda x: x * get_dropout_mask(x.shape, 0.5),
    "noise": lambda x: apply_noise(ComputationGraph(x * 1), [x], 0.5).outputs[0],
    "brick in a loop": in_a_loop(Dropout(0.5).apply),
    "dropout put into a loop": by_surgery(apply_dropout),
    "noise put into a loop": by_surgery(apply_noise),
}


@pytest.mark.parametrize("name", NOISY)
def test_noise_goes_off_and_on_again(name):
    x = pt.tensor3("x")
    off = for_inference(NOISY[name](x))
    on = for_training(off)
    for quiet in off, for_inference(on):
        assert_allclose(function([x], quiet)(X), X)
    compiled = function([x], on)
    first, second = compiled(X), compiled(X)
    assert abs(first.mean() - X.mean()) < 0.2
    assert not np.allclose(first, second)
    assert not np.allclose(first[0] - X[0], first[1] - X[1])
    assert not np.array_equal(first[0] == 0, first[1] == 0) or "noise" in name


def test_the_brick_keeps_the_dtype_and_masks_the_gradient_alike():
    x = pt.fmatrix("x")
    y = Dropout(0.75).apply(x)
    value, slope = function([x], [y, grad(y.sum(), x)])(np.ones((40, 50), "f"))
    assert (value.dtype, set(value.flat)) == ("float32", {0, 4})
    assert abs((value == 0).mean() - 0.75) < 0.04
    assert_allclose(slope, value)
    with pytest.raises(ValueError, match="below 1"):
        Dropout(1)


@pytest.mark.parametrize("around", [lambda layer: layer, in_a_loop], ids=["plain", "loop"])
def test_normalization_follows_the_mode_unless_it_is_frozen(around):
    norm, x = BatchNormalization(2, name="norm", epsilon=0), pt.tensor3("x")
    norm.initialize()
    norm.population_mean.set_value(np.ones(2))
    y = around(norm.apply)(Dropout(0).apply(x))
    axes = 1 if around is in_a_loop else (0, 1)
    trained = for_training(y)
    standardized = (X - X.mean(axes, keepdims=True)) / X.std(axes, keepdims=True)
    assert_allclose(function([x], trained)(X), standardized)
    for still in for_inference(trained), for_training(trained, freeze="/norm"):
        assert_allclose(function([x], still)(X), X - 1)


def test_pytensors_own_loop_is_refused_where_a_mode_would_stay():
    norm, x = BatchNormalization(2, name="norm"), pt.tensor3("x")
    y = pytensor.scan(lambda row: norm.apply(row), x, return_updates=False)
    for_inference(y)
    with pytest.raises(ValueError, match=r"/norm .* brickutils.scan"):
        for_training(y)
    with pytest.raises(ValueError, match=r"/dropout .* brickutils.scan"):
        pytensor.scan(lambda row: Dropout(0.5).apply(row), x, return_updates=False)

import subprocess
import sys

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import (
    ComputationGraph,
    VariableFilter,
    apply_dropout,
    find,
    function,
    get_dropout_mask,
    grad,
    scan,
    shared_floatx,
    the,
    without_dropout,
)
from brickutils.bricks import Identity, Softmax
from brickutils.graph import apply_noise
from brickutils.graph.roles import DROPOUT

ONES = np.ones(10_000, "float32")


@pytest.mark.parametrize("probability", [0, 0.1, np.float64(0.5), 0.9])
def test_a_mask_has_two_values_in_the_right_shares(float32, probability):
    x = pt.vector()
    mask = function([x], get_dropout_mask(x.shape, probability, seed=1))(ONES)
    assert (mask.dtype, mask.shape) == ("float32", ONES.shape)
    assert_allclose(mask[mask != 0], 1 / (1 - probability), rtol=1e-6)
    assert abs((mask == 0).mean() - probability) < 0.015


def test_a_shared_probability_anneals(float32, backend):
    probability = shared_floatx(0.75, dtype="float64")
    draw = function([], get_dropout_mask(1000, probability, seed=1))
    first = draw()
    assert_array_equal(np.unique(first), np.float32([0, 4]), strict=True)
    assert (first != draw()).any()
    probability.set_value(0)
    assert (draw() == 1).all()


@pytest.mark.parametrize("probability", [-0.1, 1, 1.5, np.nan, pt.constant(1.0)])
def test_a_constant_probability_is_checked(probability):
    with pytest.raises(ValueError, match="at least 0 and below 1"):
        get_dropout_mask((2,), probability)


def test_unseeded_masks_are_independent_and_the_same_in_each_process():
    script = (
        "from brickutils import function, get_dropout_mask as mask\n"
        "for row in function([], [mask(2000, 0.5), mask(2000, 0.5)])(): print(*row)"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
    assert abs(np.corrcoef(np.loadtxt(first.splitlines()))[0, 1]) < 0.08


@pytest.mark.parametrize(("divisor", "kept"), [(None, 4), (0.5, 2)])
def test_apply_dropout(divisor, kept):
    x = pt.fvector("x")
    graph = apply_dropout(ComputationGraph(-x), [x], 0.75, seed=1, custom_divisor=divisor)
    (result,) = graph.get_theano_function()(ONES)
    assert_array_equal(np.unique(result), np.float32([-kept, 0]), strict=True)
    assert abs((result == 0).mean() - 0.75) < 0.015
    assert the(VariableFilter(roles=[DROPOUT])(graph)).tag.replacement_of is x


def test_apply_dropout_refuses_a_path():
    with pytest.raises(TypeError, match="use find"):
        apply_dropout(ComputationGraph(pt.vector("x")), "x", 0.5)


def test_without_dropout_undoes_layers_of_it_and_keeps_other_surgery():
    x = pt.vector("x")
    graph = ComputationGraph(Identity().apply(x * get_dropout_mask(x.shape, 0.5)))
    for _ in range(2):
        graph = apply_dropout(graph, find(graph, ["x", "/identity/input_"]), 0.5)
    graph = graph.replace({x: 3 * x})
    plain = without_dropout(graph)
    assert (plain.get_theano_function()(ONES)[0] == 3).all()
    assert not VariableFilter(roles=[DROPOUT])(plain)
    assert plain.outputs == find(plain, "/identity/output")
    assert (graph.get_theano_function()(ONES)[0] == 0).mean() > 0.95


def test_without_dropout_returns_the_kind_that_it_is_given():
    x = pt.vector("x")
    mask = get_dropout_mask(x.shape, 0.5)
    mask.name = "mask"
    assert without_dropout(x) is x and without_dropout([x]) == [x]
    assert without_dropout(mask).name == "mask"


def test_auxiliary_variables_gain_and_lose_dropout():
    x = pt.matrix("x")
    cost = Softmax().categorical_cross_entropy(pt.constant([0]), x)
    noisy = apply_dropout(ComputationGraph(cost), [x], 0.5, seed=1)
    logs = [the(find(g, "/softmax/log_probabilities")) for g in (noisy, without_dropout(noisy))]
    with_it, without = function([x], logs)(np.ones((1, 50)))
    assert len(np.unique(with_it)) == 2
    assert_allclose(without, -np.log(50))


def test_without_dropout_reaches_a_gradient():
    x = pt.vector("x")
    cost = apply_dropout(ComputationGraph((x**2).sum()), [x], 0.5).outputs[0]
    assert (function([x], without_dropout(grad(cost, x)))(ONES) == 2).all()


@pytest.mark.parametrize("nested", [False, True])
def test_dropout_put_into_a_loop_and_taken_out(nested):
    x, brick, data = pt.tensor3("x"), Identity(), np.ones((2, 3, 64))
    y, _ = scan((lambda rows: scan(brick.apply, rows)[0]) if nested else brick.apply, x)
    graph = apply_dropout(ComputationGraph(y), find(y, "/identity/input_"), 0.5, seed=1)
    compute = function([x], [graph.outputs[0], grad(graph.outputs[0].sum(), x)])
    (first, slope), (second, _) = compute(data), compute(data)
    assert len(np.unique(np.reshape([first, second], (12, 64)), axis=0)) == 12
    assert_array_equal(slope, first)
    assert_array_equal(without_dropout(graph).get_theano_function()(data)[0], data)


def test_a_mask_made_in_a_loop_is_taken_out_and_other_draws_stay():
    x = pt.matrix("x")
    y, _ = scan(lambda row: row * get_dropout_mask((50,), 0.5), x)
    graph = without_dropout(apply_noise(ComputationGraph(y), [x], 0.01, seed=1))
    (result,) = graph.get_theano_function()(np.ones((2, 50)))
    assert_allclose(result, 1, atol=0.05)
    assert len(np.unique(result)) == 100


def test_apply_noise():
    x = pt.fvector("x")
    (result,) = apply_noise(ComputationGraph(2 * x), [x], 0.1, seed=1).get_theano_function()(ONES)
    assert result.dtype == "float32"
    assert_allclose([result.mean(), result.std()], [2, 0.2], rtol=0.03)

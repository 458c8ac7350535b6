import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.scan.utils import until

from brickutils import function, get_dropout_mask, get_rng, grad, scan, shared_floatx


def test_draws_are_fresh_and_the_backward_pass_sees_them(backend):
    x, rng = pt.vector("x"), get_rng(seed=1)
    y, updates = scan(lambda item: item * rng.normal(()), x)
    compute = function([x], [y, grad(y.sum(), x)])
    (first, slope), (second, _) = compute(np.full(4, 2.0)), compute(np.full(4, 2.0))
    assert updates == {} and len(np.unique([first, second])) == 8
    assert_allclose(2 * slope, first)


def test_the_gradient_of_a_recurrence_with_dropout(float32):
    start = pt.vector("start")
    states, _ = scan(lambda h: h * get_dropout_mask(h.shape, 0.25, seed=1), None, start, n_steps=3)
    values, slope = function([start], [states, grad(states[-1].sum(), start)])(np.ones(200, "f"))
    assert_allclose(slope, values[-1], rtol=1e-6, strict=True)
    assert values.dtype == "float32"
    assert (np.diff((values > 0).sum(axis=1)) < 0).all()


def test_draws_in_nested_loops():
    x, rng = pt.matrix("x"), get_rng(seed=1)
    y, _ = scan(lambda row: scan(lambda item: item * rng.normal(()), row)[0], x)
    compute = function([x], [y, grad(y.sum(), x)])
    (first, slope), (second, _) = compute(np.ones((2, 3))), compute(np.ones((2, 3)))
    assert len(np.unique([first, second])) == 12
    assert_allclose(slope, first)


def test_a_draw_from_outside_is_the_same_at_each_step():
    noise = get_rng(seed=1).normal(())
    draw = function([], scan(lambda item: item * noise, pt.ones(3))[0])
    assert len(np.unique([draw(), draw()])) == 2


def test_a_step_may_index_by_a_variable_from_outside():
    x, i = pt.matrix("x"), pt.lscalar("i")
    column, _ = scan(lambda row: row[i], x)
    assert_array_equal(function([x, i], column)([[1, 2], [3, 4]], 1), [2, 4])


def test_a_loop_of_nothing_but_draws():
    rng = get_rng(seed=1)
    draw = function([], scan(lambda: rng.normal((2,)), n_steps=3)[0])
    assert len(np.unique([draw(), draw()])) == 12


def test_taps_directions_and_constants():
    x = pt.vector("x")
    fibonacci, _ = scan(lambda a, b: a + b, None, {"initial": x[:2], "taps": [-2, -1]}, n_steps=4)
    differences, _ = scan(lambda a, b: b - a, {"input": x, "taps": [-1, 0]})
    backwards, _ = scan(lambda item, k: item * k, x, non_sequences=10, go_backwards=True)
    results = function([x], [fibonacci, differences, backwards])([1, 2, 4])
    assert [result.tolist() for result in results] == [[3, 5, 8, 13], [1, 2], [40, 20, 10]]


def test_updates_and_a_stopping_condition():
    count, x = shared_floatx(0), pt.scalar()
    powers, updates = scan(lambda h: (2 * h, {count: count + 1}, until(h > 3)), None, x, n_steps=9)
    assert_array_equal(function([x], powers, updates=updates)(1), [2, 4, 8])
    assert count.get_value() == 3


def test_outputs_must_match_their_info():
    with pytest.raises(ValueError, match=r"2 outputs.*1 entries"):
        scan(lambda h: [h, h], None, pt.scalar(), n_steps=2)


def test_a_loop_of_no_steps_keeps_the_shapes_of_its_rows(backend):
    x, start, w = pt.matrix("x"), pt.vector("start"), shared_floatx(np.ones(3))

    def step(item, state):
        return pt.tanh(item * w + state), pt.outer(state, state)[:2]

    (states, products), _ = scan(step, x, [start, None], n_steps=(count := pt.lscalar()))
    cost = states.sum() + products.dot(w).sum() + start.sum()
    compute = function([x, start, count], [products, *grad(cost, [x, start, w])])
    for length in 0, 2:
        expected = np.zeros((0, 2, 3)), np.zeros((length, 3)), np.ones(3), np.zeros(3)
        for found, value in zip(compute(np.ones((length, 3)), [1, 2, 3], 0), expected, strict=True):
            assert_array_equal(found, value, strict=True)

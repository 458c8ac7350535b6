"""A rewrite never changes a value."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import function, scan
from tests.engine.passes.random_graphs import RandomGraph

GRAPHS = {"numpy": 20, "numba": 5, "jax": 4}


def test_random_graphs_compute_what_they_say(any_backend, caplog):
    for seed in range(GRAPHS[any_backend]):
        assert not RandomGraph(seed).faults(), f"with the seed {seed}"
    assert not caplog.records


def test_repeated_indices(any_backend):
    x, y, rows = pt.vector("x"), pt.vector("y"), pt.lvector("rows")
    outputs = [
        x[rows].set(x[rows] + 1),
        x[rows].set(y)[rows],
        x + pt.zeros_like(x)[rows].set(y),
        x[rows].inc(y, ignore_duplicates=True)[rows].inc(y, ignore_duplicates=True),
    ]
    found = function([x, y, rows], outputs)([10.0, 20, 30], [1.0, 2, 3], [0, 0, 2])
    assert_array_equal(found, [[11, 20, 31], [2, 2, 3], [12, 20, 33], [14, 20, 36]])


def test_booleans_and_small_integers_keep_their_own_arithmetic(any_backend):
    def expressions(x, flags, pixels):
        return [
            flags + flags + x,
            x**flags * x**flags,
            (pixels - pixels[::-1]) + x,
            (-pixels).sum() + x,
            (pixels * pixels).sum() + x,
            x // 1,
        ]

    values = np.array([2.5, -1.5]), np.array([True, False]), np.uint8([200, 3])
    inputs = [pt.vector(dtype=value.dtype) for value in values]
    assert_allclose(function(inputs, expressions(*inputs))(*values), expressions(*values))


def test_the_step_of_a_loop_is_held_too(any_backend):
    x = pt.matrix("x")
    totals = scan(lambda row, total: (total > 0) + (row > 0) + total, x, pt.ones_like(x[0]))[0]
    assert function([x], totals)(np.ones((2, 2))).tolist() == [[2, 2], [3, 3]]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_an_integer_divided_by_zero_is_zero_as_in_numpy(any_backend, dtype):
    def expressions(a, b):
        return [
            a // b,
            a % b,
            b // b,
            a // b * b + a,
            (a * b) // b,
            a[0] // b[0] + a,
            a[0] % b[0] + a,
        ]

    a, b = pt.vector(dtype=dtype), pt.vector(dtype=dtype)
    values = np.array([7, 0, 7], dtype), np.array([0, 0, 2], dtype)
    with np.errstate(all="ignore"):
        expected = expressions(*values)
    assert_array_equal(function([a, b], expressions(a, b))(*values), expected)


def test_the_diagonal_of_a_stack_of_sums():
    x, values = pt.tensor3("x"), np.arange(18.0).reshape(2, 3, 3)
    assert_array_equal(function([x], (x + 1).diagonal())(values), (values + 1).diagonal())


def test_terms_and_factors_are_grouped_as_written(any_backend):
    def expressions(p, big, tiny):
        guard = np.float32(1e-8)
        return [
            (1 - p) + guard,
            guard - (p - 1),
            ((big + p) - big) - p,
            (big / (big + 1)) * (big / (big - 1)),
            big * (big / (big + 1)),
            tiny / abs(tiny + tiny) / abs(-tiny),
        ]

    inputs, values = pt.fvectors(3), np.float32([[1], [1e25], [1e-25]])
    assert_allclose(function(inputs, expressions(*inputs))(*values), expressions(*values), 1e-6)


def test_a_backward_slice_with_one_entry():
    x = pt.tensor("x", shape=(2, 3))
    sums = function([x], [x[::-3].sum(axis=0), x[5:0:-1].sum(axis=0)])(np.arange(6.0).reshape(2, 3))
    assert_array_equal(sums, [[3, 4, 5]] * 2)


def test_the_sides_of_a_switch_have_its_dtype():
    x = pt.vector("x")
    total = pt.switch(x > 0, x, 100) + pt.switch(x > 0, 2 * x, 100)
    assert function([x], total)([1.0, -1.0]).tolist() == [3, 200]


def test_a_divisor_stays_inside_its_sum():
    x = pt.fvector("x")
    mean = function([x], (x / x.shape[0].astype("float32")).sum())
    assert mean(np.float32([])) == 0
    assert mean(np.float32([3e38, 3e38])) == np.float32(3e38)

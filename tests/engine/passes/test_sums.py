"""Sums keep their digits."""

import math

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import function, grad
from brickutils.engine._ops.expressions import l2_norm, l2_norm_over

LONG = 500_000


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((LONG,), None), ((LONG, 2), 0), ((2, LONG), 1), ((2, LONG, 2), 1), ((LONG, 2, 2), (0, 2))],
)
def test_long_float32_sums_do_not_drift(any_backend, shape, axis):
    x, values = pt.tensor(dtype="float32", shape=[None] * len(shape)), np.full(shape, 0.1, "f")

    def sums(x):
        return [x.sum(axis), x.mean(axis), (x * x).sum(axis), (-3 * x).mean(axis)]

    for found, exact in zip(function([x], sums(x))(values), sums(values.astype("d")), strict=True):
        assert found.dtype == "float32"
        assert_allclose(found, exact, rtol=1e-6)


def test_other_long_totals_do_not_drift(any_backend):
    x, bias = pt.fmatrix(), pt.fvector()
    totals = [
        pt.cumsum(x, axis=0)[-1],
        grad(None, bias, known_grads={x + bias: x}),
        1 / pt.special.softmax(x.T * 0 + x[0, 0], axis=1)[:, 0] / 10,
        pt.exp(pt.logsumexp(pt.log(x), axis=0)),
    ]
    compiled = function([x, bias], totals, on_unused_input="ignore")
    found = compiled(np.full((LONG, 2), 0.1, "f"), [0, 0])
    assert_allclose(found, LONG / 10, rtol=2e-6)


@pytest.mark.parametrize(("dtype", "largest"), [("float32", 37), ("float64", 306)])
def test_a_norm_is_right_wherever_it_can_be_held(any_backend, dtype, largest):
    a, b = pt.matrix(dtype=dtype), pt.vector(dtype=dtype)
    norms = function([a, b], [l2_norm([a, b]), l2_norm_over(a, -1), l2_norm_over(a, None, True)])
    for exponent in np.linspace(-largest, largest, 41):
        rows = np.array([[3, -4], [0, 0], [12, 5]], dtype) * np.array(10.0**exponent, dtype)
        mixed = np.array([rows[0], [3, 4], rows[2]], dtype)
        for matrix in rows, mixed:
            joint, by_row, whole = norms(matrix, rows[0])
            assert joint.dtype == by_row.dtype == dtype and whole.shape == (1, 1)
            assert_allclose(joint, math.hypot(*matrix.flat, *rows[0]), rtol=1e-6)
            assert_allclose(by_row, [math.hypot(*row) for row in matrix], rtol=1e-6)
    assert norms([[np.inf, 1]], [0])[0] == np.inf and np.isnan(norms([[np.nan, 1]], [0])[0])
    assert norms(np.zeros((0, 2), dtype), [0])[0] == 0


@pytest.mark.parametrize("size", [1e-25, 1e-13, 1, 1e25])
def test_the_gradient_of_a_norm_is_the_direction(size):
    x = pt.fvector()
    assert_allclose(
        function([x], grad(l2_norm([x]), x))(np.float32([3, -4]) * size), [0.6, -0.8], 1e-6
    )


def test_a_norm_of_mixed_dtypes():
    small, large = np.float32([3e-30]), np.float32([3e30])
    norms = [l2_norm([small, np.float64([4e-30])]), l2_norm([large, np.float64([4e30])])]
    halves = l2_norm([np.float16([300, 400])])
    assert_allclose(function([], [*norms, halves])(), [5e-30, 5e30, 500], rtol=1e-6)

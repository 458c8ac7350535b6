import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import batched_tensordot, function, grad, rectify
from brickutils.engine._ops.expressions import l2_norm


def oracle(a, b, axes):
    if not isinstance(axes, int):
        axes = [
            np.atleast_1d(g).astype(int) % x.ndim - 1 for g, x in zip(axes, (a, b), strict=True)
        ]
    return np.stack([np.tensordot(x, y, axes) for x, y in zip(a, b, strict=True)])


def random_case(rng):
    batch, count = rng.integers(1, 4), int(rng.integers(3))
    summed = rng.integers(1, 4, count)
    arrays, axes, by_count = [], [], rng.random() < 0.3
    for first in (True, False):
        shape = rng.integers(1, 4, 1 + count + rng.integers(3))
        group = 1 + rng.permutation(len(shape) - 1)[:count]
        if by_count:
            group = np.arange(count) + (len(shape) - count if first else 1)
        shape[0], shape[group] = batch, summed
        arrays.append(rng.normal(size=shape))
        axes.append((group - len(shape) * rng.integers(2, size=count)).tolist())
    return *arrays, count if by_count else axes


@pytest.mark.parametrize("seed", range(24))
def test_batched_tensordot_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    a, b, axes = random_case(rng)
    x, y = (pt.tensor(shape=[n if rng.random() < 0.4 else None for n in v.shape]) for v in (a, b))
    expected = oracle(a, b, axes)
    weights = rng.normal(size=expected.shape)
    product = batched_tensordot(x, y, axes)
    value, *gradients = function([x, y], [product, *grad((product * weights).sum(), [x, y])])(a, b)
    assert_allclose(value, expected, atol=1e-12, strict=True)
    for array, gradient in zip((a, b), gradients, strict=True):
        differences = np.empty_like(array)
        for index in np.ndindex(array.shape):
            # The product is linear in each operand, so a whole step is exact.
            array[index] += 1
            differences[index] = ((oracle(a, b, axes) - expected) * weights).sum()
            array[index] -= 1
        assert_allclose(gradient, differences, atol=1e-9, strict=True)


def test_batched_tensordot_of_single_axes_keeps_float32(backend):
    a = np.arange(24, dtype="float32").reshape(2, 3, 4)
    x = pt.ftensor3()
    assert_allclose(function([x], batched_tensordot(x, x, (1, -2)))(a), a.mT @ a, strict=True)


@pytest.mark.parametrize(("batch", "summed"), [(0, 3), (2, 0)])
def test_batched_tensordot_of_empty_arrays(batch, summed):
    x, y = pt.tensor3(), pt.tensor4()
    compute = function([x, y], batched_tensordot(x, y, 1))
    result = compute(np.ones((batch, 2, summed)), np.ones((batch, summed, 4, 5)))
    assert_array_equal(result, np.zeros((batch, 2, 4, 5)), strict=True)


@pytest.mark.parametrize(
    "axes", [3, -1, 1.5, (0, 0), (-3, 1), (1, 1), (5, 1), ([1, 1], [1, 2]), ([2], [1, 2]), (1.0, 1)]
)
def test_batched_tensordot_refuses_bad_axes_with_both_shapes(axes):
    with pytest.raises(ValueError, match=r"\(2, 3, 4\) and \(\?, 4, 5\)"):
        batched_tensordot(pt.tensor(shape=(2, 3, 4)), pt.tensor(shape=(None, 4, 5)), axes)


@pytest.mark.parametrize("other", [(2, 3, 2), (1, 2, 3)])
def test_batched_tensordot_checks_unknown_sizes_as_it_runs(other):
    x, y = pt.tensor3(), pt.tensor3()
    with pytest.raises(AssertionError, match="SpecifyShape"):
        function([x, y], batched_tensordot(x, y))(np.ones((2, 2, 3)), np.ones(other))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int64"])
def test_rectify_keeps_the_dtype(dtype):
    x, values = pt.vector(dtype=dtype), np.array([-3, 0, 2]).astype(dtype)
    assert_array_equal(function([x], rectify(x))(values), np.maximum(values, 0), strict=True)


def test_rectify_at_the_edges():
    x = pt.vector()
    value, slope = function([x], [rectify(x), grad(rectify(x).sum(), x)])([-np.inf, 0, 2, np.nan])
    assert_array_equal(value, [0, 0, 2, np.nan])
    assert_array_equal(slope[:3], [0, 0, 1])


def test_l2_norm_joins_all_entries_without_overflow():
    tensors = [np.array([[120]], "int8"), np.array([30.0, 40.0])]
    assert function([], [l2_norm(tensors), l2_norm(tensors, squared=True)])() == [130, 16900]

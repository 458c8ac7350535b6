import numpy as np
import pytest

from brickutils.engine._backends.numba.kernels.products import dot


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(512, 1024), (517, 1021), (3, 100_002), (20_000, 17)])
def test_one_row_times_a_large_matrix(two_threads, shape, order):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, size) for size in [(1, 2 * shape[0]), shape])
    found = dot(a.astype("float32")[:, ::2], b.astype("float32", order))
    np.testing.assert_array_equal(found, (a[:, ::2] @ b).astype("float32"), strict=True)

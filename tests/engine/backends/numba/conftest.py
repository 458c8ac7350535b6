import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from brickutils import function


@pytest.fixture
def two_threads():
    """Let the team work, which the suite's OMP_NUM_THREADS=1 would not."""
    import brickutils.engine._backends.numba.kernels.threads  # noqa: F401 (loads both BLAS libraries)

    with threadpool_limits(2):
        yield


@pytest.fixture
def agree():
    """Assert that the Numba back end computes what the plain NumPy one does."""

    def check(given, outputs, rtol=1e-10, atol=1e-12):
        fast, plain = (
            function(list(given), outputs, backend=backend, on_unused_input="ignore")
            for backend in ("numba", "numpy")
        )
        copies = [np.array(value) for value in given.values()]
        for ours, theirs in zip(fast(*given.values()), plain(*given.values()), strict=True):
            assert type(ours) is np.ndarray
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours, theirs, rtol, atol)
        for value, copy in zip(given.values(), copies, strict=True):
            np.testing.assert_array_equal(value, copy)
        return fast

    return check

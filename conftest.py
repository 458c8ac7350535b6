"""Settings that the tests and the doctests share."""

import os

import pytest

# Through the environment, so that they hold in child processes too.
os.environ["BRICKUTILS_BACKEND"] = "numpy"
# Tests run side by side, where BLAS threads only fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    """Run a test on each back end."""
    monkeypatch.setenv("BRICKUTILS_BACKEND", request.param)
    return request.param


@pytest.fixture
def float32():
    """Run a test with floatX set to float32."""
    import pytensor

    with pytensor.config.change_flags(floatX="float32"):
        yield

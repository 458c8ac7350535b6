"""Settings that the tests and the doctests share."""

import os

import pytensor
import pytest

# Through the environment, so that child processes start at once too.
os.environ["BRICKUTILS_BACKEND"] = "numpy"


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    """Run a test on each back end."""
    monkeypatch.setenv("BRICKUTILS_BACKEND", request.param)
    return request.param


@pytest.fixture
def float32():
    """Run a test with floatX set to float32."""
    with pytensor.config.change_flags(floatX="float32"):
        yield

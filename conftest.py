"""Settings that the tests and the doctests share."""

import gc
import os

import pytest

# Through the environment, so that they hold in child processes too.
os.environ["BRICKUTILS_BACKEND"] = "numpy"
# Tests run side by side, where BLAS threads only fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"
# A rank that waits sleeps, where it would spin on a core that another needs.
os.environ["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"
# LLVM need not tune code that runs once.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
# Graphs are many small objects. At Python's own pace, looking for garbage takes much of the time.
gc.set_threshold(50_000, 10, 10)


def pytest_collection_finish():
    """Spare each later search for garbage all that has been imported."""
    gc.freeze()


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

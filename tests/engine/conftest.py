import pytest


@pytest.fixture(params=["numpy", "numba", "jax"])
def any_backend(request, monkeypatch):
    """Run a test on each back end, JAX included."""
    monkeypatch.setenv("BRICKUTILS_BACKEND", request.param)
    return request.param

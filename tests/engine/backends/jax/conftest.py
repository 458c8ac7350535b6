import logging

import pytest

from brickutils.engine._backends.jax import programs
from brickutils.engine._backends.registry import backend_named

# Before a test imports PyTensor's forms itself, which would switch JAX to 64 bits.
backend_named("jax")


@pytest.fixture(autouse=True)
def on_jax(monkeypatch, caplog):
    """Compile with JAX, and fail if a function falls back to NumPy unexpectedly."""
    monkeypatch.setenv("BRICKUTILS_BACKEND", "jax")
    with caplog.at_level(logging.WARNING):
        yield
    assert not [r for r in caplog.get_records("call") if r.name == programs.__name__]


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows each time JAX is given something to compile."""
    stages, build = [], programs._Stage

    def counted(*arguments):
        stages.append(build(*arguments))
        return stages[-1]

    monkeypatch.setattr(programs, "_Stage", counted)
    return stages

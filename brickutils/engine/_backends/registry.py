"""The back ends by name."""

import importlib

from brickutils.engine._backends.base import Backend

# The module that holds each as ``BACKEND``. Numba and JAX take a while, so only their users pay.
MODULES = {
    "jax": "brickutils.engine._backends.jax.backend",
    "numba": "brickutils.engine._backends.numba.backend",
    "numpy": "brickutils.engine._backends.numpy",
}


def backend_named(name: str) -> Backend:
    """Return a back end, and import it if that has yet to be done."""
    if name not in MODULES:
        *others, last = MODULES
        raise ValueError(f"There is no back end {name!r}; choose {', '.join(others)} or {last}.")
    return importlib.import_module(MODULES[name]).BACKEND

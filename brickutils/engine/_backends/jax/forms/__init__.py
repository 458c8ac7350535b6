"""The JAX form of each Op. Importing a module registers its forms with `lower`."""

# ruff: noqa: F401
from brickutils.engine._backends.jax.forms import arrays, draws, indexing, loops, windows

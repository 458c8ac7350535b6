"""The JAX back end: a graph is traced once for each set of shapes, and compiled by XLA."""

from brickutils._util.optional import require

require("jax", "jax")

"""The JAX back end: a graph is traced once for each set of shapes, and compiled by XLA."""

from brickutils._util.optional import require

require("jax", "jax")

from brickutils.engine._backends.jax.linking import jax_mode  # noqa: E402

__all__ = ["jax_mode"]

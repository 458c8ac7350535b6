"""Compiling, gradients and random streams: the only package that knows a back end."""

from brickutils.engine import _shared_steps, _static_shapes, _versions  # noqa: F401 (they mend PyTensor)
from brickutils.engine._compiling import function
from brickutils.engine._gradients import grad
from brickutils.engine._loops.scanning import scan
from brickutils.engine._random import RandomStream, get_rng

__all__ = ["RandomStream", "function", "get_rng", "grad", "scan"]

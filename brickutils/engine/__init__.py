"""Compiling, gradients and random streams: the only package that knows a back end."""

from brickutils.engine import versions  # noqa: F401 (it mends PyTensor 3.0)
from brickutils.engine.compiling import function
from brickutils.engine.gradients import grad
from brickutils.engine.loops import scan
from brickutils.engine.random import RandomStream, get_rng

__all__ = ["RandomStream", "function", "get_rng", "grad", "scan"]

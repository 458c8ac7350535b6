"""Keeping rounded values off the bounds of their set."""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant, Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._types import TensorLike


def strictly_inside(
    x: Variable, low: TensorLike | None = None, high: TensorLike | None = None
) -> Variable:
    """Move the entries of ``x`` that rounding has put on a bound to just inside it."""
    # The gradient of `clip` is a product, which would turn an infinite one into NaN.
    if low is not None:
        lowest = _moved(low, 1, x.dtype)
        x = pt.switch(x < lowest, lowest, x)
    if high is not None:
        highest = _moved(high, -1, x.dtype)
        if isinstance(low, Variable):
            highest = pt.maximum(highest, low)
        x = pt.switch(x > highest, highest, x)
    return x


def _moved(bound: TensorLike, direction: int, dtype: str) -> Variable:
    """Return a number next to ``bound``, but not so near 0 that ``scale / x`` would overflow."""
    info = np.finfo(dtype)
    least = info.tiny / info.eps
    bound = bound.data if isinstance(bound, Constant) else bound
    if not isinstance(bound, Variable):
        bound = np.asarray(bound, dtype)
        return as_dtype(bound + direction * np.maximum(abs(bound) * info.eps, least), dtype)
    margin = pt.maximum(abs(bound) * as_dtype(info.eps, dtype), as_dtype(least, dtype))
    return bound + direction * disconnected_grad(margin)

"""Casts on purpose, so that float32 stays float32 in every PyTensor version."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable


def floatx() -> str:
    """Return PyTensor's present default float type."""
    return str(pytensor.config.floatX)


def float_dtype(variable: Variable) -> str:
    """Return the dtype of a floating-point variable, and floatX for any other."""
    return variable.dtype if variable.dtype.startswith("float") else floatx()


def as_dtype(value: Any, dtype: str) -> Variable:
    """Return a number, an array or a variable as a variable of ``dtype``."""
    if isinstance(value, Variable):
        return pt.cast(value, dtype)
    return pt.constant(np.asarray(value, dtype=dtype))

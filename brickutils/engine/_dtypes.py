"""Casts on purpose, so that float32 stays float32 in every PyTensor version."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._types import TensorLike


def floatx() -> str:
    """Return PyTensor's present default float type."""
    return str(pytensor.config.floatX)


def dtype_of(variable: Variable) -> str:
    """Return the dtype, which is empty for what is no array, such as a generator."""
    return getattr(variable.type, "dtype", "")


def is_real(variable: Variable) -> bool:
    """Whether ``variable`` holds floating-point numbers."""
    return dtype_of(variable).startswith("float")


def float_dtype(variable: Variable) -> str:
    """Return the dtype of a floating-point variable, and floatX for any other."""
    return variable.dtype if is_real(variable) else floatx()


def as_dtype(value: TensorLike, dtype: str) -> Variable:
    """Return a number, an array or a variable as a variable of ``dtype``."""
    if isinstance(value, Variable):
        return pt.cast(value, dtype)
    return pt.constant(np.asarray(value, dtype=dtype))


def are_reals(*variables: Variable) -> bool:
    """Whether all are arrays of float32, or all of float64, as most kernels need."""
    is_dense = all(type(x.type) is pt.TensorType for x in variables)
    return is_dense and {x.dtype for x in variables} in ({"float32"}, {"float64"})

"""Python's numbers take the narrowest dtype that holds them, as they did in Theano.

Later versions of PyTensor follow NumPy, under which ``pixels - 128`` wraps around in uint8, and
``sqrt(2)`` makes a float32 model float64.
"""

from collections.abc import Callable
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._types import Size, TensorLike


def _narrow(x: object) -> object:
    return constant(x) if type(x) in (int, float) else x


def with_narrow_numbers(build: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``build``, with each number among its arguments made a constant first.

    How dtypes then combine stays PyTensor's rule, as its rewrites build the nodes again.
    """

    def narrowed(*args: object, **kwargs: object) -> Variable | list[Variable]:
        # Beside a tensor of floats, a number widens nothing under either rule.
        if any(isinstance(x, pt.TensorVariable) and x.dtype.startswith("float") for x in args):
            return build(*args, **kwargs)
        return build(*map(_narrow, args), **kwargs)

    return narrowed


def constant(
    x: TensorLike, name: str | None = None, ndim: int | None = None, dtype: str | None = None
) -> Variable:
    with pytensor.config.change_flags(cast_policy="custom"):
        return pt.constant(x, name, ndim, dtype)


def as_tensor_variable(x: TensorLike, name: str | None = None, ndim: int | None = None) -> Variable:
    """Return ``x`` as a tensor, or raise ``TypeError``."""
    try:
        return pt.as_tensor_variable(_narrow(x), name, ndim)
    except NotImplementedError as error:
        raise TypeError(str(error)) from None


def alloc(value: TensorLike, *shape: Size) -> Variable:
    """Return a tensor of ``shape`` that is filled with ``value``, and has its dtype."""
    return pt.alloc(as_tensor_variable(value), *shape)

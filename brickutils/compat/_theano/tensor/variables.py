"""Making variables, with broadcast patterns where PyTensor has static shapes, and constants.

Python's numbers take the narrowest dtype that holds them. Later versions of PyTensor follow NumPy,
under which ``pixels - 128`` wraps around in uint8, and ``sqrt(2)`` makes a float32 model float64.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, DTypeLike
from pytensor.graph.basic import Variable
from pytensor.graph.utils import MetaType

from brickutils.compat._theano.tensor.random_states import shared_state
from brickutils.engine._types import Size, TensorLike


def static_shape(broadcastable: Iterable[int]) -> tuple[int | None, ...]:
    """Return the shape that a pattern stands for. Its flags may be the numbers 0 and 1."""
    return tuple(1 if flag else None for flag in broadcastable)


class StandsForItsBase(MetaType):
    """For a class that only takes other arguments than its base, whose instances it makes."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__base__)


class TensorType(pt.TensorType, metaclass=StandsForItsBase):
    """Makes PyTensor's type from a dtype and a broadcast pattern."""

    def __new__(
        cls,
        dtype: str,
        broadcastable: Sequence[int],
        name: str | None = None,
        sparse_grad: bool = False,
    ) -> pt.TensorType:
        return pt.TensorType(dtype, static_shape(broadcastable), name)


def tensor(dtype: str, broadcastable: Sequence[int], name: str | None = None) -> Variable:
    return pt.TensorType(dtype, static_shape(broadcastable))(name)


def _constructor(make: Callable[..., Variable]) -> Callable[..., Variable]:
    def construct(name: str | None = None, dtype: str | None = None, **kwargs: object) -> Variable:
        return make(name, dtype=dtype, **kwargs)

    construct.__name__ = construct.__qualname__ = make.__name__
    construct.__doc__ = f"Return a symbolic {make.__name__}, by default of floatX."
    return construct


scalar, vector, matrix = map(_constructor, [pt.scalar, pt.vector, pt.matrix])
row, col, tensor3, tensor4 = map(_constructor, [pt.row, pt.col, pt.tensor3, pt.tensor4])
tensor5, tensor6, tensor7 = map(_constructor, [pt.tensor5, pt.tensor6, pt.tensor7])


def shared(
    value: object,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    broadcastable: Sequence[int] | None = None,
    target: object = None,
    **kwargs: object,
) -> Variable:
    """Return a shared variable. The back end decides where it lives, whatever ``target`` says."""
    if isinstance(value, np.random.RandomState):
        return shared_state(value, name, bool(kwargs.get("borrow")))
    if broadcastable is not None and len(broadcastable):
        kwargs["shape"] = static_shape(broadcastable)
    if isinstance(value, np.bool_):
        value = np.asarray(value)
    return pytensor.shared(value, name, strict, allow_downcast, **kwargs)


def asarray(
    a: ArrayLike, dtype: DTypeLike, order: Literal["K", "A", "C", "F"] | None = None
) -> np.ndarray:
    """Return ``numpy.asarray``, for which the dtype may be ``"floatX"``."""
    return np.asarray(a, pytensor.config.floatX if str(dtype) == "floatX" else dtype, order)


class In(pytensor.In):
    """An input of a function, which may be left out if it has a ``value``."""

    def __init__(
        self, variable: Variable, name: str | None = None, value: object = None, **kwargs: object
    ) -> None:
        if value is not None and kwargs.get("update") is not None:
            raise NotImplementedError("An input keeps no state. Use a shared variable for it.")
        super().__init__(variable, name, **kwargs)
        self.default = value


class Param(In):
    """The same, as it was spelt before."""

    def __init__(
        self, variable: Variable, default: object = None, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(variable, name, default, **kwargs)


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

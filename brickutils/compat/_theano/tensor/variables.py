"""Making variables, with broadcast patterns where PyTensor has static shapes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.utils import MetaType


def static_shape(broadcastable: Iterable[Any]) -> tuple[int | None, ...]:
    """Return the shape that a pattern stands for. Its flags may be the numbers 0 and 1."""
    return tuple(1 if flag else None for flag in broadcastable)


class StandsForItsBase(MetaType):
    """For a class that only takes other arguments than its base, whose instances it makes."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.__base__)


class TensorType(pt.TensorType, metaclass=StandsForItsBase):
    """Makes PyTensor's type from a dtype and a broadcast pattern."""

    def __new__(
        cls, dtype: Any, broadcastable: Any, name: str | None = None, sparse_grad: bool = False
    ) -> Any:
        return pt.TensorType(dtype, static_shape(broadcastable), name)


def tensor(dtype: Any, broadcastable: Any, name: str | None = None) -> Variable:
    """Return an input with a dtype and a broadcast pattern."""
    return pt.TensorType(dtype, static_shape(broadcastable))(name)


def _constructor(kind: str) -> Callable[..., Variable]:
    def construct(name: str | None = None, dtype: Any = None, **kwargs: Any) -> Variable:
        return getattr(pt, kind)(name, dtype=dtype, **kwargs)

    construct.__name__ = construct.__qualname__ = kind
    construct.__doc__ = f"Return a symbolic {kind}, by default of floatX."
    return construct


scalar, vector, matrix, row, col = map(_constructor, ["scalar", "vector", "matrix", "row", "col"])
tensor3, tensor4, tensor5, tensor6, tensor7 = (_constructor(f"tensor{n}") for n in range(3, 8))


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    broadcastable: Any = None,
    target: Any = None,
    **kwargs: Any,
) -> Variable:
    """Return a shared variable. The back end decides where it lives, whatever ``target`` says."""
    if broadcastable is not None and len(broadcastable):
        kwargs["shape"] = static_shape(broadcastable)
    if isinstance(value, np.bool_):
        value = np.asarray(value)
    return pytensor.shared(value, name, strict, allow_downcast, **kwargs)


def asarray(a: Any, dtype: Any, order: Any = None) -> np.ndarray:
    """Return ``numpy.asarray``, for which the dtype may be ``"floatX"``."""
    return np.asarray(a, pytensor.config.floatX if str(dtype) == "floatX" else dtype, order)


class In(pytensor.In):
    """An input of a function, which may be left out if it has a ``value``."""

    def __init__(
        self, variable: Variable, name: str | None = None, value: Any = None, **kwargs: Any
    ) -> None:
        if value is not None and kwargs.get("update") is not None:
            raise NotImplementedError("An input keeps no state. Use a shared variable for it.")
        super().__init__(variable, name, **kwargs)
        self.default = value


class Param(In):
    """The same, as it was spelt before."""

    def __init__(
        self, variable: Variable, default: Any = None, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(variable, name, default, **kwargs)

"""Making and telling apart PyTensor variables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable

from brickutils.engine._dtypes import floatx
from brickutils.engine._types import Storage, TensorLike


def shared_floatx(
    value: TensorLike,
    name: str | None = None,
    borrow: bool = False,
    dtype: str | None = None,
    **kwargs: Any,
) -> SharedVariable:
    """Return a shared variable: one that holds an array, which training can change.

    Args:
        value: Its first value, as a number or an array.
        name: What it is called in logs and checkpoints.
        borrow: Use the array itself where possible, and not a copy of it.
        dtype: The dtype to hold it in. ``None`` means floatX.
        **kwargs: Options of ``pytensor.shared``, and ``broadcastable``: a flag for each axis, true
            where its size is fixed at 1.
    """
    if (broadcastable := kwargs.pop("broadcastable", None)) is not None:
        kwargs["shape"] = tuple(1 if flag else None for flag in broadcastable)
    return pytensor.shared(np.asarray(value, dtype or floatx()), name, borrow=borrow, **kwargs)


def whole_sizes(shape: float | Sequence[Any]) -> list[Any]:
    """Return a shape with its whole floats, such as 1e3 or 512 / 2, as integers."""
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in sizes]


def shared_floatx_zeros(shape: int | Sequence[int], **kwargs: Any) -> SharedVariable:
    """Return a shared floatX variable of zeros."""
    return shared_floatx(np.zeros(whole_sizes(shape), kwargs.get("dtype") or floatx()), **kwargs)


def shared_floatx_nans(shape: int | Sequence[int], **kwargs: Any) -> SharedVariable:
    """Return a shared floatX variable of NaNs, which is how an unset parameter looks."""
    return shared_floatx(
        np.full(whole_sizes(shape), np.nan, kwargs.get("dtype") or floatx()), **kwargs
    )


def shared_floatx_zeros_matching(
    shared_variable: SharedVariable, name: str | None = None, **kwargs: Any
) -> SharedVariable:
    """Return shared floatX zeros with the shape and broadcast pattern of ``shared_variable``."""
    if not is_shared_variable(shared_variable):
        raise ValueError(f"{shared_variable} is not a shared variable, so it has no fixed shape.")
    kwargs.setdefault("broadcastable", shared_variable.broadcastable)
    return shared_floatx_zeros(shared_variable.get_value(borrow=True).shape, name=name, **kwargs)


def shared_like(variable: TensorLike, name: str | None = None, **kwargs: Any) -> SharedVariable:
    """Return an empty shared variable with the dtype and broadcast pattern of ``variable``."""
    variable = pt.as_tensor_variable(variable)
    empty = np.zeros([int(flag) for flag in variable.broadcastable])
    kwargs.setdefault("broadcastable", variable.broadcastable)
    return shared_floatx(empty, name or f"shared_{variable.name}", dtype=variable.dtype, **kwargs)


def storage_of(variable: SharedVariable) -> Storage:
    """Return where the value is kept. Unlike ``get_value``, this leaves it on its device."""
    return vars(variable.container)["storage"]


def is_shared_variable(variable: object) -> bool:
    """Whether ``variable`` is a shared variable that is not a random generator."""
    return isinstance(variable, SharedVariable) and not is_generator(variable)


def is_unset(parameter: SharedVariable) -> bool:
    """Whether it is all NaN, as its brick allocated it."""
    value = np.asarray(parameter.get_value(borrow=True))
    # The first entry nearly always settles it.
    may_be = value.dtype.kind == "f" and value.size > 0 and np.isnan(value.flat[0])
    return bool(may_be and np.isnan(value).all())


def is_generator(variable: Variable) -> bool:
    return isinstance(variable.type, pt.random.type.RandomType)


def is_graph_input(variable: Variable) -> bool:
    """Whether ``variable`` needs a value from outside: it is not computed, shared or constant."""
    return variable.owner is None and not isinstance(variable, SharedVariable | Constant)


def holds_zeros(variable: object) -> bool:
    """Whether it is a shared array of nothing but zeros."""
    if not isinstance(variable, SharedVariable):
        return False
    value = variable.get_value(borrow=True)
    # The first entry spares a pass over most arrays.
    return isinstance(value, np.ndarray) and not value.flat[:1].any() and not value.any()

"""Maxima and minima, whose axis may be a variable."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.variable import TensorVariable

from brickutils.compat._patching import offer
from brickutils.engine._types import Size, TensorLike

Axis: TypeAlias = Size | Sequence[Size] | None
Reduction = Callable[..., Variable]


def _known(axis: Axis) -> Axis:
    """Return ``axis`` with numbers for its constants."""
    if isinstance(axis, list | tuple):
        return [_known(x) for x in axis]
    if not isinstance(axis, Variable):
        return axis
    if isinstance(axis, Constant):
        return None if axis.data is None else axis.data.tolist()
    if axis.type.ndim == 0:
        value = pt.get_scalar_constant_value(axis, raise_not_constant=False)
        return axis if isinstance(value, Variable) else value.item()
    return axis


def _over_unknown(reduce: Reduction, x: Variable, axis: Variable, keepdims: bool) -> Variable:
    """Reduce the middle of three axes: all before ``axis``, that one, and all after it."""
    if axis.ndim or axis.dtype not in pt.type.integer_dtypes:
        raise TypeError(f"An axis that is not constant must be one integer; got a {axis.type}.")
    axis = axis.astype("int64")
    check = CheckAndRaise(ValueError, f"the axis is out of range for {x.ndim} axes")
    axis = check(axis, (axis >= -x.ndim) & (axis < x.ndim)) % x.ndim
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    result = reduce(x.reshape((before.prod(), x.shape[axis], after.prod())), 1)
    shape = pt.concatenate([before, pt.ones((int(keepdims),), "int64"), after])
    return result.reshape(shape, ndim=x.ndim - 1 + keepdims)


def _with_symbolic_axis(reduce: Reduction) -> Reduction:
    @functools.wraps(reduce, assigned=("__name__", "__doc__"))
    def reduced(
        x: TensorLike, axis: Axis = None, keepdims: bool = False, **more: object
    ) -> Variable:
        if isinstance(axis := _known(axis), Variable):
            given = functools.partial(reduce, **more)
            return _over_unknown(given, pt.as_tensor_variable(x), axis, bool(keepdims))
        if isinstance(axis, list) and any(isinstance(each, Variable) for each in axis):
            raise TypeError(f"Several axes must all be constant; got {axis}. Reduce one at a time.")
        return reduce(x, axis, keepdims=keepdims, **more)

    # So that a pickle finds it here.
    reduced.__qualname__ = reduce.__name__
    return reduced


max, min, argmax, argmin = map(_with_symbolic_axis, [pt.max, pt.min, pt.argmax, pt.argmin])


def max_and_argmax(a: TensorLike, axis: Axis = None, keepdims: bool = False) -> list[Variable]:
    """Return the maxima over ``axis``, and where they are."""
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]


def offer_methods() -> None:
    offer(TensorVariable, max=max, min=min, argmax=argmax, argmin=argmin)

"""What is known of a shape before there are values, in time that does not grow with the graph.

For each ``zeros`` and each draw, PyTensor would copy and rewrite the whole graph behind the shape.
Building a model would then be quadratic, and a loop's gradient worse. The types of the arrays have
that knowledge already, so importing this module has PyTensor read it from them.
"""

import functools
import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random import op as random
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._ops.whole_arrays import performed
from brickutils.engine._types import Size

_ARRANGING = (MakeVector, Join, DimShuffle, Subtensor, ScalarFromTensor, TensorFromScalar)
# No size is computed from others by a longer chain of operations.
_REACH = 24
_UNKNOWN = -(2**40)


def infer_static_shape(shape: Sequence[Size]) -> tuple[list[Variable], tuple[int | None, ...]]:
    """Return the sizes as variables, and the value of each that is known."""
    sizes = [pt.as_tensor_variable(size, ndim=0) for size in shape]
    if strays := [size for size in sizes if not size.dtype.startswith(("int", "uint"))]:
        raise TypeError(f"Shapes must be scalar integers; got {strays[0]}")
    known = functools.cache(
        lambda x, reach: _value(x, lambda y: known(y, reach - 1)) if reach else None
    )
    values = [known(size, _REACH) for size in sizes]
    return sizes, tuple(None if x is None or x == _UNKNOWN else int(x) for x in values)


def _value(x: Variable, value_of: Callable[[Variable], np.ndarray | None]) -> np.ndarray | None:
    """Return the value of ``x``, in which an entry may be `_UNKNOWN`; or else ``None``."""
    if isinstance(x, Constant):
        return np.asarray(x.data)
    if (node := x.owner) is None or getattr(x.type, "ndim", 0) > 1:
        return None
    if isinstance(node.op, Shape | Shape_i):
        sizes = np.array([_UNKNOWN if n is None else n for n in node.inputs[0].type.shape], "int64")
        return sizes if isinstance(node.op, Shape) else sizes[node.op.i]
    if isinstance(node.op, CheckAndRaise | SpecifyShape):
        return value_of(node.inputs[0])
    if not isinstance(node.op, (*_ARRANGING, Elemwise, CAReduce)) or len(node.outputs) > 1:
        return None
    inputs: list[Any] = [value_of(y) for y in node.inputs]
    if isinstance(node.op, MakeVector):
        return np.array([_UNKNOWN if y is None else y for y in inputs])
    if any(y is None for y in inputs):
        return None
    # An unknown entry may be moved about, but not computed with.
    computed = (
        inputs[1:]
        if isinstance(node.op, Subtensor)
        else []
        if isinstance(node.op, _ARRANGING)
        else inputs
    )
    unknown = [np.equal(y, _UNKNOWN) for y in computed if y is not None and y.dtype == "int64"]
    is_entrywise = isinstance(node.op, Elemwise) and x.dtype == "int64" and x.ndim == 1
    if any(map(np.any, unknown)) and not is_entrywise:
        return None
    try:
        with np.errstate(all="ignore"):
            (value,) = performed(
                node,
                [
                    y if isinstance(v.type, pt.TensorType) else y[()]
                    for y, v in zip(inputs, node.inputs, strict=True)
                ],
            )
    except (ValueError, IndexError, ArithmeticError):
        return None
    return (
        np.where(functools.reduce(operator.or_, unknown), _UNKNOWN, value)
        if is_entrywise and unknown
        else np.asarray(value)
    )


basic.infer_static_shape = random.infer_static_shape = infer_static_shape
vars(importlib.import_module("pytensor.tensor.reshape"))["infer_static_shape"] = infer_static_shape

"""Changing which axes may broadcast. To PyTensor, those are the axes known to have the size 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor import elemwise

from brickutils.compat._theano.tensor.variables import StandsForItsBase
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._types import Sizes, TensorLike, Variables
from brickutils.engine._versions import without_graph


class Unbroadcast(Shortcut):
    """An identity whose type does not know the sizes of ``axes``."""

    __props__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def make_node(self, x: Variable) -> Apply:
        shape = [None if axis in self.axes else n for axis, n in enumerate(x.type.shape)]
        return Apply(self, [x], [x.type.clone(shape=shape)()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return [inputs[0]]

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0].copy()

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return list(shapes)

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        return [patternbroadcast(cotangents[0], inputs[0].broadcastable)]


def _checked(x: Variable, axes: Sequence[int]) -> list[int]:
    if any(not -x.ndim <= axis < x.ndim for axis in axes):
        raise ValueError(f"{x} has {x.ndim} axes, so not all of the axes {tuple(axes)}.")
    return sorted({int(axis) % x.ndim for axis in axes})


def addbroadcast(x: TensorLike, *axes: int) -> Variable:
    """Let ``axes`` broadcast. Their size is checked to be 1."""
    x = pt.as_tensor_variable(x)
    return pt.specify_broadcastable(x, *_checked(x, axes))


def unbroadcast(x: TensorLike, *axes: int) -> Variable:
    """Keep ``axes`` from broadcasting."""
    x = pt.as_tensor_variable(x)
    changed = tuple(axis for axis in _checked(x, axes) if x.broadcastable[axis])
    return Unbroadcast(changed)(x) if changed else x


def patternbroadcast(x: TensorLike, broadcastable: Sequence[int]) -> Variable:
    """Let exactly the flagged axes broadcast."""
    return Rebroadcast(*enumerate(broadcastable))(x)


class DimShuffle(elemwise.DimShuffle, metaclass=StandsForItsBase):
    """Makes PyTensor's Op from the input's broadcast pattern and the new order of its axes."""

    def __new__(
        cls,
        input_broadcastable: Sequence[int],
        new_order: Sequence[int | str],
        inplace: bool = True,
    ) -> elemwise.DimShuffle:
        return elemwise.DimShuffle(input_ndim=len(input_broadcastable), new_order=new_order)


class Rebroadcast:
    """Sets the flag of each axis that is given as ``(axis, flag)``."""

    def __init__(self, *axis: tuple[int, int]) -> None:
        self.axis = dict(axis)

    def __call__(self, x: TensorLike) -> Variable:
        x = unbroadcast(x, *(axis for axis, flag in self.axis.items() if not flag))
        return addbroadcast(x, *(axis for axis, flag in self.axis.items() if flag))

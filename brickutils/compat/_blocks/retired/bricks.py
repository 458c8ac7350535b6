"""Bricks that the last version of Blocks no longer had."""

from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks import application
from brickutils.bricks._core.applications import BoundApplication
from brickutils.compat._blocks.meanings import bricks as old_bricks
from brickutils.compat._blocks.meanings.bricks import Brick

# Made at run time, with the other descendants of the old Brick.
_Logistic: Any = vars(old_bricks)["Logistic"]


class Sigmoid(_Logistic):
    """A `Logistic` whose default name is ``sigmoid``."""


class _Wrapper(Brick):
    def __init__(self, application_method: BoundApplication, **kwargs: Any) -> None:
        super().__init__(children=[application_method.brick], **kwargs)
        self.application_method = application_method


class As2D(_Wrapper):
    """Applies ``application_method``, which takes matrices, along the last axis of any input."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        *leading, last = input_.shape
        output = self.application_method(input_.reshape((-1, last)))
        return output.reshape((*leading, output.shape[-1]))


class WithAxesSwapped(_Wrapper):
    """Applies ``application_method`` while the axes ``dim0`` and ``dim1`` have changed places."""

    def __init__(
        self, application_method: BoundApplication, dim0: int, dim1: int, **kwargs: Any
    ) -> None:
        super().__init__(application_method, **kwargs)
        self.dim0, self.dim1 = dim0, dim1

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        output = self.application_method(input_.swapaxes(self.dim0, self.dim1))
        return output.swapaxes(self.dim0, self.dim1)

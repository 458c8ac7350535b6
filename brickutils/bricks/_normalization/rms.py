"""Normalization by the root mean square."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.initialization import Constant, NdarrayInitialization
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.graph.roles import PARAMETER


class RMSNorm(Initializable, Feedforward):
    """Divides each example by the root mean square of its last axis, and then scales it.

        output = scale · x / √(mean(x²) + epsilon)

    The scale does not have the role `WEIGHT`, so weight decay by role leaves it alone.

    Args:
        dim: The size of the last axis.
        epsilon: Keeps a row of zeros from being divided by zero.
        scale_init: The scheme for the scale; by default ones, whatever a parent's schemes are.
        **kwargs: The options of `Initializable`, such as ``name``.
    """

    input_dim = output_dim = alias("dim")
    scale: Variable

    @lazy(allocation=["dim"])
    def __init__(
        self,
        dim: int,
        epsilon: float = 1e-6,
        scale_init: NdarrayInitialization | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dim = dim
        self.epsilon = epsilon
        self.scale_init = Constant(1) if scale_init is None else scale_init

    def _allocate(self) -> None:
        self.scale = self._add_parameter("scale", (self.dim,), PARAMETER)

    def _initialize(self) -> None:
        self._fill(self.scale, "scale_init")

    def from_pytorch(self, module: PyTorchModule) -> None:
        module.fill(self.scale, "weight")

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Normalize an input of the shape (..., dim). The shape stays."""
        x = as_dtype(input_, float_dtype(input_))
        power = pt.sqr(x).mean(axis=-1, keepdims=True)
        return x / pt.sqrt(power + as_dtype(self.epsilon, power.dtype)) * self.scale

    def get_dim(self, name: str) -> int:
        return self.dim if name in ("input_", "output") else super().get_dim(name)

"""Layer normalization."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.initialization import Constant, NdarrayInitialization
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.layers.standardizing import mark_standardized
from brickutils.graph.roles import BIAS, PARAMETER


class LayerNormalization(Initializable, Feedforward):
    """Standardizes each example over its last axis, and then scales and shifts it.

        output = scale · (x - mean(x)) / √(biased variance(x) + epsilon) + shift

    A parent's ``weights_init`` and ``biases_init`` do not reach the scale and the shift. The scale
    does not have the role `WEIGHT`, so weight decay by role leaves it alone.

    Args:
        dim: The size of the last axis.
        epsilon: Added to the variance, so that a constant row is not divided by zero.
        scale_init: The scheme for the scale. ``None`` means ones.
        shift_init: The scheme for the shift. ``None`` means zeros.
        **kwargs: The options of `Initializable`. With ``use_bias=False`` there is no shift.
    """

    input_dim = output_dim = alias("dim")
    scale: Variable
    shift: Variable

    @lazy(allocation=["dim"])
    def __init__(
        self,
        dim: int,
        epsilon: float = 1e-5,
        scale_init: NdarrayInitialization | None = None,
        shift_init: NdarrayInitialization | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dim = dim
        self.epsilon = epsilon
        self.scale_init = Constant(1) if scale_init is None else scale_init
        self.shift_init = Constant(0) if shift_init is None else shift_init

    def _allocate(self) -> None:
        # Not by assignment, as a subclass may have made these properties.
        vars(self)["scale"] = self._add_parameter("scale", (self.dim,), PARAMETER)
        if self.use_bias:
            vars(self)["shift"] = self._add_parameter("shift", (self.dim,), BIAS)

    def _initialize(self) -> None:
        self._fill(self.scale, "scale_init")
        if self.use_bias:
            self._fill(self.shift, "shift_init")

    def from_pytorch(self, module: PyTorchModule) -> None:
        module.fill(self.scale, "weight")
        if self.use_bias:
            module.fill(self.shift, "bias")

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Normalize an input of the shape (..., dim). The shape stays."""
        centered = input_ - input_.mean(axis=-1, keepdims=True)
        variance = pt.sqr(centered).mean(axis=-1, keepdims=True)
        result = centered / pt.sqrt(variance + as_dtype(self.epsilon, variance.dtype))
        mark_standardized(input_, [input_.ndim - 1], self.epsilon, [result])
        scaled = result * self.scale
        return scaled + self.shift if self.use_bias else scaled

    def get_dim(self, name: str) -> int:
        return self.dim if name in ("input_", "output") else super().get_dim(name)

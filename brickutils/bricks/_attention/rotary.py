"""Rotary positions."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.laziness import lazy
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.graph._paths import path_of


class RotaryPositions(Brick):
    """Turns pair ``i`` of each head's features by the angle ``position · base^(-2i / dim)``.

    The product of a query and a key then depends on their distance, and not on where they are.

    Args:
        dim: The features of one head, an even number. A `MultiHeadAttention` fills it in.
        base: The greater it is, the more slowly the last pairs turn.
        interleaved: Pair each even feature with the next, as GPT-J does. By default the first half
            of a head is paired with the second, as for Llama in the ``transformers`` library.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["dim"])
    def __init__(
        self, dim: int, base: float = 10000.0, interleaved: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dim = dim
        self.base = base
        self.interleaved = interleaved

    def _allocate(self) -> None:
        if self.dim < 2 or self.dim % 2 or not self.base > 0:
            raise ValueError(
                f"{path_of(self)} turns pairs of features, so it needs heads of an even size, and "
                f"a positive base. Got dim={self.dim} and base={self.base}."
            )

    @application(inputs=["input_", "positions"], outputs=["output"])
    def apply(self, input_: Variable, positions: Variable | None = None) -> Variable:
        """Turn the features by their positions. The shape stays.

        Args:
            input_: (time, batch, features), with the heads side by side on the last axis.
            positions: (time,) or (time, batch). With ``None``, the steps count from 0.
        """
        steps = pt.arange(input_.shape[0]) if positions is None else pt.as_tensor(positions)
        if input_.ndim != 3 or steps.ndim not in (1, 2):
            raise ValueError(
                f"{path_of(self)} needs input_ with the axes (time, batch, features), and "
                f"positions with (time,) or (time, batch); got ranks {input_.ndim}, {steps.ndim}."
            )
        if positions is not None:
            named = {"the sequence": input_, "its positions": steps}
            steps = self._aligned(named, steps.ndim, "Give a position for each step")[1]
        length, batch, features = input_.shape
        message = f"{path_of(self)}: the features are no whole number of heads of dim={self.dim}"
        heads = CheckAndRaise(ValueError, message)(
            features // self.dim, pt.eq(features % self.dim, 0)
        )

        # In float64, or late positions would lose the digits that tell neighbours apart.
        rates = float(self.base) ** (-np.arange(0, self.dim, 2) / self.dim)
        angles = as_dtype(steps, "float64").dimshuffle(0, 1 if steps.ndim == 2 else "x", "x", "x")
        cos, sin = (as_dtype(f(angles * rates), float_dtype(input_)) for f in (pt.cos, pt.sin))
        if self.interleaved:
            pairs = input_.reshape((length, batch, heads, self.dim // 2, 2))
            x, y, axis = pairs[..., 0], pairs[..., 1], 4
        else:
            pairs = input_.reshape((length, batch, heads, 2, self.dim // 2))
            x, y, axis = pairs[..., 0, :], pairs[..., 1, :], 3
        turned = pt.stack([x * cos - y * sin, x * sin + y * cos], axis)
        return turned.reshape((length, batch, features))

"""Scaled dot-product attention with several heads."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._core.applications import ApplicationCall, application
from brickutils.bricks._core.guards import TIME_MAJOR
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.engine._dtypes import as_dtype
from brickutils.graph._paths import path_of


class MultiHeadAttention(Initializable, Feedforward):
    """``softmax(Q·Kᵀ / √(dim / num_heads)) · V`` for each head, joined and projected.

    Sequences are (time, batch, features). The children are the linear maps ``query``, ``key``,
    ``value`` and ``projection``. Each call has the auxiliary variable ``weights``, of the shape
    (batch, head, input's time, attended's time).

    Args:
        dim: The size of the input and the output, which the heads divide among them.
        attended_dim: The size of the attended sequence; by default ``dim``.
        causal: Hide later steps. Sequences of different lengths are aligned at their ends, so
            that the newest steps can attend to all steps so far.
    """

    input_dim = output_dim = alias("dim")

    @lazy(allocation=["dim", "num_heads"])
    def __init__(
        self,
        dim: int,
        num_heads: int,
        attended_dim: int | None = None,
        causal: bool = False,
        **kwargs: Any,
    ) -> None:
        maps = [Linear(name=name) for name in ("query", "key", "value", "projection")]
        self.query, self.key, self.value, self.projection = maps
        super().__init__(children=[*maps, *kwargs.pop("children", ())], **kwargs)
        self.dim = dim
        self.num_heads = num_heads
        self.attended_dim = attended_dim
        self.causal = causal

    def _push_allocation_config(self) -> None:
        if self.num_heads < 1 or self.dim % self.num_heads:
            raise ValueError(
                f"{path_of(self)} cannot split dim={self.dim} among {self.num_heads} heads. "
                "Choose a num_heads that divides it."
            )
        maps = [self.query, self.key, self.value, self.projection]
        for linear in maps:
            linear.input_dim = linear.output_dim = self.dim
        self.key.input_dim = self.value.input_dim = self.get_dim("attended")
        self._push_use_bias(maps)

    @application(inputs=["input_", "attended", "mask"], outputs=["output"])
    def apply(
        self,
        application_call: ApplicationCall,
        input_: Variable,
        attended: Variable | None = None,
        mask: Variable | None = None,
    ) -> Variable:
        """Let each step of ``input_`` attend to ``attended``, which by default is ``input_``.

        ``mask`` is (time, batch), and 0 at the steps of the attended sequence that are padding.
        A step with nothing to attend to gets weights of zero.
        """
        self._check_inputs(input_, attended, mask)
        attended = input_ if attended is None else attended
        if mask is not None:
            _, mask = self._aligned({"the sequence": attended, "its mask": mask}, 2, TIME_MAJOR)
        queries = self._heads(self.query.apply(input_))
        keys, values = (self._heads(linear.apply(attended)) for linear in (self.key, self.value))
        scale = as_dtype((self.dim // self.num_heads) ** -0.5, queries.dtype)
        weights = self._weights(pt.matmul(queries * scale, keys.swapaxes(2, 3)), mask)
        application_call.add_auxiliary_variable(weights, name="weights")
        joined = pt.matmul(weights, values).transpose(2, 0, 1, 3)
        return self.projection.apply(joined.reshape((input_.shape[0], input_.shape[1], self.dim)))

    def _heads(self, x: Variable) -> Variable:
        """Turn (time, batch, dim) into (batch, head, time, the head's share of dim)."""
        shape = (x.shape[0], x.shape[1], self.num_heads, self.dim // self.num_heads)
        return x.reshape(shape).transpose(1, 2, 0, 3)

    def _weights(self, scores: Variable, mask: Variable | None) -> Variable:
        seen = None if mask is None else pt.neq(mask, 0).dimshuffle(1, "x", "x", 0)
        if self.causal:
            rows, columns = scores.shape[2], scores.shape[3]
            past = pt.arange(columns) <= pt.arange(columns - rows, columns)[:, None]
            seen = past if seen is None else seen & past
        if seen is None:
            return pt.special.softmax(scores, axis=-1)
        # Finite, since a row of -inf would give NaN; and halved, so that shifting cannot overflow.
        lowest = as_dtype(np.finfo(scores.dtype).min / 2, scores.dtype)
        return pt.special.softmax(pt.switch(seen, scores, lowest), axis=-1) * seen

    def _check_inputs(
        self, input_: Variable, attended: Variable | None, mask: Variable | None
    ) -> None:
        sequence = ("time", "batch", "features")
        for name, value, axes in (
            ("input_", input_, sequence),
            ("attended", attended, sequence),
            ("mask", mask, sequence[:2]),
        ):
            if value is not None and value.ndim != len(axes):
                hint = " Pass a mask as mask=." if name == "attended" and value.ndim == 2 else ""
                raise ValueError(
                    f"{path_of(self)} needs {name} with the axes ({', '.join(axes)}); "
                    f"got rank {value.ndim}.{hint}"
                )
        if attended is None and self.get_dim("attended") != self.dim:
            raise ValueError(
                f"{path_of(self)} has attended_dim={self.attended_dim} and dim={self.dim}, so its "
                "input cannot attend to itself. Pass attended=."
            )

    def get_dim(self, name: str) -> int:
        if name == "attended":
            return self.dim if self.attended_dim is None else self.attended_dim
        if name == "mask":
            return 0
        return self.dim if name in ("input_", "output") else super().get_dim(name)

"""Scaled dot-product attention with several heads."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._attention.cache import KeyValueCache
from brickutils.bricks._attention.rotary import RotaryPositions
from brickutils.bricks._core.applications import ApplicationCall, application
from brickutils.bricks._core.guards import TIME_MAJOR
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.engine._ops.layers.attention import attend, attend_in_place
from brickutils.graph._paths import path_of


class MultiHeadAttention(Initializable, Feedforward):
    """``softmax(Q·Kᵀ / √(dim / num_heads)) · V`` for each head, joined and projected.

    Sequences are (time, batch, features). The children are the linear maps ``query``, ``key``,
    ``value`` and ``projection``. Each call has the auxiliary variable ``weights``, of the shape
    (batch, head, input's time, attended's time).

    Args:
        dim: The size of the input and the output. Each head gets an equal part of it.
        num_heads: How many attentions run side by side. It must divide ``dim``.
        attended_dim: The number of features of the attended sequence. ``None`` means ``dim``.
        causal: Hide later steps from each step. Sequences of different lengths are aligned at their
            ends, so that the newest steps can attend to all steps so far.
        rotary: A `RotaryPositions`, which becomes a child, and turns the queries and the keys. Here
            too, sequences of different lengths are aligned at their ends. With ``None``, the
            attention knows no positions.
        **kwargs: The options of `Initializable`, such as ``weights_init``, ``use_bias`` and
            ``name``.
    """

    input_dim = output_dim = alias("dim")
    rotary: RotaryPositions | None = None

    @lazy(allocation=["dim", "num_heads"])
    def __init__(
        self,
        dim: int,
        num_heads: int,
        attended_dim: int | None = None,
        causal: bool = False,
        rotary: RotaryPositions | None = None,
        **kwargs: Any,
    ) -> None:
        maps = [Linear(name=name) for name in ("query", "key", "value", "projection")]
        self.query, self.key, self.value, self.projection = maps
        if not isinstance(rotary, RotaryPositions | None):
            raise TypeError(f"Pass rotary=RotaryPositions(), or leave it out; got {rotary!r}.")
        children = maps if rotary is None else [*maps, rotary]
        super().__init__(children=[*children, *kwargs.pop("children", ())], **kwargs)
        self.rotary = rotary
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
        if self.rotary is not None:
            width = self.dim // self.num_heads
            if self.rotary.dim and self.rotary.dim != width:
                raise ValueError(
                    f"{path_of(self)} has heads of {width} features, and rotary positions with "
                    f"dim={self.rotary.dim}. Give it a RotaryPositions() of its own, without a dim."
                )
            self.rotary.dim = width

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take ``nn.MultiheadAttention``, whose three maps may be packed into one."""
        maps = [self.query.name, self.key.name, self.value.name]
        for kind in ("weight", "bias"):
            module.hand_down(f"in_proj_{kind}", *(f"{name}.{kind}" for name in maps))
        for letter, name in zip("qkv", maps, strict=True):
            module.hand_down(f"{letter}_proj_weight", f"{name}.weight")
        module.hand_down("out_proj", self.projection.name)

    @application(inputs=["input_", "attended", "mask"], outputs=["output"])
    def apply(
        self,
        application_call: ApplicationCall,
        input_: Variable,
        attended: Variable | None = None,
        mask: Variable | None = None,
        cache: KeyValueCache | None = None,
    ) -> Variable:
        """Let each step of ``input_`` attend to a sequence, and return (time, batch, dim).

        Args:
            input_: (time, batch, dim). The queries come from it.
            attended: (its time, batch, attended_dim). The keys and the values come from it.
                ``None`` means ``input_``, which is self-attention.
            mask: (time, batch) of the attended sequence, and 0 at its padding. A step with nothing
                to attend to gets weights of zero.
            cache: With a `KeyValueCache`, ``input_`` and ``mask`` have only the new steps, which
                also attend to those of earlier calls.
        """
        self._check_inputs(input_, attended, mask)
        if cache is not None:
            self._check_cache(cache, attended)
        attended = input_ if attended is None else attended
        if mask is not None:
            _, mask = self._aligned({"the sequence": attended, "its mask": mask}, 2, TIME_MAJOR)
        queries, keys = self.query.apply(input_), self.key.apply(attended)
        values, heads = self.value.apply(attended), (self.num_heads, self.dim // self.num_heads)
        if self.rotary is not None:
            end = attended.shape[0]
            new = (
                pt.arange(end - input_.shape[0], end) if cache is None else cache.positions(input_)
            )
            queries = self.rotary.apply(queries, new)
            keys = self.rotary.apply(keys, None if cache is None else new)
        if cache is None:
            masks = [] if mask is None else [mask]
            joined, weights = attend(*heads, self.causal, queries, keys, values, *masks)
        else:
            stored = cache._extended(self, keys, values, mask)
            joined, weights = attend_in_place(*heads, queries, *stored)
            weights = weights[..., : cache.positions(input_)[-1] + 1]
        application_call.add_auxiliary_variable(weights, name="weights")
        return self.projection.apply(joined)

    def _check_cache(self, cache: KeyValueCache, attended: Variable | None) -> None:
        if not isinstance(cache, KeyValueCache):
            raise TypeError(f"{path_of(self)} needs a KeyValueCache as its cache; got {cache!r}.")
        if not self.causal or attended is not None:
            raise ValueError(
                f"{path_of(self)} can use a cache only for causal self-attention, where later "
                "steps do not change earlier ones. Make it with causal=True and pass no attended, "
                "or leave out the cache."
            )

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

"""One block of a Transformer."""

from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._activations import GELU
from brickutils.bricks._attention.cache import KeyValueCache
from brickutils.bricks._attention.multi_head import MultiHeadAttention
from brickutils.bricks._attention.rotary import RotaryPositions
from brickutils.bricks._composition.sequences import MLP
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.keeping import blank_copy
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dropout import Dropout
from brickutils.bricks._normalization.layer import LayerNormalization
from brickutils.graph._paths import path_of

_EXAMPLES = {"norm": "RMSNorm()", "activation": "Rectifier()", "rotary": "RotaryPositions()"}


class TransformerBlock(Initializable, Feedforward):
    """Self-attention and then an `MLP` of two layers, each normalized and added to its input.

    Sequences are (time, batch, features). The children are ``attention_norm``, ``attention``,
    ``mlp_norm``, ``mlp`` and ``dropout``.

    Args:
        dim: The size of the input and the output.
        num_heads: The number of the attention's heads, which divide ``dim`` among them.
        hidden_dim: The size of the MLP's hidden layer; by default ``4 · dim``.
        causal: Hide later steps from each step, as a language model needs.
        pre_norm: Compute ``x + f(norm(x))``, where ``f`` is the attention or the MLP. If false, it
            is ``norm(x + f(x))``.
        norm: The brick that both normalizations are copies of, such as ``RMSNorm()``; by default a
            `LayerNormalization`.
        activation: The brick, copied, that follows the MLP's hidden layer. ``None`` means a `GELU`.
        rotary: A `RotaryPositions`, of which the attention gets a copy. With ``None``, add
            positions to the input yourself.
        dropout: The chance to drop each entry of what the attention and the MLP give, in training.
        **kwargs: The options of `Initializable`, such as ``weights_init``, ``use_bias`` and
            ``name``.
    """

    input_dim = output_dim = alias("dim")
    num_heads = alias("attention.num_heads")

    @lazy(allocation=["dim", "num_heads"])
    def __init__(
        self,
        dim: int,
        num_heads: int,
        hidden_dim: int | None = None,
        *,
        causal: bool = False,
        pre_norm: bool = True,
        norm: Brick | None = None,
        activation: Brick | None = None,
        rotary: RotaryPositions | None = None,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        norm = LayerNormalization() if norm is None else norm
        self.attention_norm, self.mlp_norm = _copy_of(norm, "norm"), _copy_of(norm, "norm")
        self.attention_norm.name, self.mlp_norm.name = "attention_norm", "mlp_norm"
        rotary = None if rotary is None else _copy_of(rotary, "rotary")
        self.attention = MultiHeadAttention(causal=causal, rotary=rotary, name="attention")
        self.mlp = MLP([GELU() if activation is None else _copy_of(activation, "activation"), None])
        self.dropout = Dropout(dropout)
        children = [self.attention_norm, self.attention, self.mlp_norm, self.mlp, self.dropout]
        super().__init__(children=[*children, *kwargs.pop("children", ())], **kwargs)
        self.dim = dim
        self.num_heads = num_heads
        self.hidden_dim = hidden_dim
        self.pre_norm = pre_norm

    def _push_allocation_config(self) -> None:
        self.attention.dim = self.attention_norm.input_dim = self.mlp_norm.input_dim = self.dim
        hidden_dim = 4 * self.dim if self.hidden_dim is None else self.hidden_dim
        self.mlp.dims = [self.dim, hidden_dim, self.dim]
        self._push_use_bias([self.attention_norm, self.attention, self.mlp_norm, self.mlp])

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take ``nn.TransformerEncoderLayer``."""
        module.hand_down("self_attn", self.attention.name)
        module.hand_down("norm1", self.attention_norm.name)
        module.hand_down("norm2", self.mlp_norm.name)
        for i, linear in enumerate(self.mlp.linear_transformations, 1):
            module.hand_down(f"linear{i}", f"{self.mlp.name}.{linear.name}")

    @application(inputs=["input_", "mask"], outputs=["output"])
    def apply(
        self, input_: Variable, mask: Variable | None = None, cache: KeyValueCache | None = None
    ) -> Variable:
        """Transform a sequence. The shape stays.

        Args:
            input_: (time, batch, dim).
            mask: (time, batch), and 0 at the padding, to which no step then attends.
            cache: With a `KeyValueCache`, ``input_`` and ``mask`` have only the new steps.
        """

        def attend(x: Variable) -> Variable:
            return self.attention.apply(x, mask=mask, cache=cache)

        hidden = self._residual(input_, attend, self.attention_norm)
        return self._residual(hidden, self.mlp.apply, self.mlp_norm)

    def _residual(self, x: Variable, branch: Callable[[Variable], Variable], norm: Any) -> Variable:
        total = x + self.dropout.apply(branch(norm.apply(x) if self.pre_norm else x))
        return total if self.pre_norm else norm.apply(total)

    def get_dim(self, name: str) -> int:
        if name == "mask":
            return 0
        return self.dim if name in ("input_", "output") else super().get_dim(name)


def _copy_of(prototype: Brick, argument: str) -> Any:
    """Copied, so that one brick can be given to all blocks, and each has paths of its own."""
    if not isinstance(prototype, Brick):
        raise TypeError(
            f"The {argument} of a TransformerBlock is a brick, with its parentheses, such as "
            f"{_EXAMPLES[argument]}; got {prototype!r}."
        )
    if prototype.parents:
        raise ValueError(
            f"A TransformerBlock copies its {argument}, but {path_of(prototype)} is a part of "
            f"another brick. Pass a new one, such as {_EXAMPLES[argument]}."
        )
    return blank_copy(prototype)

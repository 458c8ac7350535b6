"""Scaled dot-product attention over arrays of (time, batch, features)."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._dtypes import are_reals, as_dtype
from brickutils.engine._ops.recipes import marked
from brickutils.engine._ops.shortcuts import Shortcut, or_zeros, pulled_back
from brickutils.engine._types import Variables


def attend(heads: int, width: int, causal: bool, *operands: Variable) -> Variables:
    """Return the result and the weights, from queries, keys, values and perhaps a mask."""
    op = Attention(heads, width, causal)
    result, weights = op.with_weights(operands)
    is_plain = are_reals(*operands[:3]) and not any(x.broadcastable[1] for x in operands)
    return [marked(result, op, operands) if is_plain else result, weights]


def attend_in_place(heads: int, width: int, *operands: Variable) -> Variables:
    """The same for a few queries and many keys, which the kernel would first copy head by head.

    The mask is (queries' time, keys' time, batch).
    """
    return Attention(heads, width, causal=False).with_weights(operands)


class _WithHeads(Shortcut):
    """Each of ``heads`` has ``width`` features. A causal one is aligned at the sequences' ends."""

    __props__ = ("heads", "width", "causal")

    def __init__(self, heads: int, width: int, causal: bool) -> None:
        self.heads, self.width, self.causal = heads, width, causal

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        return node.inputs[output], axis

    def with_weights(self, inputs: Sequence[Variable]) -> Variables:
        """Return the result, and the weights as (batch, head, queries' time, keys' time)."""
        first = inputs[0]
        queries, keys, values = map(self._by_head, inputs[:3])
        scale = as_dtype(self.width**-0.5, queries.dtype)
        weights = self._weights(pt.matmul(queries * scale, keys.swapaxes(2, 3)), *inputs[3:])
        joined = pt.matmul(weights, values).transpose(2, 0, 1, 3)
        return [joined.reshape((first.shape[0], first.shape[1], self.heads * self.width)), weights]

    def _by_head(self, x: Variable) -> Variable:
        return x.reshape((x.shape[0], x.shape[1], self.heads, self.width)).transpose(1, 2, 0, 3)

    def _weights(self, scores: Variable, mask: Variable | None = None) -> Variable:
        axes = (1, "x", "x", 0) if mask is None or mask.ndim == 2 else (2, "x", 0, 1)
        seen = None if mask is None else pt.neq(mask, 0).dimshuffle(axes)
        if self.causal:
            rows, columns = scores.shape[2], scores.shape[3]
            past = pt.arange(columns) <= pt.arange(columns - rows, columns)[:, None]
            seen = past if seen is None else seen & past
        if seen is None:
            return pt.special.softmax(scores, axis=-1)
        # Finite, since a row of -inf would give NaN; and halved, so that shifting cannot overflow.
        lowest = as_dtype(np.finfo(scores.dtype).min / 2, scores.dtype)
        return pt.special.softmax(pt.switch(seen, scores, lowest), axis=-1) * seen


class Attention(_WithHeads):
    """Its kernel holds the weights of a few queries at a time, and its gradient's does so again."""

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return self.with_weights(inputs)[:1]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        gradient = AttentionGradient(self.heads, self.width, self.causal)
        found = gradient(*inputs, *or_zeros(cotangents, outputs))
        return [*found, *(pt.zeros_like(mask, outputs[0].dtype) for mask in inputs[3:])]


class AttentionGradient(_WithHeads):
    """Gives those of the queries, keys and values. Its last input is that of the result."""

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in inputs[:3]])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        *operands, slope = inputs
        return pulled_back(lambda given: self.with_weights(given)[:1], operands, [slope])[:3]

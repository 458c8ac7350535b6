"""The Gaussian error linear unit."""

import math
from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.recipes import marked
from brickutils.engine._ops.shortcuts import Shortcut, or_zeros
from brickutils.engine._types import Variables

_ROOT, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def gelu(x: Variable, approximate: bool) -> Variable:
    """Return ``x · Φ(x)`` for a real ``x``."""
    op = Gelu(approximate)
    return marked(op.definition([x])[0], op, [x])


class Gelu(Shortcut):
    """Its value and its slope are elementwise, so they are fused with what lies around them."""

    __props__ = ("approximate",)

    def __init__(self, approximate: bool) -> None:
        self.approximate = approximate

    def make_node(self, x: Variable) -> Apply:
        return Apply(self, [x], [x.type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return [inputs[0] * self._doubled_share(inputs[0]) / 2]

    def _doubled_share(self, x: Variable) -> Variable:
        if self.approximate:
            return 1 + pt.tanh(as_dtype(_ROOT, x.dtype) * (x + as_dtype(_CUBIC, x.dtype) * x**3))
        # Unlike 1 + erf, erfc keeps its digits far below zero.
        return pt.erfc(as_dtype(-math.sqrt(0.5), x.dtype) * x)

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (x,), (slope,) = inputs, or_zeros(cotangents, outputs)
        share, root = self._doubled_share(x), as_dtype(_ROOT, x.dtype)
        if self.approximate:
            density = share * (2 - share) * root * (1 + as_dtype(3 * _CUBIC, x.dtype) * pt.sqr(x))
        else:
            density = root * pt.exp(-pt.sqr(x) / 2)
        return [slope * (share + x * density) / 2]

"""Keeping PyTensor's rewrites from changing a value.

They take all arithmetic for that of real numbers, and all indices for distinct. So the graph first
says outright what it means where that is not so, and hides the rest from them behind a seal.
"""

import functools

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import IncSubtensor

from brickutils.engine._passes.matching import is_plain_addition, kind_of, number_of, sweep
from brickutils.engine._types import Array, Sizes, Storage
from brickutils.engine._versions import WRITES, without_graph

# The rewrites that no seal on a result can keep right, each with a graph that it gets wrong.
UNSOUND = [
    "local_set_to_inc_subtensor",  # x[i].set(x[i] + 1), where i repeats
    "local_div_by_one",  # 2.5 // 1
    "local_sum_prod_of_mul_or_div",  # (x / n).sum(), where x is empty or its own sum overflows
    "local_dimshuffle_subtensor",  # x[::-3].sum(), where that slice has one entry
    "extract_diag_lift_pass",  # (a + b).diagonal(), of rank 3
]

_ARITHMETIC = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Abs, ps.Sqr, ps.Pow)
_PROMOTING = (*_ARITHMETIC, ps.TrueDiv, ps.IntDiv, ps.Mod, ps.Maximum, ps.Minimum, ps.Clip)
_SUMS, _PRODUCTS = (ps.Add, ps.Sub), (ps.Mul, ps.TrueDiv)
# PyTensor looks through these when it regroups.
_PASSING = (ps.Neg, ps.Identity, ps.Second, DimShuffle)
# With such a factor, regrouping is how PyTensor finds a form that stays finite.
_DELICATE = (ps.Switch, ps.Exp, ps.Erfc, ps.Sigmoid, Softmax)
_MAX_FACTORS = 32
_LOGIC = {ps.Add: pt.or_, ps.Mul: pt.and_}


class Seal(Op):
    """An identity that no rewrite matches across. None is left in a compiled graph."""

    __props__ = ("label",)
    view_map = {0: [0]}

    def __init__(self, label: int = 0) -> None:
        self.label = label

    def make_node(self, x: Variable) -> Apply:
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        outputs[0][0] = inputs[0]

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return shapes


class SayOutright(GraphRewriter):
    """Writes out promotions and the arithmetic of booleans, and seals what must not regroup."""

    def apply(self, fgraph: FunctionGraph) -> None:
        sweep(fgraph, _explicit)
        order = fgraph.toposort()
        for x in [node.outputs[0] for node in order if _misleads(fgraph, node)]:
            sealed = Seal()(x)
            for client, position in list(fgraph.clients[x]):
                if not isinstance(client.op, Seal):
                    fgraph.change_node_input(client, position, sealed, reason="sealed")


class Unseal(GraphRewriter):
    """Removes each `Seal`."""

    def apply(self, fgraph: FunctionGraph) -> None:
        for node in fgraph.toposort():
            if isinstance(node.op, Seal):
                fgraph.replace(node.outputs[0], node.inputs[0], reason="unsealed")


def _is_discrete(x: Variable) -> bool:
    return x.dtype.startswith(("bool", "int", "uint"))


def _explicit(x: Variable) -> Variable | None:
    kind, op, inputs = kind_of(x), x.owner.op, x.owner.inputs
    if kind is CumOp:
        # NumPy would keep a float32 total, which drifts, and return integers of another dtype.
        wide = "int64" if _is_discrete(x) else ps.upcast(x.dtype, "float64")
        return None if x.dtype in (wide, "uint64") else op(pt.cast(inputs[0], wide))
    if type(op) is not Elemwise:
        return None
    if x.dtype == "bool":
        return functools.reduce(_LOGIC[kind], inputs) if kind in _LOGIC and inputs[1:] else None
    if kind is ps.Neg and x.dtype.startswith("uint"):
        return ~inputs[0] + pt.constant(1, dtype=x.dtype)
    if kind is ps.Switch:
        # Operations move into its sides, where they would compute in each side's own dtype.
        sides = [_promoted(y, x.dtype) if _is_discrete(y) else y for y in inputs[1:]]
        return None if sides == inputs[1:] else op(inputs[0], *sides)
    is_function = isinstance(op.scalar_op, ps.UnaryScalarOp) and kind is not ps.Cast
    if kind in _PROMOTING or (is_function and kind.__module__.startswith("pytensor.")):
        promoted = [_promoted(y, x.dtype) if _is_discrete(y) else y for y in inputs]
        return None if promoted == inputs else op(*promoted)
    return None


def _promoted(x: Variable, dtype: str) -> Variable:
    # A number stays one, for rewrites to recognize.
    if x.dtype == dtype or (number := number_of(x)) is None:
        return pt.cast(x, dtype)
    return pt.constant(np.full(x.type.shape, number, dtype))


def _misleads(fgraph: FunctionGraph, node: Apply) -> bool:
    x, op = node.outputs[0], node.op
    if isinstance(op, WRITES) and not isinstance(op, IncSubtensor):
        return not is_plain_addition(op)
    if kind_of(x) in _SUMS and not _is_discrete(x):
        # As (1 + 1e-8) - p, the guard in (1 - p) + 1e-8 would be rounded away.
        return any(kind_of(user) in _SUMS for user in _users(fgraph, x))
    if kind_of(x) is ps.TrueDiv:
        # As (a * c) / (b * d), (a / b) * (c / d) could overflow.
        products = [user for user in _users(fgraph, x) if kind_of(user) in _PRODUCTS]
        return bool(products) and not any(_gains(fgraph, product) for product in products)
    is_product = isinstance(getattr(op, "core_op", op), Dot)
    if is_product or (type(op) is Elemwise and kind_of(x) in _ARITHMETIC):
        return _is_discrete(x) and x.dtype != "int64"
    return False


def _users(fgraph: FunctionGraph, x: Variable) -> list[Variable]:
    """Return what is computed from the value of ``x``, beyond signs and broadcasting."""
    found, stack = [], [x]
    while stack:
        for client, position in fgraph.clients[stack.pop()]:
            for y in client.outputs:
                if kind_of(y) not in _PASSING:
                    found.append(y)
                elif position == len(client.inputs) - 1:
                    stack.append(y)
    return found


def _gains(fgraph: FunctionGraph, product: Variable) -> bool:
    """Whether regrouping the whole of ``product`` may cancel a factor, or keep a NaN out of it."""
    for _ in range(_MAX_FACTORS):
        if not (larger := [y for y in _users(fgraph, product) if kind_of(y) in _PRODUCTS]):
            break
        product = larger[0]
    above: set[Variable] = set()
    below: set[Variable] = set()
    stack = [(product, above, below)]
    while stack and len(above) + len(below) < _MAX_FACTORS:
        x, side, other = stack.pop()
        if kind_of(x) in _DELICATE or (x in other and number_of(x) is None):
            return True
        if x in side:
            continue
        side.add(x)
        if kind_of(x) is ps.TrueDiv:
            stack += [(x.owner.inputs[0], side, other), (x.owner.inputs[1], other, side)]
        elif kind_of(x) in (ps.Mul, ps.Sqr, *_PASSING):
            factors = x.owner.inputs if kind_of(x) is ps.Mul else x.owner.inputs[-1:]
            stack += [(y, side, other) for y in factors]
    return bool(stack)

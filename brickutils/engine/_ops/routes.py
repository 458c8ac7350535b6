"""The way that entries take through operations that only move them, such as reshapes."""

from collections.abc import Callable, Sequence

import pytensor.scalar as ps
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph.basic import Constant, Variable
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ExtractDiag, Join, MakeVector, Split
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape

from brickutils.engine._dtypes import is_real
from brickutils.engine._types import Variables
from brickutils.engine._versions import READS, WRITES, IfElse, with_axis_apart

_MOVE_THE_FIRST = (
    *(Reshape, JoinDims, SplitDims, DimShuffle, Alloc, Repeat, Split, ExtractDiag),
    *(SpecifyShape, CheckAndRaise, DisconnectedGrad, ZeroGrad, Print),
    *READS,
)


def scalar_op_of(variable: Variable) -> ps.ScalarOp | None:
    """Return the operation on single entries that computes ``variable``, if one does."""
    node = variable.owner
    return node.op.scalar_op if node and isinstance(node.op, Elemwise) else None


def is_one_minus(variable: Variable) -> bool:
    """Whether ``variable`` is ``1 - x``, in the shape and the dtype of ``x``."""
    if not isinstance(scalar_op_of(variable), ps.Sub):
        return False
    one, x = variable.owner.inputs
    while one.owner and isinstance(one.owner.op, DimShuffle):
        one = one.owner.inputs[0]
    return isinstance(one, Constant) and bool((one.data == 1).all()) and x.type == variable.type


def moved_inputs(variable: Variable) -> Sequence[int]:
    """Return the positions of the inputs whose entries ``variable`` holds, or 1 minus them."""
    node, scalar_op = variable.owner, scalar_op_of(variable)
    if node is None or not is_real(variable):
        return ()
    if isinstance(node.op, _MOVE_THE_FIRST) or isinstance(scalar_op, ps.Identity | ps.Cast):
        return (0,)
    if isinstance(scalar_op, ps.Switch) or (isinstance(node.op, IfElse) and node.nout == 1):
        return (1, 2)
    if isinstance(node.op, MakeVector):
        return range(node.nin)
    if isinstance(node.op, Join):
        return with_axis_apart(node.op, range(node.nin))[1]
    if isinstance(node.op, WRITES) and node.op.set_instead_of_inc:
        return (0, 1)
    return (1,) if is_one_minus(variable) else ()


def route_to(variable: Variable, ends: Callable[[Variable], object] | None = None) -> Variables:
    """Return the variables that the entries of ``variable`` have been in, earliest first."""
    route: dict[Variable, None] = {}
    stack = [(variable, False)]
    while stack:
        x, expanded = stack.pop()
        if expanded:
            route[x] = None
        elif x not in route:
            earlier = () if ends and ends(x) else moved_inputs(x)
            stack += [(x, True), *((x.owner.inputs[i], False) for i in earlier)]
    return list(route)

"""Telling what computes a variable, and replacing it."""

from collections.abc import Callable
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, SpecifyShape

from brickutils.engine._versions import READS

# These pick and move the entries of their first input.
VIEWS = (*READS, DimShuffle, Reshape, SpecifyShape)


def kind_of(x: Variable) -> type | None:
    """Return the class of the Op that computes ``x``; for an ``Elemwise``, of its scalar Op."""
    if x.owner is None:
        return None
    return type(x.owner.op.scalar_op if type(x.owner.op) is Elemwise else x.owner.op)


def operands(x: Variable, kind: type | None) -> list[Variable]:
    """Return the inputs that ``x`` is computed from, or none unless that is by this ``kind``."""
    return list(x.owner.inputs) if kind_of(x) is kind else []


def number_of(x: Variable) -> Any:
    """Return the value of a constant with one entry, and ``None`` for anything else."""
    if not (isinstance(x.type, pt.TensorType) and all(x.broadcastable)):
        return None
    while kind_of(x) is DimShuffle:
        x = x.owner.inputs[0]
    return x.data.item() if isinstance(x, Constant) else None


def beside_one(x: Variable) -> Variable | None:
    """Return ``y`` if ``x`` is ``1 + y``."""
    terms = operands(x, ps.Add)
    others = [term for term in terms if number_of(term) != 1]
    return others[0] if len(terms) == 2 and len(others) == 1 else None


def is_plain_addition(write: Op) -> bool:
    """Whether one of the `WRITES` adds, and does so each time that an index occurs."""
    once = isinstance(write, subtensor.AdvancedIncSubtensor) and write.ignore_duplicates
    return not (write.set_instead_of_inc or once)


def with_first(node: Apply, x: Variable) -> Variable:
    """Return what ``node`` would compute with ``x`` as its first input."""
    return node.op(x, *node.inputs[1:])


def behind_views(x: Variable, change: Callable[[Variable], Variable | None]) -> Variable | None:
    """Apply an entrywise ``change`` to what ``x`` is a view of, if it applies there."""
    views = []
    while kind_of(x) in VIEWS:
        views.append(x.owner)
        x = x.owner.inputs[0]
    if (changed := change(x)) is None:
        return None
    for node in reversed(views):
        changed = with_first(node, changed)
    return changed


def filling_of(x: Variable) -> Any:
    """Return the one number that ``x`` is known to be filled with, if there is one."""
    while kind_of(x) in (ps.Second, Alloc, DimShuffle, SpecifyShape):
        x = x.owner.inputs[kind_of(x) is ps.Second]
    return number_of(x)


def is_zero(x: Variable) -> bool:
    """Whether ``x`` is known to hold nothing but zeros."""
    return filling_of(x) == 0


def is_library(op: Op) -> bool:
    """Whether ``op`` is PyTensor's or ours, so that it may be run or asked while compiling."""
    parts = op, getattr(op, "scalar_op", op), getattr(op, "core_op", op)
    return all(
        type(x).__module__.startswith(("pytensor.", "brickutils.engine.")) for x in parts
    ) and not isinstance(op, FromFunctionOp)

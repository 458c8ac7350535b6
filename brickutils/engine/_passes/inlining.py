"""Replacing an Op by the graph that it stands for."""

from collections.abc import Callable

import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._ops.recipes import match_of
from brickutils.engine._ops.shortcuts import Replaceable, Shortcut
from brickutils.engine._passes.matching import kind_of
from brickutils.engine._passes.rewriting import Rule
from brickutils.engine._types import Variables
from brickutils.engine._versions import inner_outputs_for


def inlined(node: Apply) -> Variables:
    """Return the graph that a `Shortcut` or an ``OpFromGraph``, such as ``Softmax``, stands for."""
    if isinstance(node.op, Shortcut):
        return node.op.definition(node.inputs)
    return inner_outputs_for(node)


def opening(keeps: Callable[[Apply], bool]) -> Rule:
    """Return the rule that opens each Op but those that it ``keeps``, and drops mere copies.

    A marked piece of the graph becomes its shortcut, if that is one to keep.
    """

    def opened(node: Apply) -> Variables | None:
        if (match := match_of(node.outputs[0])) and keeps(match.node):
            return [match.result]
        kind = kind_of(node.outputs[0])
        if kind is ps.Identity or isinstance(node.op, ViewOp):
            return node.inputs[:1]
        if kind is ps.Composite:
            return _taken_apart(node)
        if isinstance(node.op, Replaceable) and (results := node.op.replacement(node)):
            return results
        if isinstance(node.op, Shortcut | OpFromGraph) and not keeps(node):
            return inlined(node)
        return None

    return opened


def _taken_apart(node: Apply) -> Variables | None:
    inner = node.op.scalar_op.fgraph
    values = dict(zip(inner.inputs, node.inputs, strict=True))
    for part in inner.toposort():
        results = Elemwise(part.op)(*(values.get(x, x) for x in part.inputs), return_list=True)
        values.update(zip(part.outputs, results, strict=True))
    results = [values.get(x) for x in inner.outputs]
    pairs = zip(results, node.outputs, strict=True)
    return results if all(x is not None and x.type == y.type for x, y in pairs) else None

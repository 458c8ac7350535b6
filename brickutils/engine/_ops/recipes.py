"""Marking a piece of an ordinary graph as one that a `Shortcut` computes too.

The graph stays as it was written, with all of its paths. Gradients and compiling take the shortcut
where the piece is still what was marked. So surgery inside it opens it, and a variable from inside
that is asked for is computed in the ordinary way.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.type import Type

from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import clone_with, nodes_of
from brickutils.engine._types import Variables

# The number of an operand or of a step's result, or else a constant.
Reference: TypeAlias = int | Constant


class Recipe(NamedTuple):
    """How an ``output`` of ``op`` was written. It holds no variable, and so fits any clone.

    Attributes:
        types: Of the operands.
        steps: Each Op with its inputs, in order. Its result is numbered after the operands.
    """

    op: Shortcut
    output: int
    types: tuple[Type, ...]
    steps: tuple[tuple[Op, tuple[Reference, ...]], ...]


class Match(NamedTuple):
    """A shortcut's node on the present operands, its output, and the variables that it spares."""

    node: Apply
    result: Variable
    inside: Variables


_RECIPE: Field[Recipe | None] = Field("recipe", None, surgery=KEPT, cloning=KEPT)


def marked(
    result: Variable, op: Shortcut, operands: Sequence[Variable], index: int = 0
) -> Variable:
    """Note that ``result`` is an output of ``op(*operands)``, if that is all it uses. Return it."""
    nodes = nodes_of([result], set(operands))
    numbers = {x: i for i, x in enumerate([*operands, *(node.outputs[0] for node in nodes)])}
    used = {x for node in nodes for x in node.inputs}
    is_closed = all(x in numbers or isinstance(x, Constant) for x in used)
    if is_closed and len(used.intersection(operands)) == len(operands):
        steps = [(node.op, tuple(numbers.get(x, x) for x in node.inputs)) for node in nodes]
        _RECIPE.set(result, Recipe(op, index, tuple(x.type for x in operands), tuple(steps)))
    return result


def match_of(result: Variable) -> Match | None:
    """Return the shortcut to ``result``, if it was marked and is computed as it was then."""
    if (recipe := _RECIPE.of(result)) is None:
        return None
    count = len(recipe.types)
    bound = {count + len(recipe.steps) - 1: result}
    for number, (op, references) in reversed(list(enumerate(recipe.steps, count))):
        node = bound[number].owner
        if node is None or bound[number].index or len(node.inputs) != len(references):
            return None
        if node.op is not op and node.op != op:
            return None
        for x, wanted in zip(node.inputs, references, strict=True):
            if not (
                bound.setdefault(wanted, x) is x
                if isinstance(wanted, int)
                else x is wanted or wanted.equals(x)
            ):
                return None
    operands = [bound[i] for i in range(count)]
    if not all(x.type.in_same_class(kind) for x, kind in zip(operands, recipe.types, strict=True)):
        return None
    node = recipe.op.make_node(*operands)
    inside = [x for number, x in bound.items() if number >= count and x is not result]
    return Match(node, node.outputs[recipe.output], inside)


class Shadow:
    """The graph of ``outputs`` with its shortcuts taken, but for those that hide one of ``wanted``.

    A gradient is taken of this, and then put back onto the graph as it was written. ``others``
    holds, for some variables, another way to compute them.
    """

    def __init__(
        self, outputs: Variables, wanted: Collection[Variable], others: Mapping[Variable, Variable]
    ) -> None:
        self._images: dict[Variable, Variable] = {}
        for node in _in_order(outputs, others):
            match = match_of(first := node.outputs[0])
            if first in others:
                self._images[first] = self.image(others[first])
            elif match and not match.result.index and not any(x in wanted for x in match.inside):
                inputs = [self.image(x) for x in match.node.inputs]
                rest = [x.type() for x in match.node.outputs[1:]]
                self._images[first] = Apply(match.node.op, inputs, [first.clone(), *rest]).outputs[
                    0
                ]
            elif any(x in self._images for x in node.inputs):
                inputs = [self.image(x) for x in node.inputs]
                copy = Apply(node.op, inputs, [x.clone() for x in node.outputs])
                self._images.update(zip(node.outputs, copy.outputs, strict=True))

    def image(self, x: Variable) -> Variable:
        """Return what stands for ``x`` in the shadow."""
        return self._images.get(x, x)

    def undone(self, variables: Variables) -> Variables:
        """Return ``variables`` as computed from the graph that was written."""
        return clone_with(variables, {new: old for old, new in self._images.items()})


def _in_order(outputs: Variables, others: Mapping[Variable, Variable]) -> list[Apply]:
    """Return the nodes of both, with each of ``others`` before the variable that it stands for."""
    nodes: list[Apply] = []
    seen: set[Variable] = set()
    for node in nodes_of(outputs):
        other = others.get(node.outputs[0])
        for new in [*([] if other is None else nodes_of([other], seen)), node]:
            if new.outputs[0] not in seen:
                nodes.append(new)
                seen.update(new.outputs)
    return nodes

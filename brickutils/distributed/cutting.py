"""Where a graph stops depending on single examples, and how the ranks' values combine there.

Below that cut each rank computes on its share. Above it all compute the same, on the values that
the whole batch would have given. So the root of a mean is the root of the whole batch's mean.
"""

from collections.abc import Iterable
from enum import Enum, auto

import pytensor.scalar as ps
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from brickutils.engine.traversal import behind_copies, nodes_of, variables_of
from brickutils.engine.variables import is_generator, is_graph_input


class Rule(Enum):
    """How the ranks' values of a variable become one."""

    GRADIENT = auto()  # As MEAN, in the flat buffer.
    MEAN = auto()  # Weighted by the number of examples.
    SUM = auto()
    PRODUCT = auto()
    MAX = auto()
    MIN = auto()
    SIZE = auto()  # Added if it is a multiple of the share, and else the greatest.
    LATER_SIZE = auto()  # Of an axis after the first: added only if it is the share.
    JOIN = auto()  # Along the axis that is as long as the share; without one, as MEAN.
    OWN = auto()  # Each rank keeps its value.


_REDUCTIONS = {"Add": Rule.SUM, "Mul": Rule.PRODUCT, "Maximum": Rule.MAX, "Minimum": Rule.MIN}
_REDUCTIONS |= {"OR": Rule.MAX, "AND": Rule.MIN}


class Cut:
    """Collects the variables at which the graphs of ``results`` are cut, in ``rules``."""

    def __init__(self, results: Iterable[Variable]) -> None:
        results = list(results)
        self.rules: dict[Variable, Rule] = {}
        variables = variables_of(results)
        self._gradients = {x for x in variables if hasattr(x.tag, "is_batch_gradient")}
        below = variables_of(self._gradients)
        sources = {x for x in variables if is_graph_input(x)}
        self._fed = set(sources)
        sources |= {x for x in below if x.owner is None and is_generator(x)}
        # Beside what depends on the data: what differs by rank; what does even with the gradients
        # combined; what does by more than a shape; and what does with no reduction in between.
        self._local = sources | self._gradients
        self._raw, self._valued, self._open = set(sources), set(sources), set(sources)
        for node in nodes_of(results):
            for found, holds in (
                (self._fed, True),
                (self._local, True),
                (self._raw, True),
                (self._valued, not isinstance(node.op, Shape | Shape_i)),
            ):
                if holds and not found.isdisjoint(node.inputs):
                    found.update(x for x in node.outputs if x not in self._gradients)
            if not self._open.isdisjoint(node.inputs):
                self._open.update(x for x in node.outputs if self._rule_of(x) is None)

    def can_combine(self, variable: Variable) -> bool:
        """Whether ``variable`` depends on the examples only through reductions over them."""
        return variable not in self._open

    def add(self, variable: Variable, otherwise: Rule) -> None:
        """Cut below ``variable`` if it `can_combine`, and else at it, by the rule ``otherwise``."""
        if not self.can_combine(variable):
            self.rules.setdefault(variable, otherwise)
            return
        todo, seen = [variable], set()
        while todo:
            if (x := todo.pop()) in seen or x not in self._local:
                continue
            seen.add(x)
            if rule := self._rule_of(x):
                self.rules[x] = rule
            else:
                todo += x.owner.inputs

    def _rule_of(self, variable: Variable) -> Rule | None:
        if variable in self._gradients:
            return Rule.GRADIENT
        if variable not in self._raw or variable.owner is None:
            return None
        node = variable.owner
        if variable not in self._valued:
            # An entry of a shape, or their product.
            if variable.ndim or self._open.isdisjoint(node.inputs):
                return None
            axes = [getattr(node.op, "i", 0), *(getattr(x, "data", 0) for x in node.inputs[1:])]
            return Rule.LATER_SIZE if any(axes) else Rule.SIZE
        if self._is_mean(variable):
            return Rule.MEAN
        if _reduces_examples(variable) and not self._is_mean(behind_copies(node.inputs[0])):
            if variable not in self._fed:
                # Such as the norm of noisy weights, of which each rank has a whole sample.
                return Rule.MEAN
            return _REDUCTIONS.get(type(node.op.scalar_op).__name__.removeprefix("Scalar"))
        return None

    def _is_mean(self, variable: Variable) -> bool:
        """Whether ``variable`` is a sum over the examples, divided by sizes."""
        divided = False
        while variable.owner and isinstance(variable.owner.op, Elemwise):
            operation, (first, *rest) = variable.owner.op.scalar_op, variable.owner.inputs
            if isinstance(operation, ps.TrueDiv) and rest[0] not in self._valued:
                divided |= rest[0] in self._raw
            elif not (divided and isinstance(operation, ps.Cast | ps.Identity | ps.Neg)):
                return False
            variable = first
        return divided and _reduces_examples(variable)


def _reduces_examples(variable: Variable) -> bool:
    node = variable.owner
    if node is None or not isinstance(node.op, CAReduce) or not node.inputs[0].ndim:
        return False
    return node.op.axis is None or 0 in node.op.axis

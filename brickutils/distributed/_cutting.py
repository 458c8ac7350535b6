"""Where a graph stops depending on single examples, and how the ranks' values combine there.

Below that cut each rank computes on its share. Above it all compute the same, on the values that
the whole batch would have given. So the root of a mean is the root of the whole batch's mean, and
a variance is computed from the joined examples.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.shape import Shape
from pytensor.tensor.type import TensorType

from brickutils.distributed._tracing import GRADIENT_OF, Kind, Trace, normalizes
from brickutils.graph._paths import path_of


class Way(Enum):
    """How the ranks' values of a variable become one."""

    GRADIENT = auto()  # Added, in the flat buffer.
    FOLD = auto()  # By a ufunc.
    JOIN = auto()  # Along an axis.
    SHAPE = auto()  # One entry is added.
    MEAN = auto()  # Weighted by the number of examples.
    FIRST = auto()  # Any rank's will do, as of noise on the weights.
    SAME = auto()  # A source that is not divided.
    OWN = auto()  # Each rank keeps its value.


class Rule(NamedTuple):
    """A way, with its axis or its ufunc."""

    way: Way
    by: Any = None


Rules = dict[Variable, Rule]


class Cut:
    """Collects the variables at which graphs are cut, in ``rules``.

    Args:
        local: What only a rank's own function can compute.
        is_for_cost: Whether a gradient has to pass the cut.
    """

    def __init__(self, trace: Trace, local: set[Variable], is_for_cost: bool = False) -> None:
        self.rules: Rules = {}
        self._trace, self._local, self._is_for_cost = trace, local, is_for_cost

    def add(self, variable: Variable, is_statistic: bool = False) -> None:
        """Cut below ``variable``, as high as the ranks' values can be combined."""
        todo, seen = [variable], set()
        while todo:
            if (x := todo.pop()) in seen or x in self.rules or x not in self._local:
                continue
            seen.add(x)
            if rule := self._rule_of(x, is_statistic):
                self.rules[x] = rule
            elif x.owner:
                todo += x.owner.inputs

    def _rule_of(self, x: Variable, is_statistic: bool) -> Rule | None:
        trace, kind = self._trace, self._trace.kind(x)
        if GRADIENT_OF.is_on(x):
            return Rule(Way.GRADIENT)
        if not isinstance(x.type, TensorType):
            return None
        if kind is Kind.FIXED:
            return None if self._is_for_cost or not x.owner else Rule(Way.FIRST)
        if x in trace.joinable:
            return Rule(Way.JOIN, trace.axes[x])
        if fold := trace.folds.get(x):
            passes = fold is np.add or not x.dtype.startswith("float")
            return Rule(Way.FOLD, fold) if passes or not self._is_for_cost else None
        if kind is Kind.COUNT and isinstance(x.owner.op, Shape):
            return Rule(Way.SHAPE, trace.axes[x.owner.inputs[0]])
        if is_statistic and x not in trace.axes and normalizes(x.owner):
            # The statistics of each step, and over how many entries they were taken.
            return Rule(Way.MEAN) if x.dtype.startswith("float") else Rule(Way.FOLD, np.add)
        return None


def combined(x: Variable, rule: Rule, parts: Sequence[np.ndarray], counts: Sequence[int]) -> Any:
    """Return the whole batch's value of ``x``, from those on shares of ``counts`` examples."""
    value = parts[0]
    with np.errstate(all="ignore"):
        if rule.way is Way.FOLD:
            value = rule.by.reduce(parts)
        elif rule.way is Way.JOIN:
            value = np.concatenate(parts, rule.by)
        elif rule.way is Way.MEAN:
            value = np.average(parts, axis=0, weights=counts)
        elif rule.way is Way.SHAPE:
            value = value.copy()
            value[rule.by] = sum(part[rule.by] for part in parts)
        elif rule.way is Way.SAME and any(part.tobytes() != value.tobytes() for part in parts):
            raise ValueError(
                f"The source {path_of(x)!r} differs among the ranks, but has no axis that is as "
                "long as their shares. Give it one entry for each example, and reduce or reshape "
                "it in the graph."
            )
    return np.asarray(value, x.dtype)

"""Running an ``ifelse``: what only a branch needs is computed once that branch is taken."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._passes.branches import branches_of, on_demand
from brickutils.engine._types import Array, Variables
from brickutils.engine._versions import IfElse


def needs_of(choice: Apply, lazy: Mapping[Apply, Any]) -> list[Variable]:
    """Return what ``choice`` may read, directly or through ``lazy`` nodes, of the other values."""
    found, stack = dict.fromkeys(choice.inputs), [choice]
    seen = {choice}
    while stack:
        for x in stack.pop().inputs:
            found[x] = None
            if x.owner in lazy and x.owner not in seen:
                seen.add(x.owner)
                stack.append(x.owner)
    return [x for x in found if x.owner not in lazy]


def chooser(
    choice: Apply, needs: Variables, lazy: Mapping[Apply, Callable[..., list[Any]]]
) -> Callable[..., Any]:
    """Return a function of the values that branches have computed in this call, and ``needs``."""

    position = {x: i for i, x in enumerate(needs)}
    condition = position[choice.inputs[0]]
    # For each side, where its results are among the arguments, if they all are.
    at_hand = [
        [position[x] for x in branch] if all(x in position for x in branch) else None
        for branch in branches_of(choice)
    ]

    def choose(values: dict[Variable, Any], *given: Any) -> Any:
        holds = bool(given[condition])
        if (places := at_hand[not holds]) is not None:
            chosen = _results(choice, holds, [given[i] for i in places])
        else:
            values.update(zip(needs, given, strict=True))
            for node, inputs in on_demand(choice.outputs, values, values.__getitem__):
                arguments = [values[x] for x in inputs]
                if isinstance(node.op, IfElse):
                    results = _results(node, values[node.inputs[0]], arguments)
                else:
                    results = lazy[node](*arguments)
                values.update(zip(node.outputs, results, strict=True))
            chosen = [values[x] for x in choice.outputs]
        return chosen if len(chosen) > 1 else chosen[0]

    return choose


def _results(choice: Apply, holds: bool | Array, branch: list[Any]) -> list[Any]:
    # Only the first branch may be returned as a view.
    if holds and choice.op.view_map:
        return branch
    return [x.copy() if type(x) is np.ndarray else copy.deepcopy(x) for x in branch]

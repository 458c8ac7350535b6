"""A model as its bricks, their classes and their connections. Ops change between releases."""

from collections import defaultdict
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.shape import Shape, Shape_i

from brickutils._state.kinds import is_users
from brickutils._util.console import format_value
from brickutils._util.state import State
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph._annotations import get_application_call
from brickutils.graph._paths import lineage, path_of
from brickutils.graph.roles import INPUT, OUTPUT, has_roles
from brickutils.training._loop.populations import training_graph


def structure_of(algorithm: Any) -> State:
    """Describe the graph that ``algorithm`` trains on."""
    graph, walk = training_graph(algorithm), _Walk()
    walk.over(graph.outputs)
    if isinstance(getattr(algorithm, "cost", None), Variable):
        walk.note("the cost", graph.outputs[0])
    return {
        "classes": {path: " and a ".join(sorted(found)) for path, found in walk.classes.items()},
        "reads": {path: sorted(found) for path, found in walk.reads.items()},
        "constants": {path: sorted(found) for path, found in walk.constants.items() if found},
    }


def differences(saved: State, present: State) -> list[str]:
    """Return a line for each path at which two models differ."""
    before, now = ({k: f"a {x}" for k, x in side["classes"].items()} for side in (saved, present))
    lines = [
        f"{path}: the model has {now.get(path, 'no brick')}, and the checkpoint "
        f"{before.get(path, 'no brick')}."
        for path in {**before, **now}
        if before.get(path) != now.get(path)
    ]
    # Other bricks change what their neighbours read, which would only say the same again.
    return lines or [
        f"{path}: it reads {_listed(found)}, and in the checkpoint {_listed(saved['reads'][path])}."
        for path, found in present["reads"].items()
        if saved["reads"].get(path, found) != found
    ]


def changed_constants(saved: State, present: State) -> list[str]:
    """Return a line for each path whose value is computed with other constants now."""
    lines = []
    for path in present["reads"].keys() & saved["reads"].keys():
        before, now = ({*side["constants"].get(path, ())} for side in (saved, present))
        if before != now:
            was = _listed([format_value(x) for x in sorted(before - now)])
            is_now = _listed([format_value(x) for x in sorted(now - before)])
            lines.append(
                f"A constant before {path} is {is_now}, as the script now says; it was {was}."
            )
    return sorted(lines)


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "nothing"


class _Walk:
    """Follows each value from the inputs and bricks that it comes from to the bricks it goes to."""

    def __init__(self) -> None:
        self.classes: defaultdict[str, set[str]] = defaultdict(set)
        self.reads: defaultdict[str, set[str]] = defaultdict(set)
        self.constants: defaultdict[str, set[float]] = defaultdict(set)
        # Of each variable: the bricks' ends and the inputs behind it, and the numbers on the way.
        self._origins: dict[Variable, frozenset[str | float]] = {}

    def over(self, outputs: list[Variable]) -> None:
        for variable in variables_of(outputs, self._origins):
            for x in (*(variable.owner.inputs if variable.owner else ()), variable):
                if x not in self._origins:
                    self._origins[x] = self._origins_of(x)

    def note(self, path: str, variable: Variable) -> None:
        origins = self._origins[variable]
        self.reads[path] |= {x for x in origins if isinstance(x, str)}
        self.constants[path] |= {x for x in origins if not isinstance(x, str)}

    def _origins_of(self, variable: Variable) -> frozenset[str | float]:
        node = variable.owner
        if node is None:
            return frozenset(_own_origins(variable))
        if isinstance(node.op, Shape | Shape_i):
            return frozenset()
        if loop := loop_of(variable):
            self.over(loop.operands)
        inputs = loop.operands if loop else node.inputs
        is_input, is_output = (has_roles(variable, [role]) for role in (INPUT, OUTPUT))
        if not (is_input or is_output) or (call := get_application_call(variable)) is None:
            return frozenset().union(*(self._origins.get(x, ()) for x in inputs))
        for brick in lineage(call.brick):
            self.classes[path_of(brick)].add(type(brick).__name__)
        path = path_of(variable)
        if is_input or is_users(type(call.brick)):
            self.note(path, inputs[0])
        else:
            # How our own bricks compute their outputs is theirs to change.
            self.constants[path] |= {x for x in vars(call.brick).values() if isinstance(x, float)}
            self.reads[path] |= set()
        return frozenset([path])


def _own_origins(variable: Variable) -> list[str | float]:
    if is_graph_input(variable):
        return [variable.name] if variable.name else []
    is_number = isinstance(variable, Constant) and np.size(variable.data) == 1
    is_float = is_number and getattr(variable, "dtype", "").startswith("float")
    return [variable.data.item()] if is_float and np.isfinite(variable.data).all() else []

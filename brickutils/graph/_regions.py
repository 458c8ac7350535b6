"""Which brick each operation of a graph belongs to."""

from collections import defaultdict
from collections.abc import Iterable

from pytensor.graph.basic import Apply, Constant, Variable

from brickutils.engine._traversal import nodes_of
from brickutils.engine._variables import is_generator
from brickutils.graph._annotations import BrickAnnotation, CallAnnotation, get_application_call
from brickutils.graph._paths import all_bricks, lineage, origin_of
from brickutils.graph.roles import INPUT, OUTPUT, has_roles


def enclosing_bricks(variables: Iterable[Variable]) -> dict[Apply, BrickAnnotation]:
    """Return the innermost brick of each node that an application among ``variables`` made."""
    bricks: dict[Apply, BrickAnnotation] = {}
    results: dict[CallAnnotation, list[Variable]] = defaultdict(list)
    for variable in variables:
        if variable.owner and (call := get_application_call(variable)):
            bricks[variable.owner] = call.brick
            if has_roles(variable, [OUTPUT]):
                results[call].append(variable)
    for call in sorted(results, key=lambda call: -len(lineage(call.brick))):
        for node in _nodes_within(call, results[call]):
            bricks.setdefault(node, call.brick)
    return bricks


class _Border:
    """The variables at which a walk back from the results of ``call`` leaves it."""

    def __init__(self, call: CallAnnotation) -> None:
        self.call, self.family = call, set(all_bricks(call.brick))

    def __contains__(self, variable: Variable) -> bool:
        call = get_application_call(variable)
        if call is self.call:
            return has_roles(variable, [INPUT])
        return call is not None and call.brick not in self.family


def _nodes_within(call: CallAnnotation, results: list[Variable]) -> Iterable[Apply]:
    # An application may use variables that were not its arguments. What is computed from
    # those alone was there before the call.
    border, inside, fixed = _Border(call), set(), set()
    nodes = nodes_of(results, border)
    for node in nodes:
        if any(x in inside or origin_of(x) in border.family for x in node.inputs):
            inside.update(node.outputs)
        elif all(x in fixed or isinstance(x, Constant) or is_generator(x) for x in node.inputs):
            fixed.update(node.outputs)
    kept = {result.owner for result in results}
    for node in reversed(nodes):
        if node in kept or node.outputs[0] in inside:
            kept.add(node)
            kept.update(x.owner for x in node.inputs if x in fixed)
    return [node for node in nodes if node in kept]

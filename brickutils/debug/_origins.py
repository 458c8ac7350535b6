"""Where an operation comes from: in which brick, and on which line of the user's code."""

import linecache
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pytensor
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._record import STACKS
from brickutils.engine._traversal import nodes_of
from brickutils.engine._variables import is_generator
from brickutils.graph._annotations import BrickAnnotation, CallAnnotation, get_application_call
from brickutils.graph._paths import Addresses, all_bricks, lineage, origin_of, path_of
from brickutils.graph.roles import INPUT, OUTPUT, has_roles

_LIBRARIES = tuple(str(Path(file).parent) for file in (pytensor.__file__, Path(__file__).parent))


def enclosing(variable: Variable) -> tuple[BrickAnnotation | None, CallAnnotation | None]:
    """Return the brick and the call in which ``variable`` was computed; either may be ``None``.

    Only the inputs and outputs of applications are annotated. What is computed from a call's input
    lies inside that call, and what is computed from its output lies in the call around it.
    """
    if call := get_application_call(variable):
        return call.brick, call
    calls, owners = [], []
    todo, seen = [variable], {variable}
    for current in todo:
        if call := get_application_call(current):
            calls.append(call.caller if has_roles(current, [OUTPUT]) else call)
        elif brick := origin_of(current):
            owners.append(brick)
        elif current.owner:
            todo += [x for x in current.owner.inputs if x not in seen]
            seen.update(current.owner.inputs)
    if calls:
        call = max(calls, key=lambda found: len(lineage(found.brick)) if found else 0)
        return call.brick if call else None, call
    return next(iter(owners), None), None


def place_of(variable: Variable, downstream: Iterable[Variable] = ()) -> str:
    """Return the path of the enclosing brick; outside any, the first name from here on."""
    brick, _ = enclosing(variable)
    if brick is not None:
        return path_of(brick)
    return next((path_of(x) for x in (variable, *downstream) if x.name), "unnamed")


def address_of_place(
    variable: Variable, addresses: Addresses, downstream: Iterable[Variable] = ()
) -> str:
    """Return `place_of`, with the number of the application where there are several."""
    _, call = enclosing(variable)
    return addresses.of(call) if call else place_of(variable, downstream)


def source_of(variable: Variable) -> str | None:
    """Return the user's line that made ``variable``, or else the one that applied its brick."""
    for file, line, *_ in reversed(next(iter(STACKS.of(variable)), ())):
        if not file.startswith((*_LIBRARIES, "<frozen")):
            return quoted_line(file, line)
    _, call = enclosing(variable)
    return quoted_line(*call.source) if call else None


def quoted_line(file: str, line: int) -> str:
    return f"{file}:{line}: {linecache.getline(file, line).strip()}".removesuffix(": ")


def operation_of(variable: Variable) -> str:
    op = variable.owner.op
    return type(op.scalar_op if isinstance(op, Elemwise) else op).__name__


def label_of(variable: Variable, addresses: Addresses) -> str:
    """Return the address of an operation's input, looking behind what only rearranges it."""
    while variable.name is None and variable.owner and variable.owner.nin == 1:
        if operation_of(variable) not in ("DimShuffle", "Identity", "Cast"):
            break
        variable = variable.owner.inputs[0]
    if variable.name is not None:
        return addresses.of(variable)
    if variable.owner:
        return f"the result of {operation_of(variable)}"
    return "a constant" if isinstance(variable, Constant) else "a variable without a name"


def at_steps(steps: tuple[int, ...]) -> str:
    """Return the words for the `STEPS` of a variable, if there is a loop."""
    return f" at time step {', inner step '.join(map(str, steps))}" if steps else ""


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

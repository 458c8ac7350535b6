"""Where an operation comes from: in which brick, and on which line of the user's code."""

import linecache
from collections.abc import Iterable
from pathlib import Path

import pytensor
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._record import STACKS
from brickutils.graph._annotations import BrickAnnotation, CallAnnotation, get_application_call
from brickutils.graph._paths import Addresses, lineage, origin_of, path_of
from brickutils.graph.roles import OUTPUT, has_roles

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

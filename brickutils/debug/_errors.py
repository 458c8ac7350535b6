"""Explaining, once a compiled function has failed, in which brick and why."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Shape

from brickutils._util.collections import dedup
from brickutils.debug import _origins as origins
from brickutils.debug._statistics import Statistics
from brickutils.engine._compiling import explainers
from brickutils.engine._interpreter import STEPS, Interpreter, OperationError, Unrolled
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import Addresses


def describe_failure(
    failure: OperationError, outputs: Iterable[Variable], values: Interpreter | None = None
) -> str:
    """Name the brick in the graph of ``outputs``, the shapes that met, and the user's lines."""
    result = failure.node.outputs[0]
    addresses = Addresses(ComputationGraph(outputs).all_variables)
    where = origins.address_of_place(result, addresses) + origins.at_steps(STEPS.of(result))
    reason = str(failure.__cause__).strip().partition("\n")[0]
    lines = [f"{where}: {origins.operation_of(result)} cannot take its inputs ({reason})."]
    operands = list(zip(failure.node.inputs, failure.inputs, strict=True))
    if isinstance(failure.node.op, CheckAndRaise):
        # A brick's own check begins with its path.
        reason = reason.removeprefix(f"{origins.place_of(result)}: ")
        lines = [f"{where}: {reason.removesuffix('.')}."]
        operands = [(x, values[x]) for x in _measured_for(failure.node)] if values else []
        if len(operands) < 2:
            lines, operands = [*lines, f"  got {Statistics.of(failure.inputs[0])}"], []
    elif reason.startswith("Runtime broadcasting not allowed"):
        # PyTensor would advise to declare the axis as one that stretches.
        lines = [
            f"{where}: {origins.operation_of(result)} would stretch an axis of size 1 against a "
            "longer one, as (n, 1) against (n,) gives (n, n). Give both inputs one shape."
        ]
    for variable, value in operands:
        if isinstance(value, np.ndarray | np.generic):
            # Broadcasting has put axes of size 1 in front, which the user never wrote.
            op = variable.owner and variable.owner.op
            padding = op.augment if isinstance(op, DimShuffle) else ()
            shape = tuple(size for axis, size in enumerate(value.shape) if axis not in padding)
            label = origins.label_of(variable, addresses)
            lines.append(f"  {label}: {value.dtype} of shape {shape}")
    _, call = origins.enclosing(result)
    applied, written = call and origins.quoted_line(*call.source), origins.source_of(result)
    if applied:
        lines.append(f"  applied at {applied}")
    if written and written != applied:
        lines.append(f"  computed at {written}")
    return "\n".join(lines)


def _measured_for(check: Apply) -> list[Variable]:
    """Return the variables whose shapes a check compares."""
    conditions = check.inputs[1:]
    shapes = [x for x in variables_of(conditions) if x.owner and isinstance(x.owner.op, Shape)]
    nearest = set(variables_of(conditions, {*shapes, check.inputs[0]}))
    return dedup(_unchecked(x.owner.inputs[0]) for x in shapes if x in nearest)


def _unchecked(variable: Variable) -> Variable:
    while variable.owner and isinstance(variable.owner.op, CheckAndRaise):
        variable = variable.owner.inputs[0]
    return variable


@contextmanager
def explained(outputs: Iterable[Variable]) -> Iterator[None]:
    """Turn the failure of an operation in the interpreter into an error that describes it."""
    try:
        yield
    except OperationError as failure:
        raise ValueError(describe_failure(failure, outputs)) from failure.__cause__


def explain(function: Any, given: Mapping[Variable, Any]) -> str | None:
    """Run the graph of ``function`` again as it was written, and describe what fails there."""
    variables = variables_of(function.source_outputs)
    try:
        values = {x: x.type.filter(given[x], allow_downcast=True) for x in given}
    except (TypeError, ValueError):
        return None
    if any(is_graph_input(x) and x not in values for x in variables):
        return None
    interpreter = Interpreter(values)
    try:
        # Loops come first: a gradient uses their bare Scan, inside which nothing has a name.
        for outputs in [x for x in variables if loop_of(x)], function.source_outputs:
            for output in Unrolled(outputs, interpreter).outputs:
                interpreter[output]
    except OperationError as failure:
        return describe_failure(failure, function.source_outputs, interpreter)
    except (TypeError, ValueError):
        # Writing a loop out can fail by itself, as on an empty sequence. The first error stands.
        return None
    return None


explainers.append(explain)

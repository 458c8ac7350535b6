"""Explaining, once a compiled function has failed, in which brick and why."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.debug import origins
from brickutils.debug.statistics import Statistics
from brickutils.engine.compiling import explainers
from brickutils.engine.interpreter import Interpreter, OperationError, Unrolled
from brickutils.engine.loops import loop_of
from brickutils.engine.traversal import variables_of
from brickutils.engine.variables import is_graph_input


def describe_failure(failure: OperationError) -> str:
    """Name the brick, the shapes that met, and the user's lines."""
    result = failure.node.outputs[0]
    where = origins.place_of(result) + origins.at_steps(origins.steps_of(result))
    reason = str(failure.__cause__).strip().partition("\n")[0]
    lines = [f"{where}: {origins.operation_of(result)} cannot take its inputs ({reason})."]
    operands = list(zip(failure.node.inputs, failure.inputs, strict=True))
    if isinstance(failure.node.op, CheckAndRaise):
        lines, operands = [f"{where}: {reason}.", f"  got {Statistics.of(operands[0][1])}"], []
    for variable, value in operands:
        if isinstance(value, np.ndarray | np.generic):
            # Broadcasting has put axes of size 1 in front, which the user never wrote.
            padding = getattr(getattr(variable.owner, "op", None), "augment", ())
            shape = tuple(size for axis, size in enumerate(value.shape) if axis not in padding)
            lines.append(f"  {origins.label_of(variable)}: {value.dtype} of shape {shape}")
    _, call = origins.enclosing(result)
    applied, written = call and origins.quoted_line(*call.source), origins.source_of(result)
    if applied:
        lines.append(f"  applied at {applied}")
    if written and written != applied:
        lines.append(f"  computed at {written}")
    return "\n".join(lines)


@contextmanager
def explained() -> Iterator[None]:
    """Turn the failure of an operation in the interpreter into an error that describes it."""
    try:
        yield
    except OperationError as failure:
        raise ValueError(describe_failure(failure)) from failure.__cause__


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
        return describe_failure(failure)
    except (TypeError, ValueError):
        # Writing a loop out can fail by itself, as on an empty sequence. The first error stands.
        return None
    return None


explainers.append(explain)

"""Graphs as indented text. PyTensor prints a copy whose variables are named by path."""

import io
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TextIO

import numpy as np
import pytensor.printing
from pytensor.graph.basic import Apply, Constant, Variable

from brickutils.debug.labels import labels_of, printable, role_names
from brickutils.debug.sources import outputs_of
from brickutils.engine.loops import loop_of
from brickutils.engine.traversal import nodes_of, room_to_recurse, variables_of
from brickutils.graph.annotations import bricks_of
from brickutils.graph.computation import ComputationGraph

_ID_KINDS = ("CHAR", "int", "id", "auto", "")


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: TextIO | Literal["str"] | None = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
) -> Any:
    """Print a graph as a tree, with the path and the roles of each annotated variable.

    Args:
        obj: A variable, graph, model, node or compiled function, or a list of them. Of a function
            ``f``, this shows the graph as written; ``f.maker.fgraph`` is the rewritten one.
        depth: How many levels to print; all, if negative.
        print_type: Whether to show each variable's type.
        file: Where to print, which is returned. With ``"str"``, the text is returned.
        ids: How to tag variables: ``"CHAR"``, ``"int"``, ``"id"``, ``"auto"``, or ``""`` for not.
        stop_on_name: Whether to leave out what lies below a named variable.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Tanh
    >>> debugprint(Tanh().apply(pt.vector("x")))
    Identity [id A] '/tanh/output (OUTPUT)'
     └─ Tanh [id B]
        └─ Identity [id C] '/tanh/input_ (INPUT)'
           └─ x [id D]
    """
    if ids not in _ID_KINDS:
        raise ValueError(f"ids is one of {', '.join(map(repr, _ID_KINDS))}; got {ids!r}.")
    if not (file is None or file == "str" or hasattr(file, "write")):
        raise TypeError(f'file is an open file, None for the terminal, or "str"; got {file!r}.')
    outputs = outputs_of(obj)
    labels = {
        variable: f"{label} ({roles})" if (roles := role_names(variable)) else label
        for variable, label in labels_of(outputs).items()
    }
    steps = _annotated_steps(outputs) if depth < 0 and not stop_on_name else []
    roots = [*outputs, *(variable for step in steps for variable in step)]
    copies, text = _labelled_copies(roots, labels), io.StringIO()
    options = {"print_type": print_type, "id_type": ids, "stop_on_name": stop_on_name}
    # Shared, so that a variable keeps its tag from one part to the next.
    options.update(done={}, used_ids={})
    with room_to_recurse(roots):
        for number, part in enumerate([outputs, *steps]):
            text.write(f"\nThe step of loop {number}, as written:\n" if number else "")
            pytensor.printing.debugprint([copies[x] for x in part], depth, file=text, **options)
    if isinstance(file, str):
        return text.getvalue()
    (sys.stdout if file is None else file).write(text.getvalue())
    return file


def min_informative_str(obj: Any, indent_level: int = 0) -> str:
    """Return an indented tree that stops at named variables, and gives a repeat as its tag.

    >>> import pytensor.tensor as pt
    >>> x = pt.vector("x")
    >>> print(min_informative_str(pt.exp(x) * x))
    A. Mul
     B. Exp
      C. x
     <C>
    """
    if isinstance(obj, np.ndarray):
        return pytensor.printing.min_informative_str(obj, indent_level)
    outputs = outputs_of(obj)
    copies = _labelled_copies(outputs, labels_of(outputs))
    with room_to_recurse(outputs):
        return "\n".join(
            pytensor.printing.min_informative_str(copies[x], indent_level) for x in outputs
        )


def _annotated_steps(outputs: list[Variable]) -> list[list[Variable]]:
    """Return the steps that have paths to show, which PyTensor's own copy of them has lost."""
    loops = dict.fromkeys(filter(None, map(loop_of, ComputationGraph(outputs).all_variables)))
    return [loop.step for loop in loops if any(map(bricks_of, variables_of(loop.step)))]


def _labelled_copies(
    outputs: Iterable[Variable], labels: Mapping[Variable, str]
) -> dict[Variable, Variable]:
    def copy_of(variable: Variable) -> Variable:
        copy = variable.type()
        copy.name = printable(labels[variable]) if variable in labels else variable.name
        copy.auto_name = variable.auto_name
        return copy

    copies = {
        x: copy_of(x) if x in labels and not isinstance(x, Constant) else x
        for x in variables_of(outputs)
        if x.owner is None
    }
    for node in nodes_of(outputs):
        copy = Apply(node.op, [copies[x] for x in node.inputs], [*map(copy_of, node.outputs)])
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    return copies

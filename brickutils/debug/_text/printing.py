"""Graphs as indented text. PyTensor prints a copy whose variables are named by path."""

import io
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TextIO

import pytensor.printing
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph

from brickutils._util.collections import pack
from brickutils.debug._labels import labels_of, printable, role_names
from brickutils.debug._sources import GraphSource, is_graph, outputs_of
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._traversal import nodes_of, room_to_recurse, variables_of
from brickutils.graph._annotations import bricks_of
from brickutils.graph._computation import ComputationGraph

_ID_KINDS = ("CHAR", "int", "id", "auto", "")
_BRANCHES = re.compile("^[ │├└─←→·]+", re.MULTILINE)
_PLAIN_BRANCHES = str.maketrans("│├└─←→·", "||`-<>.")


def debugprint(
    obj: GraphSource,
    depth: int = -1,
    print_type: bool = False,
    file: TextIO | Literal["str"] | None = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
) -> TextIO | str | None:
    """Print a graph as a tree, with the path and the roles of each annotated variable.

    Args:
        obj: A variable, graph, model, node or compiled function, or a list of them. Of a function,
            this shows the graph that runs, with the order of execution, and then the one written.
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
    options = {"print_type": print_type, "id_type": ids, "stop_on_name": stop_on_name}
    items = [x.compile() if isinstance(x, BatchFunction) else x for x in pack(obj)]
    functions = [x for x in items if hasattr(x, "maker")]
    parts = [_as_it_runs(x.maker.fgraph, depth, options) for x in functions]
    if written := [x for x in items if hasattr(x, "source_outputs") or not hasattr(x, "maker")]:
        heading = "As written:\n" if functions else ""
        parts.append(heading + _as_written(outputs_of(written), depth, options))
    text = "\n".join(parts)
    if isinstance(file, str):
        return text
    stream = sys.stdout if file is None else file
    stream.write(_encodable(text, getattr(stream, "encoding", None) or "utf-8"))
    return file


class _Schedule(FunctionGraph):
    """PyTensor numbers the nodes of a ``FunctionGraph``, and a copy would sort otherwise."""

    def __init__(self, outputs: list[Variable], order: list[Apply]) -> None:
        self.outputs, self._order = outputs, order

    def toposort(self) -> list[Apply]:
        return self._order


def _as_it_runs(fgraph: FunctionGraph, depth: int, options: Mapping[str, Any]) -> str:
    with room_to_recurse(fgraph.outputs):
        # Only the leaves: a rewrite may hand a result's annotations on to another value.
        labels = {x: y for x, y in _labels_with_roles(fgraph.inputs).items() if x.owner is None}
        copies = _labelled_copies(fgraph.outputs, labels)
        order = [copies[node.outputs[0]].owner for node in fgraph.toposort()]
        schedule = _Schedule([copies[x] for x in fgraph.outputs], order)
        return pytensor.printing.debugprint(schedule, depth, file="str", **options)


def _labels_with_roles(outputs: list[Variable]) -> dict[Variable, str]:
    return {
        variable: f"{label} ({roles})" if (roles := role_names(variable)) else label
        for variable, label in labels_of(outputs).items()
    }


def _as_written(outputs: list[Variable], depth: int, options: Mapping[str, Any]) -> str:
    steps = _annotated_steps(outputs) if depth < 0 and not options["stop_on_name"] else []
    roots = [*outputs, *(variable for step in steps for variable in step)]
    copies, text = _labelled_copies(roots, _labels_with_roles(outputs)), io.StringIO()
    # Shared, so that a variable keeps its tag from one part to the next.
    options = {**options, "done": {}, "used_ids": {}}
    with room_to_recurse(roots):
        for number, part in enumerate([outputs, *steps]):
            text.write(f"\nThe step of loop {number}, as written:\n" if number else "")
            pytensor.printing.debugprint([copies[x] for x in part], depth, file=text, **options)
    return text.getvalue()


def _encodable(text: str, encoding: str) -> str:
    """Where ``encoding`` lacks a letter, draw the branches in ASCII and spell out any other."""
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        text = _BRANCHES.sub(lambda found: found[0].translate(_PLAIN_BRANCHES), text)
        return text.encode(encoding, "backslashreplace").decode(encoding)
    return text


def min_informative_str(obj: object, indent_level: int = 0) -> str:
    """Return an indented tree that stops at named variables, and gives a repeat as its tag.

    Args:
        obj: A variable, a graph or a list of them. An array gives ``<ndarray>``, and any other
            object its name or its text.
        indent_level: By how many spaces the whole tree is indented.

    >>> import pytensor.tensor as pt
    >>> x = pt.vector("x")
    >>> print(min_informative_str(pt.exp(x) * x))
    A. Mul
     B. Exp
      C. x
     <C>
    """
    if not is_graph(obj):
        return pytensor.printing.min_informative_str(obj, indent_level)
    outputs = outputs_of(obj)
    copies = _labelled_copies(outputs, labels_of(outputs))
    with room_to_recurse(outputs):
        trees = (pytensor.printing.min_informative_str(copies[x], indent_level) for x in outputs)
        return "\n".join(trees)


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

    leaves = [x for x in variables_of(outputs) if x.owner is None]
    copies = {x: copy_of(x) if x in labels and not isinstance(x, Constant) else x for x in leaves}
    for node in nodes_of(outputs):
        copy = Apply(node.op, [copies[x] for x in node.inputs], [*map(copy_of, node.outputs)])
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    return copies

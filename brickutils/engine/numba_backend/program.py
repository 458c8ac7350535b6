"""A graph as one Python function, with a line for each node.

Shapes, counters and hyperparameters make up much of a graph. Those stay NumPy scalars, whose
arithmetic is ten times as quick as that of arrays, until something needs them as arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine.numba_backend.scalars import NAMES, Formula
from brickutils.engine.numba_backend.source import defined


@dataclass(frozen=True)
class Form:
    """An expression that computes a node.

    In it, ``{a[i]}`` is input ``i``, ``{s[i]}`` its single entry, and ``{f}`` is ``function``.
    """

    template: str
    function: Callable[..., Any] | None = None
    gives_scalar: bool = False


def is_tensor(variable: Variable) -> bool:
    return type(variable.type) is pt.TensorType


def is_single(variable: Variable) -> bool:
    """Say whether the type allows one entry only."""
    return is_tensor(variable) and all(variable.broadcastable)


class _Fields:
    """Names an input when a template asks for it."""

    def __init__(self, node: Apply, name: Callable[[Variable], str]) -> None:
        self.node, self.name = node, name

    def __getitem__(self, position: int) -> str:
        return self.name(self.node.inputs[position])


class _Writer:
    def __init__(self, inputs: list[Variable]) -> None:
        self.lines: list[str] = []
        self.names = dict(NAMES)
        self.arrays = {x: f"v{i}" for i, x in enumerate(inputs)}
        self.scalars: dict[Variable, str] = {}

    def array(self, x: Variable) -> str:
        if x in self.scalars and not is_tensor(x):
            return self.scalars[x]
        if x not in self.arrays:
            name = self.arrays[x] = f"v{len(self.arrays)}"
            if isinstance(x, Constant):
                self.names[name] = x.data
            elif x in self.scalars:
                self.lines.append(f"{name} = np.array({self.scalars[x]}, ndmin={x.ndim})")
        return self.arrays[x]

    def scalar(self, x: Variable) -> str:
        if x not in self.scalars:
            entry = f"[{'0, ' * x.ndim or '()'}]" if is_tensor(x) else ""
            if isinstance(x, Constant):
                self.names[name := f"c{len(self.scalars)}"] = np.ravel(x.data)[0]
                self.scalars[x] = name
            else:
                self.assign_scalar(x, self.array(x) + entry)
        return self.scalars[x]

    def assign_scalar(self, x: Variable, value: str) -> None:
        if not value.isidentifier():
            self.lines.append(f"s{len(self.scalars)} = {value}")
            value = f"s{len(self.scalars)}"
        self.scalars[x] = value

    def write(self, number: int, node: Apply, form_of: Callable[[Apply], Form]) -> None:
        single = type(node.op) is Elemwise and is_single(node.outputs[0])
        if single and (formula := Formula(node)).is_supported:
            lines, results = formula.source([self.scalar(x) for x in node.inputs], f"t{number}_")
            self.lines += lines
            for output, result in zip(node.outputs, results, strict=True):
                self.assign_scalar(output, result)
            return
        form = form_of(node)
        self.names[f"op{number}"] = form.function
        fields = {"a": _Fields(node, self.array), "s": _Fields(node, self.scalar)}
        value = form.template.format(f=f"op{number}", **fields)
        if form.gives_scalar:
            self.assign_scalar(node.outputs[0], value)
        else:
            self.lines.append(f"{', '.join(map(self.array, node.outputs))} = {value}")


def program_of(
    fgraph: FunctionGraph, order: list[Apply], form_of: Callable[[Apply], Form]
) -> Callable[..., Any]:
    """Return a function from the inputs of ``fgraph`` to a list of its outputs."""
    writer = _Writer(fgraph.inputs)
    arguments = list(writer.arrays.values())
    last_use = {x: node for node in order for x in (*node.outputs, *node.inputs) if x.owner}
    last_use |= dict.fromkeys(fgraph.outputs)
    for number, node in enumerate(order):
        writer.write(number, node, form_of)
        dead = [x for x in dict.fromkeys([*node.inputs, *node.outputs]) if last_use.get(x) is node]
        if names := [writer.arrays[x] for x in dead if x in writer.arrays and not is_single(x)]:
            writer.lines.append(f"del {', '.join(names)}")
    results = ", ".join(map(writer.array, fgraph.outputs))
    return defined("program", arguments, [*writer.lines, f"return [{results}]"], writer.names)

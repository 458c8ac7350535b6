"""A graph as one Python function, with a line for each node.

Shapes, counters and hyperparameters make up much of a graph. Those stay NumPy scalars, whose
arithmetic is ten times as quick as that of arrays, until something needs them as arrays.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Constant, Variable

from brickutils.engine._backends.numba.choices import chooser, needs_of
from brickutils.engine._backends.numba.kernels.scalars import NAMES, formula_of
from brickutils.engine._backends.numba.overwriting import Overwriting, plan
from brickutils.engine._backends.numba.source import defined
from brickutils.engine._passes.branches import unconditional
from brickutils.engine._passes.rewriting import is_tensor
from brickutils.engine._progress import progress
from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse


@dataclass(frozen=True)
class Form:
    """An expression that computes a node.

    In it, ``{a[i]}`` is input ``i``, ``{s[i]}`` its single entry, and ``{f}`` is ``function``.
    """

    template: str
    function: Callable[..., Any] | None = None
    gives_scalar: bool = False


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
        self.names = {**NAMES, "deepcopy": copy.deepcopy}
        self.arguments = [f"x{i}" for i in range(len(inputs))]
        self.arrays = dict(zip(inputs, self.arguments, strict=True))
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

    def write(self, number: int, node: Apply, forms_of: Callable[[Apply], list[Form]]) -> None:
        if is_single(node.outputs[0]) and (formula := formula_of(node)):
            lines, results = formula.source([self.scalar(x) for x in node.inputs], f"t{number}_")
            self.lines += lines
            for output, result in zip(node.outputs, results, strict=True):
                self.assign_scalar(output, result)
            return
        *preparations, form = forms_of(node)
        for i, preparation in enumerate(preparations):
            self.lines.append(self._expression(f"before{number}_{i}", node, preparation))
        value = self._expression(f"op{number}", node, form)
        if form.gives_scalar:
            self.assign_scalar(node.outputs[0], value)
        else:
            self.assign(node.outputs, value)

    def write_choice(
        self, number: int, node: Apply, needs: Variables, lazy: dict[Apply, Any]
    ) -> None:
        self.names[f"op{number}"] = chooser(node, needs, lazy)
        self.assign(node.outputs, f"op{number}(branches, {', '.join(map(self.array, needs))})")

    def assign(self, outputs: list[Variable], value: str) -> None:
        self.lines.append(f"{', '.join(map(self.array, outputs))} = {value}")

    def finished(self, outputs: list[Variable]) -> Callable[..., Any]:
        results = ", ".join(map(self.array, outputs))
        arguments = [*self.arguments, "postponed=None", "undo=None"]
        return defined("program", arguments, [*self.lines, f"return [{results}]"], self.names)

    def _expression(self, name: str, node: Apply, form: Form) -> str:
        self.names[name] = form.function
        return form.template.format(
            f=name, a=_Fields(node, self.array), s=_Fields(node, self.scalar)
        )


def program_of(
    inputs: Variables,
    outputs: Variables,
    updates: dict[Variable, Variable],
    order: list[Apply],
    forms_of: Callable[[Apply, Overwriting | None], list[Form]],
) -> Callable[..., Any]:
    """Return a function from ``inputs`` to a list of ``outputs``.

    If it may overwrite an input, it also takes the lists ``postponed`` and ``undo``, to which it
    adds the calls that finish its work, and those that take it back.
    """
    eager = unconditional(order, outputs)
    lazy: dict[Apply, Any] = dict.fromkeys(set(order).difference(eager))
    fates = plan(order, outputs, updates, lazy)

    def forms(node: Apply) -> list[Form]:
        return forms_of(node, fates.get(node))

    for node in lazy:
        if not isinstance(node.op, IfElse):
            alone = _Writer(node.inputs)
            alone.write(0, node, forms)
            lazy[node] = alone.finished(node.outputs)
    writer = _Writer(inputs)
    if any(isinstance(node.op, IfElse) for node in eager):
        writer.lines.append("branches = {}")
    reads = {x: needs_of(x, lazy) if isinstance(x.op, IfElse) else x.inputs for x in eager}
    last_use = {x: node for node in eager for x in (*node.outputs, *reads[node]) if x.owner}
    last_use |= dict.fromkeys(outputs)
    for number, node in enumerate(eager):
        progress(f"operation {number + 1:,} of {len(eager):,}")
        if isinstance(node.op, IfElse):
            writer.write_choice(number, node, reads[node], lazy)
        else:
            writer.write(number, node, forms)
        dead = [x for x in dict.fromkeys([*reads[node], *node.outputs]) if last_use.get(x) is node]
        if names := [writer.arrays[x] for x in dead if x in writer.arrays and not is_single(x)]:
            writer.lines.append(f"del {', '.join(names)}")
    return writer.finished(outputs)

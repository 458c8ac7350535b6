"""Running a cost as it was written, and taking its gradient from a record of that run.

Compiling it, or writing its loops out, would take as long as a short run trains.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils._util.norms import norm_of
from brickutils.debug._diagnosis import operations
from brickutils.engine._interpreter import needs_of
from brickutils.engine._loops.loop import Loop, loop_of
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._passes.branches import branches_of
from brickutils.engine._passes.inlining import inlined
from brickutils.engine._versions import IfElse


class Cell:
    """A value, or the error that kept it from being computed, and the cost's gradient for it."""

    __slots__ = ("error", "is_learned", "slope", "value")

    def __init__(self, value: Any, is_learned: bool = False, error: Exception | None = None):
        self.value, self.is_learned, self.error = value, is_learned, error
        self.slope: Any = None

    def add(self, slope: Any) -> None:
        self.slope = slope if self.slope is None else self.slope + slope


# Passes the gradients of some cells on to those that they were computed from.
Undo = Callable[[list[Cell], list[Cell]], None]


class Trace:
    """One run of a `Program`. It changes no shared variable and no generator.

    Args:
        kept: The variables whose values are wanted afterwards.
        learned: The parameters whose gradients are wanted.
        pinned: Variables that are to have the values of another run, as its draws do.
    """

    def __init__(
        self,
        given: Mapping[Variable, Any],
        kept: Collection[Variable] = (),
        learned: Iterable[Variable] = (),
        pinned: Mapping[Variable, list[Cell]] | None = None,
    ) -> None:
        self.cells = {x: Cell(x.get_value(borrow=True), True) for x in learned}
        self.cells |= {x: Cell(value) for x, value in given.items()}
        self.kept, self.pinned = kept, pinned or {}
        self.history: defaultdict[Variable, list[Cell]] = defaultdict(list)
        self.history.update((x, [cell]) for x, cell in self.cells.items())
        self.tape: list[tuple[Undo, list[Cell], list[Cell]]] = []
        self.size = 0

    def cell(self, x: Variable) -> Cell:
        if (found := self.cells.get(x)) is None:
            value = x.get_value(borrow=True) if isinstance(x, SharedVariable) else x.data
            found = self.cells[x] = Cell(value)
        return found

    def set(self, x: Variable, cell: Cell) -> None:
        if pins := self.pinned.get(x):
            cell = pins[len(self.history[x]) % len(pins)]
        self.cells[x] = cell
        if pins or x in self.kept:
            self.history[x].append(cell)

    def record(self, undo: Undo, inputs: list[Cell], outputs: list[Cell]) -> None:
        if any(x.is_learned for x in inputs):
            for cell in outputs:
                cell.is_learned = getattr(cell.value, "dtype", np.dtype(int)).kind == "f"
            self.tape.append((undo, inputs, outputs))

    def __getitem__(self, x: Variable) -> np.ndarray | None:
        """Return the value of a kept variable, if it has one. A loop adds a leading axis."""
        values = [cell.value for cell in self.history.get(x, ())]
        if not values or any(v is None or np.shape(v) != np.shape(values[0]) for v in values):
            return None
        return np.asarray(values[0]) if len(values) == 1 else np.stack(values)

    def gradient_norms(self, cost: Variable, learned: Iterable[Variable]) -> dict[Variable, float]:
        """Go back through the record, which that uses up."""
        root, owners = self.cells[cost], {id(self.cells[x]): x for x in learned}
        root.slope = np.ones_like(root.value)
        firsts = {id(x): n for n, entry in reversed(list(enumerate(self.tape))) for x in entry[1]}
        norms = dict.fromkeys(owners.values(), 0.0)
        with np.errstate(all="ignore"):
            while self.tape:
                undo, inputs, outputs = self.tape.pop()
                if any(x.slope is not None for x in outputs):
                    undo(inputs, outputs)
                done = [x for x in inputs if id(x) in owners and firsts[id(x)] == len(self.tape)]
                for cell in (*done, *outputs):
                    if cell.slope is not None and id(cell) in owners:
                        norms[owners[id(cell)]] = norm_of(cell.slope)
                    cell.slope = None
        return norms


class Program:
    """The operations and the loops that compute ``outputs`` from ``known``, in order."""

    def __init__(self, outputs: Sequence[Variable], known: Iterable[Variable] = ()) -> None:
        self.outputs = outputs
        self.parts: list[_Operation | _Repetition] = []
        done = set(known)
        stack: list[Any] = list(reversed(outputs))
        while stack:
            if not isinstance(x := stack.pop(), Variable):
                self.parts.append(x)
            elif x.owner is not None and x not in done:
                loop = loop_of(x)
                part = _Repetition(loop) if loop else _Operation(x.owner)
                done.update(part.outputs)
                stack += [part, *reversed(part.inputs)]
        last_uses = {x: part for part in self.parts for x in part.inputs if x.owner}
        for x in last_uses.keys() - {*outputs, *known}:
            last_uses[x].spent.append(x)

    def run(self, trace: Trace) -> Trace:
        """Fill ``trace``. What fails leaves its error there, in all that needs it."""
        with np.errstate(all="ignore"):
            self._run(trace)
        return trace

    def _run(self, trace: Trace) -> None:
        for part in self.parts:
            inputs = [trace.cell(x) for x in part.inputs]
            try:
                outputs = part.run(trace, inputs)
            except Exception as error:
                outputs = [Cell(None, error=error.with_traceback(None)) for _ in part.outputs]
            for x, cell in zip(part.outputs, outputs, strict=True):
                trace.set(x, cell)
            for x in part.spent:
                del trace.cells[x]


def _values(cells: Iterable[Cell]) -> list[Any]:
    values = []
    for cell in cells:
        if cell.error is not None:
            raise cell.error
        values.append(cell.value)
    return values


class _Operation:
    def __init__(self, node: Apply) -> None:
        self.node, self.inputs, self.outputs = node, node.inputs, node.outputs
        self.spent: list[Variable] = []
        self._is_copy = operations.is_copy(node)
        self._is_choice = isinstance(node.op, IfElse)
        self._derived: dict[tuple[bool, ...], tuple[list[Variable], list[int], Program]] = {}

    @cached_property
    def _definition(self) -> Program | None:
        op = self.node.op
        is_graph = isinstance(op, Shortcut | OpFromGraph) and not isinstance(
            op, Softmax | LogSoftmax
        )
        return Program(inlined(self.node), self.inputs) if is_graph else None

    @cached_property
    def _forward(self) -> operations.Forward:
        return operations.forward_of(self.node)

    @cached_property
    def _backward(self) -> operations.Backward | None:
        return operations.known_backward(self.node)

    def run(self, trace: Trace, inputs: list[Cell]) -> list[Cell]:
        if self._is_copy:
            return inputs
        if self._is_choice:
            return [trace.cell(x) for x in branches_of(self.node)[not _values(inputs[:1])[0]]]
        if definition := self._definition:
            definition._run(trace)
            return [trace.cell(x) for x in definition.outputs]
        outputs = [Cell(value) for value in self._forward(_values(inputs))]
        trace.size += getattr(outputs[-1].value, "nbytes", 0)
        if not isinstance(self.node.op, RandomVariable):
            trace.record(self._undo, inputs, outputs)
        return outputs

    def _undo(self, inputs: list[Cell], outputs: list[Cell]) -> None:
        values = _values(inputs)
        if backward := self._backward:
            for i, cell in enumerate(inputs):
                if cell.is_learned:
                    cell.add(backward(values, outputs[0].value, outputs[0].slope, i))
            return
        key = (*(x.is_learned for x in inputs), *(x.slope is not None for x in outputs))
        if key not in self._derived:
            self._derived[key] = self._derive(key[: len(inputs)], key[len(inputs) :])
        cotangents, numbers, program = self._derived[key]
        given = dict(zip((*self.inputs, *self.outputs), (*values, *_values(outputs)), strict=True))
        given |= {x: cell.slope for x, cell in zip(cotangents, outputs, strict=True)}
        program._run(trace := Trace(given))
        for i, slope in zip(numbers, _values(map(trace.cell, program.outputs)), strict=True):
            inputs[i].add(slope)

    def _derive(
        self, wanted: Sequence[bool], reached: Sequence[bool]
    ) -> tuple[list[Variable], list[int], Program]:
        kinds = zip(self.outputs, reached, strict=True)
        cotangents = [(x.type if is_reached else DisconnectedType())() for x, is_reached in kinds]
        found = operations.derived_backward(self.node, cotangents)
        numbers = [i for i, x in enumerate(found) if wanted[i] and hasattr(x.type, "dtype")]
        known = [x for x in (*self.inputs, *self.outputs) if not isinstance(x, Constant)]
        return cotangents, numbers, Program([found[i] for i in numbers], known)


class _Repetition:
    """A loop. Each of its steps makes the same draws."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.outputs, self.inputs = loop, loop.results, needs_of(loop)
        self.spent: list[Variable] = []
        self.step = Program(loop.step, self.inputs)

    def run(self, trace: Trace, inputs: list[Cell]) -> list[Cell]:
        loop, lanes = self.loop, []
        for sequence in loop.sequences:
            rows, taps = _unstacked(trace, trace.cell(sequence["input"])), sequence["taps"]
            first, last = min(0, *taps), max(0, *taps)
            order = range(len(rows) - last + first)[
                :: -1 if loop.options.get("go_backwards") else 1
            ]
            lanes += [[rows[t + tap - first] for t in order] for tap in taps]
        lengths = [*map(len, lanes)]
        if (count := loop.n_steps) is not None:
            lengths += _values([trace.cell(count)]) if isinstance(count, Variable) else [count]
        pasts = [_past(trace, info) for info in loop.outputs_info]
        starts, before = [*map(len, pasts)], {x: trace.cell(x) for x in loop.updates}
        for t in range(min(lengths)):
            arguments = [lane[t] for lane in lanes]
            for info, past in zip(loop.outputs_info, pasts, strict=True):
                arguments += [past[tap] for tap in (info["taps"] if info else ())]
            for x, cell in zip(loop.placeholders, arguments, strict=True):
                trace.set(x, cell)
            self.step._run(trace)
            results = iter([trace.cell(x) for x in loop.step])
            for past in pasts:
                past.append(next(results))
            trace.cells.update({x: next(results) for x in before})
            if any(_values(results)):
                break
        carried = [trace.cell(x) for x in before]
        trace.cells.update(before)
        return [*(_stacked(trace, x[n:]) for x, n in zip(pasts, starts, strict=True)), *carried]


def _past(trace: Trace, info: Mapping[str, Any] | None) -> list[Cell]:
    if info is None:
        return []
    initial = trace.cell(info["initial"])
    return [initial] if info["taps"] == [-1] else _unstacked(trace, initial)[: -min(info["taps"])]


def _unstacked(trace: Trace, whole: Cell) -> list[Cell]:
    def undo(inputs: list[Cell], rows: list[Cell]) -> None:
        whole.add(np.stack([np.zeros_like(x.value) if x.slope is None else x.slope for x in rows]))

    rows = [Cell(np.asarray(row)) for row in _values([whole])[0]]
    trace.record(undo, [whole], rows)
    return rows


def _stacked(trace: Trace, rows: list[Cell]) -> Cell:
    def undo(inputs: list[Cell], outputs: list[Cell]) -> None:
        for row, slope in zip(rows, outputs[0].slope, strict=True):
            if row.is_learned:
                row.add(np.asarray(slope))

    whole = Cell(np.stack(_values(rows)))
    trace.record(undo, rows, [whole])
    return whole

"""Running a graph one operation at a time, as written, to see every value."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable

from brickutils._util.locking import settings_lock
from brickutils.engine._backends.numpy import fitted_to_numpy
from brickutils.engine._loops.loop import Loop, generator_at, loop_of
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._passes.branches import on_demand
from brickutils.engine._passes.inlining import inlined
from brickutils.engine._random import draw_key
from brickutils.engine._record import KEPT, Field, copy_record
from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse

STEPS: Field[tuple[int, ...]] = Field("steps", (), surgery=KEPT, cloning=KEPT)

Images = ChainMap[Variable, Variable]


class OperationError(ValueError):
    """An operation has failed on the values ``inputs``. Its own error is the ``__cause__``."""

    def __init__(self, node: Apply, inputs: list[Any]) -> None:
        super().__init__(f"{node.op} failed")
        self.node, self.inputs = node, inputs


class Interpreter:
    """Computes and keeps the values of variables. It changes no shared variable or generator."""

    def __init__(self, given: Mapping[Variable, Any]) -> None:
        self.values = dict(given)

    def __getitem__(self, variable: Variable) -> Any:
        if isinstance(variable, Constant):
            return variable.data
        if variable not in self.values:
            if isinstance(variable, SharedVariable):
                return variable.get_value(borrow=True)
            for node, needs in on_demand([variable], self.values, self.__getitem__):
                inputs = [self[x] for x in needs]
                try:
                    results = _run(node, inputs)
                except Exception as error:
                    raise OperationError(node, inputs) from error
                for output, result in zip(node.outputs, results, strict=True):
                    self.values.setdefault(output, result)
        return self.values[variable]

    def results(self, outputs: Iterable[Variable]) -> list[Any]:
        """Return several values. An operation that fails raises its own error."""
        try:
            return [self[output] for output in outputs]
        except OperationError as error:
            raise (error.__cause__ or error) from None


def _run(node: Apply, inputs: list[Any]) -> list[Any]:
    if node.op == pt.basic.tensor_copy or isinstance(node.op, IfElse):
        return inputs
    if isinstance(node.op, OpFromGraph | Shortcut):
        return Interpreter(dict(zip(node.inputs, inputs, strict=True))).results(inlined(node))
    with np.errstate(all="ignore"):
        return runner_of(node)(inputs)


def runner_of(node: Apply) -> Callable[[Sequence[Any]], list[Any]]:
    """Return the function from the values of the inputs to those of the outputs, in Python."""
    node = Apply(fitted_to_numpy(node), node.inputs, [x.clone() for x in node.outputs])
    storage: dict[Variable, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
    computed = {x: [x in node.inputs] for x in storage}
    with settings_lock, pytensor.config.change_flags(cxx=""):
        thunk = node.op.make_thunk(node, storage, computed, [], impl="py")

    def run(inputs: Sequence[Any]) -> list[Any]:
        for x, value in zip(node.inputs, inputs, strict=True):
            storage[x][0] = value
        try:
            thunk()
            return [storage[x][0] for x in node.outputs]
        finally:
            for cell in storage.values():
                cell[0] = None

    return run


class Unrolled:
    """A graph with each loop written out step by step, for the lengths that one batch gives.

    A copy of a variable of a step has its annotations, and the steps that it belongs to, from the
    outermost loop in, as `STEPS`. Draws are those that the loops would make.

    Attributes:
        images: What stands for each variable outside the loops.
        copies: All that stands for each variable inside them.
    """

    def __init__(self, outputs: Iterable[Variable], interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.images: Images = ChainMap()
        self.copies: defaultdict[Variable, list[Variable]] = defaultdict(list)
        self.outputs = self._copy(list(outputs), self.images, ())

    def _copy(self, outputs: Variables, images: Images, steps: tuple[int, ...]) -> Variables:
        stack = [(output, False) for output in reversed(outputs)]
        while stack:
            variable, ready = stack.pop()
            loop, node = loop_of(variable), variable.owner
            if variable in images:
                continue
            if node is None:
                images[variable] = variable
            elif not ready:
                needs = needs_of(loop) if loop else node.inputs
                stack += [(variable, True), *((x, False) for x in reversed(needs))]
            elif loop:
                self._note(loop.results, self._write_out(loop, images, steps), images, steps)
            else:
                inputs = [images[x] for x in node.inputs]
                new = node if inputs == node.inputs else node.clone_with_new_inputs(inputs, False)
                self._note(node.outputs, new.outputs, images, steps)
        return [images[output] for output in outputs]

    def _note(
        self, olds: Variables, news: Variables, images: Images, steps: tuple[int, ...]
    ) -> None:
        for old, new in zip(olds, news, strict=True):
            images[old] = new
            if new is not old:
                new.name = old.name
                copy_record(old, new)
                STEPS.set(new, steps)
            if steps:
                self.copies[old].append(new)

    def _write_out(self, loop: Loop, images: Images, steps: tuple[int, ...]) -> Variables:
        lanes = []
        for sequence in loop.sequences:
            whole, taps = images[sequence["input"]], sequence["taps"]
            first, last = min(0, *taps), max(0, *taps)
            count = len(self._interpreter[whole]) - (last - first)
            order = range(count)[:: -1 if loop.options.get("go_backwards") else 1]
            lanes += [(whole, [t + tap - first for t in order]) for tap in taps]
        lengths = [len(indices) for _, indices in lanes]
        if loop.n_steps is not None:
            symbolic = isinstance(loop.n_steps, Variable)
            lengths.append(
                int(self._interpreter[images[loop.n_steps]] if symbolic else loop.n_steps)
            )
        histories = [_history(info, images) for info in loop.outputs_info]
        starts = [len(history) for history in histories]
        keys = {g: draw_key(images.get(g, g)) for g in loop.generators}
        carried = {target: images.get(target, target) for target in loop.updates}
        for t in range(min(lengths)):
            arguments = [whole[indices[t]] for whole, indices in lanes]
            for info, history in zip(loop.outputs_info, histories, strict=True):
                arguments += [history[tap] for tap in (info["taps"] if info else ())]
            inside = images.new_child(dict(zip(loop.placeholders, arguments, strict=True)))
            inside.update({**carried, **{g: generator_at(g, key, t) for g, key in keys.items()}})
            values = iter(self._copy(loop.step, inside, (*steps, t)))
            for history in histories:
                history.append(next(values))
            carried = {target: next(values) for target in carried}
            if any(self._interpreter[condition] for condition in values):
                break
        stacks = [
            pt.stack(history[start:]) for history, start in zip(histories, starts, strict=True)
        ]
        return [*stacks, *(value.copy() for value in carried.values())]


def needs_of(loop: Loop) -> Variables:
    """Return what has to be computed before ``loop`` can run."""
    inside = set(loop.step) & loop.dependents()
    return [x for x in (*loop.operands, *loop.invariants()) if x not in inside]


def _history(info: dict[str, Any] | None, images: Mapping[Variable, Variable]) -> Variables:
    if info is None:
        return []
    initial = images[info["initial"]]
    return [initial] if info["taps"] == [-1] else [initial[i] for i in range(-min(info["taps"]))]

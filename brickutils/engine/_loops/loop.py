"""The record of a loop, and the way from a variable to it."""

import traceback
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from types import CodeType
from typing import Any, Self

import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import ScalarType
from pytensor.scan.op import Scan
from pytensor.scan.utils import until

from brickutils._util.collections import pack
from brickutils._util.locking import settings_lock
from brickutils._util.stack import warn
from brickutils.engine._ops.recurrence.ops import Recurrence, RecurrenceGradient
from brickutils.engine._random import draw_key, step_generator
from brickutils.engine._record import KEPT, MOVED, RENEWED, Field, catch_up
from brickutils.engine._traversal import CloneImage, Image, clone_with, variables_of
from brickutils.engine._types import Size


class _LoopField(Field["Loop | None"]):
    def follow_clone(self, original: Variable, clone: Variable) -> None:
        if (loop := self.pop(clone)) and original in loop.results:
            loop.adopt_clone(original, clone)


LOOP = _LoopField("loop", None, surgery=RENEWED, cloning=MOVED)
# On the operation that runs a loop, and on its outputs. A gradient uses those, and not the results.
COMPUTES: Field["Loop | None"] = Field("computes", None, surgery=RENEWED, cloning=KEPT)
IS_STEP_INPUT = Field("is_step_input", False, surgery=KEPT, cloning=KEPT)
# On a generator: whether all the steps of a loop are to make the same draw.
PER_SEQUENCE = Field("per_sequence", False, surgery=KEPT, cloning=KEPT)


@dataclass(eq=False)
class Loop(ABC):
    """A loop as it was written: its step is a graph over ``placeholders``, annotations intact.

    PyTensor's ``Scan`` keeps only a bare copy of the step. So each result of a loop carries
    this record, from which the ``Scan`` can be built again.
    """

    sequences: list[dict[str, Any]]
    outputs_info: list[dict[str, Any] | None]
    n_steps: Size | None
    options: dict[str, Any]
    placeholders: list[Variable]
    outputs: list[Variable]
    updates: dict[Variable, Variable]
    condition: Variable | None
    generators: list[SharedVariable]
    results: list[Variable] = field(default_factory=list)
    # Shared by all the loops that are built from one, as by surgery.
    origin: object = field(default_factory=object)

    @property
    def step(self) -> list[Variable]:
        """All that one step computes."""
        ending = [] if self.condition is None else [self.condition]
        return [*self.outputs, *self.updates.values(), *ending]

    @property
    def operands(self) -> list[Variable]:
        """The variables that the results are a function of: those from outside, and the step."""
        outside = [sequence["input"] for sequence in self.sequences]
        outside += [info["initial"] for info in self.outputs_info if info]
        outside += [self.n_steps, *self.updates]
        return [x for x in [*outside, *self.step] if isinstance(x, Variable)]

    def mapped(self, image: Image) -> Self:
        """Return the loop over the ``image`` of each operand, not yet built."""
        return replace(
            self,
            sequences=[{**entry, "input": image(entry["input"])} for entry in self.sequences],
            outputs_info=[x and {**x, "initial": image(x["initial"])} for x in self.outputs_info],
            n_steps=image(self.n_steps) if isinstance(self.n_steps, Variable) else self.n_steps,
            outputs=[image(output) for output in self.outputs],
            updates={target_after(x, image): image(value) for x, value in self.updates.items()},
            condition=None if self.condition is None else image(self.condition),
        )

    @abstractmethod
    def build(self) -> Self:
        """Set ``results``: the outputs over time, then the updates."""

    def claim_results(self) -> Self:
        """Have the results, and the operation that they come from, point at this loop."""
        for result in self.results:
            LOOP.set(result, self)
        if self.results:
            operation = operation_of(self.results[0])
            for bearer in (operation, *operation.outputs):
                COMPUTES.set(bearer, self)
        return self

    def adopt_clone(self, result: Variable, clone: Variable) -> None:
        """Give PyTensor's ``clone`` of a result a loop, whose step is cloned in the same way."""
        image = CloneImage(result, clone, self.operands)
        if not image.is_whole:
            return warn_of_lost_step(clone)
        operation = operation_of(clone)
        loop = COMPUTES.of(operation.outputs[0])
        # The clone of another result may have come first.
        if loop is None or operation_of(loop.results[0]) is not operation or loop is self:
            loop = self.mapped(image)
            loop.generators = [image(generator) for generator in self.generators]
            loop.results = [image(x) for x in self.results]
            catch_up(variables_of(loop.step, set(loop.invariants())))
            loop.claim_results()
        loop.results[self.results.index(result)] = clone
        LOOP.set(clone, loop)

    @cached_property
    def scan_op(self) -> Scan:
        """The ``Scan`` that computes the results, or that would if no faster Op did."""
        fused = isinstance(operation_of(self.results[0]).op, Recurrence)
        return operation_of((self.scanned() if fused else self.results)[0]).op

    @abstractmethod
    def logs_of(self, result: Variable, complement: bool) -> Variable | None:
        """Return ``log(result)`` or ``log(1 - result)`` from the logits, if the step has any."""

    def scanned(self) -> list[Variable]:
        """Return the results as a new ``Scan`` computes them."""
        keys = [draw_key(generator) for generator in self.generators]
        counter = [pt.zeros((), "int64")] if keys else []

        def step(*arguments: Variable) -> tuple[Any, ...]:
            images = dict(zip(self.placeholders, arguments, strict=False))
            count = arguments[len(images) : len(images) + len(counter)]
            # Scan cannot differentiate a step that carries a generator. One that is derived
            # from a key and the step's number gives the backward pass the same draws.
            for generator, key in zip(self.generators, keys, strict=True):
                images[generator] = generator_at(generator, key, count[0])
            values = iter(clone_with(self.step, images))
            outputs = [_with_unit_axes(next(values), info) for info in self.outputs_info]
            outputs += [number + 1 for number in count]
            updates = {target: next(values) for target in self.updates}
            return (outputs, updates, *map(until, values))

        with settings_lock, warnings.catch_warnings():
            # Only the deprecated form of the result has the updates.
            warnings.filterwarnings("ignore", "Scan return signature", DeprecationWarning)
            outputs, updates = pytensor.scan(
                step,
                [dict(sequence) for sequence in self.sequences],
                [info and dict(info) for info in self.outputs_info] + counter,
                [*self.invariants(), *keys],
                _unless_one(self.n_steps),
                **self.options,
            )
        outputs = pack(outputs)[: len(self.outputs)]
        return [*outputs, *(updates[target] for target in self.updates)]

    def dependents(self) -> set[Variable]:
        """Return the variables of the step that change from step to step."""
        found = {*self.placeholders, *self.generators, *self.updates}
        for node in toposort(self.step):
            if not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    def invariants(self) -> list[Variable]:
        """Return what the step takes from outside. Unlisted, ``Scan`` would swallow it."""
        dependents = self.dependents()
        nodes = [node for node in toposort(self.step) if node.outputs[0] in dependents]
        used, found = [*(x for node in nodes for x in node.inputs), *self.step], []
        for x in used:
            if x in dependents or isinstance(x, Constant):
                continue
            # An index is no tensor, so `Scan` takes what it is made from instead.
            if isinstance(x.type, ScalarType) and x.owner:
                used += x.owner.inputs
            else:
                found.append(x)
        return list(dict.fromkeys(found))


def _unless_one(n_steps: Size | None) -> Size | None:
    """PyTensor makes no loop for a single step, if it can tell. Through a sum it cannot."""
    if n_steps is None:
        return None
    known = pt.get_scalar_constant_value(pt.as_tensor_variable(n_steps), raise_not_constant=False)
    return n_steps if isinstance(known, Variable) or known != 1 else pt.ones(1, "int64").sum()


def _with_unit_axes(state: Variable, info: dict[str, Any] | None) -> Variable:
    """Scan's gradient needs a state to keep the axes that are known to have the size 1."""
    if info is None or not isinstance(state.type, pt.TensorType):
        return state
    sizes = zip(info["initial"].type.shape[info["taps"] != [-1] :], state.type.shape, strict=False)
    lost = [axis for axis, (before, after) in enumerate(sizes) if before == 1 and after is None]
    return pt.specify_broadcastable(state, *lost) if lost else state


def generator_at(generator: Variable, key: Variable, step: Size) -> Variable:
    """Return what stands for ``generator`` at a step: the same at all, if ``per_sequence``."""
    return step_generator(key, 0 if PER_SEQUENCE.of(generator) else step)


def target_after(target: Variable, image: Image) -> Variable:
    """Return where an update of ``target`` goes: to its image, if that can be updated."""
    return new if isinstance(new := image(target), SharedVariable) else target


def operation_of(result: Variable) -> Apply:
    """Return the node that runs the loop of which ``result`` is a slice or a copy."""
    while not isinstance(result.owner.op, Scan | Recurrence):
        result = result.owner.inputs[0]
    return result.owner


def is_backward_pass(node: Apply) -> bool:
    """Whether ``node`` runs the gradient of a loop. It holds a bare copy of that loop's step."""
    is_derived = isinstance(node.op, Scan) and str(node.op.name).startswith("grad_of_")
    return is_derived or isinstance(node.op, RecurrenceGradient)


def loop_of(variable: Variable) -> Loop | None:
    loop = LOOP.of(variable)
    # A copy has the same record, though it may compute something else.
    return loop if loop and variable in loop.results else None


def has_lost_step(variable: Variable) -> bool:
    """Whether PyTensor has made a loop's output anew, without a record, as for other types."""
    return bool(variable.owner and COMPUTES.of(variable.owner) and not COMPUTES.of(variable))


def warn_of_lost_step(variable: Variable) -> None:
    """Say that the loop behind ``variable`` is closed to searches and to surgery."""
    warn(
        f"PyTensor has rewritten the loop that gives {variable}, so the variables of its step "
        "cannot be found or replaced. Change the graph with ComputationGraph.replace instead."
    )


def is_in_foreign_loop(within: CodeType | None = None) -> bool:
    """Whether PyTensor's own ``scan`` is calling a step, of which it keeps only a bare copy.

    A loop around the latest call of ``within`` does not count.
    """
    codes = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return any(x is pytensor.scan.__code__ for x in takewhile(lambda x: x is not within, codes))

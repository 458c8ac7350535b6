"""Loops whose step graph can still be read and rewritten after they are built."""

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import ScalarType
from pytensor.scan.op import Scan
from pytensor.scan.utils import until
from pytensor.tensor.random.op import RNGConsumerOp

from brickutils._util.collections import pack, unpack
from brickutils.engine._locking import settings_lock
from brickutils.engine._loops.arguments import as_variable, listed, split_step, with_taps
from brickutils.engine._loops.logarithms import stacked_logs, with_logs_passed_in
from brickutils.engine._loops.results import (
    COMPUTES,
    IS_STEP_INPUT,
    LOOP,
    PER_SEQUENCE,
    loop_of,
    warn_of_lost_step,
)
from brickutils.engine._ops.recurrence.ops import Recurrence, RecurrenceGradient
from brickutils.engine._ops.recurrence.recognition import fused_results
from brickutils.engine._random import draw_key, new_generators, step_generator
from brickutils.engine._record import catch_up
from brickutils.engine._traversal import CloneImage, Image, clone_with, variables_of

Receiver = Callable[[list[Variable]], None]
# For each step that is being built, what has been asked for with `stack_over_steps`.
_requests: ContextVar[tuple[list[tuple[list[Variable], Receiver]], ...]] = ContextVar(
    "requests", default=()
)


@dataclass(eq=False)
class Loop:
    """A loop as it was written: its step is a graph over ``placeholders``, annotations intact.

    PyTensor's ``Scan`` keeps only a bare copy of the step. So each result of a loop carries
    this record, from which the ``Scan`` can be built again.
    """

    sequences: list[dict[str, Any]]
    outputs_info: list[dict[str, Any] | None]
    n_steps: Any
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
            outputs_info=[
                info and {**info, "initial": image(info["initial"])} for info in self.outputs_info
            ],
            n_steps=image(self.n_steps) if isinstance(self.n_steps, Variable) else self.n_steps,
            outputs=[image(output) for output in self.outputs],
            updates={target_after(x, image): image(value) for x, value in self.updates.items()},
            condition=None if self.condition is None else image(self.condition),
        )

    def build(self) -> Self:
        """Set ``results``: the outputs over time, then the updates."""
        self.generators = self._generators_inside()
        self.results = fused_results(self) or with_logs_passed_in(self).scanned()
        return self.claim_results()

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

    def logs_of(self, result: Variable, complement: bool) -> Variable | None:
        """Return ``log(result)`` or ``log(1 - result)`` from the logits, if the step has any."""
        index = self.results.index(result)
        if index >= len(self.outputs):
            return None
        found = vars(self).setdefault("_logs", {})
        if index not in found:
            found[index] = stacked_logs(self, index)
        return found[index] and found[index][complement]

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
                self.n_steps,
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

    def _generators_inside(self) -> list[SharedVariable]:
        """Return the generators that were made in the step, or that shape draws by it."""
        dependents, inside, used = self.dependents(), set(self.generators), []
        for node in toposort(self.step):
            drawn = list(node.op.update(node)) if isinstance(node.op, RNGConsumerOp) else []
            used += [generator for generator in drawn if isinstance(generator, SharedVariable)]
            for output in dependents.intersection(node.outputs):
                inside.update(drawn, nested.generators if (nested := loop_of(output)) else ())
        return [g for g in dict.fromkeys(used) if g in inside and g not in self.updates]


def _with_unit_axes(state: Variable, info: dict[str, Any] | None) -> Variable:
    """Scan's gradient needs a state to keep the axes that are known to have the size 1."""
    if info is None or not isinstance(state.type, pt.TensorType):
        return state
    sizes = zip(info["initial"].type.shape[info["taps"] != [-1] :], state.type.shape, strict=False)
    lost = [axis for axis, (before, after) in enumerate(sizes) if before == 1 and after is None]
    return pt.specify_broadcastable(state, *lost) if lost else state


def generator_at(generator: Variable, key: Variable, step: Any) -> Variable:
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


def loop_depth() -> int:
    """Return how many steps of loops are being built around the caller."""
    return len(_requests.get())


def stack_over_steps(variables: Sequence[Variable], receive: Receiver) -> None:
    """From inside a step, have ``receive`` called with ``variables`` over time, after the loop."""
    _requests.get()[-1].append((list(variables), receive))


def trace_loop(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    **options: Any,
) -> Loop:
    """Call ``fn`` once on placeholders, and return the loop that it describes, not yet built."""
    sequences = [with_taps(entry, "input", 0) for entry in listed(sequences)]
    infos = [with_taps(entry, "initial", -1) for entry in listed(outputs_info)]
    placeholders = [entry["input"][0].type() for entry in sequences for _ in entry["taps"]]
    for info in filter(None, infos):
        first = info["initial"] if info["taps"] == [-1] else info["initial"][0]
        placeholders += [first.type() for _ in info["taps"]]
    for placeholder in placeholders:
        IS_STEP_INPUT.set(placeholder, True)
    constants = [as_variable(value) for value in listed(non_sequences)]
    with new_generators() as generators:
        condition, outputs, updates = split_step(fn(*placeholders, *constants))
    if infos and len(infos) != len(outputs):
        raise ValueError(
            f"The step returns {len(outputs)} outputs, and outputs_info has {len(infos)} entries. "
            "Give None for each output that is not fed back."
        )
    infos = infos or [None] * len(outputs)
    return Loop(
        sequences, infos, n_steps, options, placeholders, outputs, updates, condition, generators
    )


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, dict[Variable, Variable]]:
    """Loop like ``theano.scan``, and return the outputs and the step's own updates.

    A draw inside ``fn`` is fresh at each step, needs no updates, and can be differentiated
    through. The step runs on the back end of the function around it, and may use any outer
    variable, so ``mode`` and ``strict`` have no effect.

    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> totals, _ = scan(lambda item, total: total + item, x, pt.zeros_like(x[0]))
    >>> function([x], totals)([1.0, 2.0, 3.0])
    array([1., 3., 6.])
    """
    requests: list[tuple[list[Variable], Receiver]] = []
    token = _requests.set((*_requests.get(), requests))
    try:
        loop = trace_loop(
            fn,
            sequences,
            outputs_info,
            non_sequences,
            n_steps,
            truncate_gradient=truncate_gradient,
            go_backwards=go_backwards,
            name=name,
            profile=profile,
            allow_gc=allow_gc,
        )
    finally:
        _requests.reset(token)
    count = len(loop.outputs)
    for variables, _ in requests:
        loop.outputs += variables
        loop.outputs_info += [None] * len(variables)
    results = iter(loop.build().results)
    outputs = list(islice(results, count))
    for variables, receive in requests:
        receive(list(islice(results, len(variables))))
    result = outputs if return_list else unpack(outputs) if outputs else None
    return result, dict(zip(loop.updates, results, strict=True))

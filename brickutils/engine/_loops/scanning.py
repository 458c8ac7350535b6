"""Tracing the step of a loop, in any of the forms that `scan` takes, and building the loop."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import Any, Self

import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.utils import until
from pytensor.tensor.random.op import RNGConsumerOp

from brickutils._util.collections import pack, pairs, unpack
from brickutils.engine._loops.logarithms import stacked_logs, with_logs_passed_in
from brickutils.engine._loops.loop import IS_STEP_INPUT, Loop, loop_of
from brickutils.engine._loops.recognition import fused_results
from brickutils.engine._random import new_generators
from brickutils.engine._types import Size, TensorLike

Receiver = Callable[[list[Variable]], None]
# What has been asked for with `stack_over_steps`, in one step and in each that is being built.
Requests = list[tuple[list[Variable], Receiver]]
_requests: ContextVar[tuple[Requests, ...]] = ContextVar("requests", default=())


class _Loop(Loop):
    """Building a loop takes logarithms, and taking a logarithm may build a loop."""

    def build(self) -> Self:
        self.generators = self._generators_inside()
        self.results = fused_results(self) or with_logs_passed_in(self).scanned()
        return self.claim_results()

    def logs_of(self, result: Variable, complement: bool) -> Variable | None:
        index = self.results.index(result)
        if index >= len(self.outputs):
            return None
        found = vars(self).setdefault("_logs", {})
        if index not in found:
            found[index] = stacked_logs(self, index)
        return found[index] and found[index][complement]

    def _generators_inside(self) -> list[SharedVariable]:
        """Return the generators that were made in the step, or that shape draws by it."""
        dependents, inside, used = self.dependents(), set(self.generators), []
        for node in toposort(self.step):
            drawn = list(node.op.update(node)) if isinstance(node.op, RNGConsumerOp) else []
            used += [generator for generator in drawn if isinstance(generator, SharedVariable)]
            for output in dependents.intersection(node.outputs):
                inside.update(drawn, nested.generators if (nested := loop_of(output)) else ())
        return [g for g in dict.fromkeys(used) if g in inside and g not in self.updates]


def loop_depth() -> int:
    """Return how many steps of loops are being built around the caller."""
    return len(_requests.get())


def stack_over_steps(variables: Sequence[Variable], receive: Receiver) -> None:
    """From inside a step, have ``receive`` called with ``variables`` over time, after the loop."""
    _requests.get()[-1].append((list(variables), receive))


def _placeholders(sequences: list[dict[str, Any]], infos: list[Any]) -> list[Variable]:
    """Return what stands for each item and each earlier state in a step."""
    placeholders = [entry["input"][0].type() for entry in sequences for _ in entry["taps"]]
    for info in filter(None, infos):
        first = info["initial"] if info["taps"] == [-1] else info["initial"][0]
        placeholders += [first.type() for _ in info["taps"]]
    for placeholder in placeholders:
        IS_STEP_INPUT.set(placeholder, True)
    return placeholders


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Size | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, dict[Variable, Variable]]:
    """Build a symbolic loop like ``theano.scan``, and return its outputs and its updates.

    Each output has the results of all steps, along a new first axis. The updates are those that
    ``fn`` itself returns. A random draw inside ``fn`` is fresh at each step, needs no updates, and
    can be differentiated through.

    Args:
        fn: Builds one step. It takes a slice of each sequence, then the last value of each output
            that is fed back, then the non-sequences, and returns the step's outputs.
        sequences: A variable or a list of them, to go through along the first axis. An entry
            ``{"input": x, "taps": [-1, 0]}`` gives several slices at each step.
        outputs_info: For each output, its value before the first step, or ``None`` if it is not fed
            back. An entry ``{"initial": x, "taps": [-2, -1]}`` feeds back several steps.
        non_sequences: What every step is given whole. A step may also use outer variables directly.
        n_steps: The number of steps. ``None`` means the length of the shortest sequence.
        truncate_gradient: Through how many of the last steps gradients flow back; -1 means all.
        go_backwards: Go through the sequences from the end. Results come in the order computed.
        mode: Has no effect: the step runs on the back end of the function around it.
        name: What the loop is called where a graph is printed.
        profile: Handed to PyTensor's ``scan``, for its own profiler.
        allow_gc: Handed to PyTensor's ``scan``: whether its own loop frees memory within a step.
        strict: Has no effect: a step may use any outer variable.
        return_list: Return a list even of one output.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> totals, _ = scan(lambda item, total: total + item, x, pt.zeros_like(x[0]))
    >>> function([x], totals)([1.0, 2.0, 3.0])
    array([1., 3., 6.])
    """
    inputs = [_with_taps(entry, "input", 0) for entry in _listed(sequences)]
    infos = [_with_taps(entry, "initial", -1) for entry in _listed(outputs_info)]
    placeholders = _placeholders(inputs, infos)
    constants = [_as_variable(value) for value in _listed(non_sequences)]
    requests: Requests = []
    token = _requests.set((*_requests.get(), requests))
    try:
        with new_generators() as generators:
            condition, outputs, updates = _split_step(fn(*placeholders, *constants))
    finally:
        _requests.reset(token)
    if infos and len(infos) != len(outputs):
        raise ValueError(
            f"The step returns {len(outputs)} outputs, and outputs_info has {len(infos)} entries. "
            "Give None for each output that is not fed back."
        )
    infos = infos or [None] * len(outputs)
    options: dict[str, Any] = {"truncate_gradient": truncate_gradient, "go_backwards": go_backwards}
    options |= {"name": name, "profile": profile, "allow_gc": allow_gc}
    step = placeholders, outputs, updates, condition, generators
    loop = _Loop(inputs, infos, n_steps, options, *step)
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


def _split_step(result: object) -> tuple[Variable | None, list[Variable], dict[Variable, Variable]]:
    """Sort what a step returned into its stopping condition, its outputs and its updates."""
    outputs: list[Variable] = []
    condition, updates = None, {}
    for part in [result] if _is_updates(result) else _listed(result):
        if isinstance(part, until):
            condition = part.condition
        elif _is_updates(part):
            updates.update({target: _as_variable(value) for target, value in pairs(part)})
        else:
            outputs += map(_as_variable, _listed(part))
    return condition, outputs, updates


def _is_updates(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, Mapping)
    return all(
        isinstance(x, list | tuple) and x and isinstance(x[0], SharedVariable) for x in value
    )


def _listed(value: object) -> Sequence[Any]:
    """Return nothing, one item or several as a list."""
    return [] if value is None else pack(value)


def _as_variable(value: TensorLike) -> Variable:
    """Return a variable of any type as it is, and anything else as a tensor."""
    return value if isinstance(value, Variable) else pt.as_tensor_variable(value)


def _with_taps(entry: Any, key: str, default_tap: int) -> Any:
    """Return a sequence or an initial state as a dictionary of ``key`` and ``taps``."""
    entry = entry if isinstance(entry, Mapping) else {key: entry}
    if entry.get(key) is None:
        return None
    taps = entry.get("taps")
    return {key: _as_variable(entry[key]), "taps": [default_tap] if taps is None else pack(taps)}

"""From a NaN in the cost or a gradient back to where it was born."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import Elemwise

from brickutils.debug import _origins as origins
from brickutils.debug._errors import explained
from brickutils.debug._findings import Finding
from brickutils.debug._origins import at_steps
from brickutils.debug._probing import Values, gradients_of, run_optimized
from brickutils.debug._sources import GraphSource, Inputs, outputs_of
from brickutils.debug._statistics import Statistics
from brickutils.engine import grad
from brickutils.engine._feeding import input_values
from brickutils.engine._interpreter import STEPS, Interpreter, Unrolled
from brickutils.engine._traversal import behind_copies, clone_with, variables_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import Addresses, origin_of, path_of
from brickutils.graph.roles import PARAMETER, has_roles

_HEADLINES = {
    "input": "the batch holds {value}",
    "parameter": "the parameter holds {value}",
    "forward": "{operation} gave {value} in the forward pass",
    "backward": "the gradient of {operation} gave {value} in the backward pass",
}
# No stabilizing rewrite spans more operations than this.
_REWRITE_REACH = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Birth(Finding):
    """The first place of a value that is not finite.

    Its path is that of the input or the parameter, or else of the brick that the operation is in.

    Attributes:
        phase: ``"input"``, ``"parameter"``, ``"forward"`` or ``"backward"``.
        value: ``"NaN"`` or ``"infinity"``.
        operation: Its name. In the backward phase, that of the operation being differentiated.
        inputs: Pairs of a name and `Statistics`, for what went in.
        steps: The time step in each loop around the operation, from the outermost in.
    """

    kind: str = "nonfinite"
    problem: str = ""
    phase: str
    value: str
    operation: str | None = None
    inputs: tuple[tuple[str, Statistics], ...] = ()
    steps: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        headline = _HEADLINES[self.phase].format(value=self.value, operation=self.operation)
        object.__setattr__(self, "problem", f"{headline}{at_steps(self.steps)}.")

    @property
    def step(self) -> int | None:
        """The time step in the outermost loop, if the operation is in one."""
        return self.steps[0] if self.steps else None

    def _lines(self) -> list[str]:
        inputs = [f"{name}: {statistics}" for name, statistics in self.inputs]
        return [f"{self.address}: {self.problem}", *inputs, *super()._lines()[2:]]

    def as_record(self) -> dict[str, Any]:
        fields = ("path", "address", "phase", "operation", "source", "step")
        return {**{name: getattr(self, name) for name in fields}, "message": str(self)}


def find_nonfinite(
    cost: GraphSource, batch: Inputs, parameters: Iterable[Variable] | None = None
) -> Birth | None:
    """Return where a NaN or infinity that reaches ``cost`` or a gradient was born, or ``None``.

    The `Finding` also has a ``phase`` (``"input"``, ``"parameter"``, ``"forward"`` or
    ``"backward"``), the ``operation``, its ``inputs`` with their statistics, and in a loop the time
    ``step``. A mask's infinities are not blamed, nor is a NaN that PyTensor's stabilizing rewrites
    remove. No parameter or random state changes.

    Args:
        cost: A variable, or a list or a graph of them. If the first is a scalar, its gradients are
            searched too.
        batch: The value of each input, by its name.
        parameters: What the gradients are taken with respect to; by default, the graph's.

    >>> import pytensor.tensor as pt
    >>> finding = find_nonfinite(pt.log(pt.vector("x")).sum().copy("cost"), {"x": [1.0, -1.0]})
    >>> finding.path, finding.phase, finding.operation
    ('cost', 'forward', 'Log')
    """
    outputs = outputs_of(cost)
    given = input_values(outputs, batch)
    if parameters is None:
        shared = [x for x in variables_of(outputs[:1]) if is_shared_variable(x) and _is_float(x)]
        parameters = [x for x in shared if has_roles(x, [PARAMETER])] or shared
    parameters = [] if outputs[0].ndim or not _is_float(outputs[0]) else list(parameters)
    targets = [*outputs, *gradients_of(outputs[0], parameters)]
    failed = [i for i, value in enumerate(run_optimized(targets, given)) if _bad(value).any()]
    if not failed:
        return None
    with explained(outputs):
        return _Search(outputs, parameters, given).run(failed)


class _Search:
    """Follows values that are not finite upstream, through the graph as it was written."""

    def __init__(self, outputs: list[Variable], parameters: list[Variable], given: Values) -> None:
        self.addresses = Addresses(ComputationGraph(outputs).all_variables)
        self.settled = dict(given)
        self.values = Interpreter(given)
        outputs = Unrolled(outputs, self.values).outputs
        self.forward = dict.fromkeys(variables_of(outputs))
        floats = [x for x in variables_of(outputs[:1]) if _is_float(x)] if parameters else []
        wanted = [x for x in dict.fromkeys([*parameters, *floats]) if not isinstance(x, Constant)]
        slopes = self.slopes = dict(zip(wanted, gradients_of(outputs[0], wanted), strict=True))
        self.targets = [*outputs, *(slopes[parameter] for parameter in parameters)]
        self.differentiated = [*outputs, *parameters]
        # The terms of a sum, like a copy and its original, share one gradient.
        self.bearers: dict[Variable, list[Variable]] = {}
        for x, slope in slopes.items():
            self.bearers.setdefault(slope, []).append(x)
        self.intended: dict[Variable, bool] = {}

    def run(self, failed: list[int]) -> Birth:
        """Trace the first of the targets that are not finite in the optimized graph."""
        for index in failed:
            while _bad(self.values[self.targets[index]]).any():
                trail = self._trail(self.targets[index])
                if not self._corrected(trail):
                    return self._finding(trail)
        culprit = self.differentiated[failed[0]]
        phase = "forward" if culprit is self.targets[failed[0]] else "backward"
        advice = "As written the graph is finite; the value appears only once it is optimized."
        return Birth(
            path=path_of(culprit), phase=phase, value="NaN", operation="a rewrite", advice=advice
        )

    def _trail(self, target: Variable) -> list[Variable]:
        """Return the variables from the birth of a bad value down to ``target``."""
        for variable in variables_of([target]):
            self.intended[variable] = self._is_mask(variable)
        trail = [target]
        while causes := self._causes(trail[-1]):
            real = [x for x in causes if not self.intended[x]]
            # A mask is only followed where nothing else has happened to it on the way.
            if not real and not self.intended[trail[-1]]:
                break
            trail.append(min(real or causes, key=lambda x: x not in self.forward))
        return trail[::-1]

    def _causes(self, variable: Variable) -> list[Variable]:
        """Return the inputs whose bad entries may account for those of ``variable``."""
        node = variable.owner
        if node is None or variable in self.settled:
            return []
        value, marks = self.values[variable], {x: _bad(self.values[x]) for x in node.inputs}
        if isinstance(node.op, Elemwise):
            if isinstance(node.op.scalar_op, ps.Switch):
                condition, first, second = node.inputs
                chosen = np.asarray(self.values[condition], bool)
                if first is not second:
                    marks = {first: marks[first] & chosen, second: marks[second] & ~chosen}
            elif isinstance(node.op.scalar_op, ps.Second):
                marks = {node.inputs[1]: marks[node.inputs[1]]}
            marks = {x: mark & _bad(value) for x, mark in marks.items()}
        causes = [x for x, mark in marks.items() if mark.any()]
        return [x for x in causes if np.isnan(self.values[x]).any()] or causes

    def _is_mask(self, variable: Variable) -> bool:
        """Whether ``variable`` has infinities, all of which the user put there on purpose."""
        value = self.values[variable]
        if not _bad(value).any() or np.isnan(value).any():
            return False
        if variable.owner is None:
            additive = np.isin(value, (0, -np.inf)).all() and not has_roles(variable, [PARAMETER])
            return isinstance(variable, Constant) or bool(additive)
        if causes := self._causes(variable):
            return all(self.intended.get(x, False) for x in causes)
        (first, *_), is_log = variable.owner.inputs, origins.operation_of(variable) == "Log"
        learned = is_log and any(has_roles(x, [PARAMETER]) for x in variables_of([first]))
        return is_log and not learned and bool(np.isin(self.values[first], (0, 1)).all())

    def _corrected(self, trail: list[Variable]) -> bool:
        """Look for a result near the birth that rewrites make finite, and go on from that value."""
        if trail[0].owner is None:
            return False
        results = [x for x in trail if x in self.forward or x in self.bearers]
        for variable in [x for x in results if behind_copies(x) is x][:_REWRITE_REACH]:
            (value,) = self._stabilized(variable)
            if not _bad(value).any():
                self.settled[variable] = value
                self.values = Interpreter(self.settled)
                return True
        return False

    def _stabilized(self, variable: Variable) -> list[Any]:
        """Compute ``variable`` with rewrites, from the values a few operations before it."""
        distances, edge = {variable: 0}, []
        todo = [variable]
        for x in todo:
            if isinstance(x, Constant):
                continue
            if x.owner is None or x in self.settled or distances[x] == _REWRITE_REACH:
                edge.append(x)
                continue
            for operand in x.owner.inputs:
                if operand not in distances:
                    distances[operand] = distances[x] + (behind_copies(x) is x)
                    todo.append(operand)
        images = {x: x.type() for x in edge}
        given = {images[x]: self.values[x] for x in edge}
        return run_optimized(clone_with([variable], images), given)

    def _finding(self, trail: list[Variable]) -> Birth:
        born, used_by = trail[0], trail[min(1, len(trail) - 1)]
        kind = "NaN" if np.isnan(self.values[born]).any() else "infinity"
        if born.owner is None and not isinstance(born, Constant):
            phase = "parameter" if isinstance(born, SharedVariable) else "input"
            brick, advice = origin_of(born), None
            if np.isnan(self.values[born]).all() and not getattr(brick, "initialized", True):
                advice = f"{path_of(brick)} was never initialized. Call initialize()."
            inputs, source = self._described([born]), origins.source_of(used_by)
            return Birth(
                path=path_of(born),
                phase=phase,
                value=kind,
                inputs=inputs,
                source=source,
                advice=advice,
            )
        if born.owner is None:
            born = used_by
        phase, result = "forward", born
        if born not in self.forward:
            phase, result = "backward", self._differentiated_by(trail)
        operands = result.owner.inputs if result.owner else [result]
        return Birth(
            path=origins.place_of(result, self._downstream(result)),
            phase=phase,
            value=kind,
            operation=origins.operation_of(result) if result.owner else None,
            inputs=self._described(operands),
            source=origins.source_of(result),
            steps=STEPS.of(result),
            address=origins.address_of_place(result, self.addresses, self._downstream(result)),
        )

    def _differentiated_by(self, trail: list[Variable]) -> Variable:
        """Return the result of the operation whose gradient the trail starts in.

        The trail leads into the gradient of one of its inputs. Of that input's users, it is the one
        that passes back something bad by itself.
        """
        receivers = next((self.bearers[x] for x in trail if x in self.bearers), [])
        for result in self.forward:
            operands = [x for x in receivers if result.owner and x in result.owner.inputs]
            slope = self.slopes.get(result)
            if operands and slope is not None and slope not in trail:
                passed = grad(None, operands, None, "ignore", known_grads={result: slope})
                if any(_bad(self.values[x]).any() for x in passed):
                    return result
        return receivers[0] if receivers else self.targets[0]

    def _downstream(self, variable: Variable) -> Iterator[Variable]:
        reached = {variable}
        for x in self.forward:
            if x.owner and not reached.isdisjoint(x.owner.inputs):
                reached.add(x)
                yield x

    def _described(self, variables: list[Variable]) -> tuple[tuple[str, Statistics], ...]:
        arrays = [x for x in variables if hasattr(x.type, "dtype")]
        return tuple(
            (origins.label_of(x, self.addresses), Statistics.of(self.values[x])) for x in arrays
        )


def _is_float(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", "").startswith("float")


def _bad(value: object) -> np.ndarray:
    """Mark the entries that are not finite. What is not an array of floats has none."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(~np.isfinite(value))
    return np.array(False)

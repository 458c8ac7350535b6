"""What a cost is made of: its layers, its sources, and where predictions meet targets.

All of it is read from operations, so it holds for plain PyTensor expressions as for bricks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import pytensor.scalar as ps
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i

from brickutils.debug import _origins as origins
from brickutils.debug._findings import Finding
from brickutils.engine._loops.loop import Loop, loop_of
from brickutils.engine._ops.logarithms import Log
from brickutils.engine._ops.routes import is_one_minus, moved_inputs, scalar_op_of
from brickutils.engine._variables import is_graph_input, is_shared_variable
from brickutils.engine._versions import READS
from brickutils.engine.convolution import ConvolutionOp
from brickutils.graph._annotations import get_application_call
from brickutils.graph._noise import REPLACEMENT_OF
from brickutils.graph._paths import Addresses, origin_of, path_of
from brickutils.graph.roles import DROPOUT, PARAMETER, has_roles

Test = Callable[[Variable], object]

_UNCHOSEN_NAMES = (None, "mean", "std", "var", "max", "argmax")


class Layer(NamedTuple):
    """An operation that applies a matrix of ``weights``, a shared variable, to ``data``.

    Attributes:
        kind: ``"linear"`` for a product or a convolution, ``"lookup"``, or ``"loop"`` for a loop
            of PyTensor's own, whose step is closed to us.
    """

    kind: str
    data: Variable
    weights: Variable
    output: Variable


class Meeting(NamedTuple):
    """An operation past the last layer that compares what the model gives with mere data."""

    prediction: Variable
    target: Variable
    output: Variable


def op_of(x: Variable) -> object:
    """Return the Op that computes ``x``; for one on single entries or matrices, that inner one."""
    op = x.owner and x.owner.op
    return scalar_op_of(x) or getattr(op, "core_op", op)


def is_mask(source: Variable) -> bool:
    return "mask" in str(source.name).lower()


class Anatomy:
    """The flow of values into ``cost``, inside loops too. An array's mere shape is no flow.

    Attributes:
        order: All variables, each after those that it is computed from, but for a loop's states.
        learned: The parameters.
        modelled: All that depends on a parameter.
        fed: All that depends on an input.
    """

    def __init__(self, cost: Variable, trained: Iterable[Variable] = ()) -> None:
        self.cost = cost
        self.parents: dict[Variable, list[Variable]] = {}
        self.order: list[Variable] = []
        self.states: set[Variable] = set()
        self._taps: dict[Variable, list[Variable]] = {}
        self._walk()
        self.users: defaultdict[Variable, list[Variable]] = defaultdict(list)
        for x in self.order:
            for parent in self.parents[x]:
                self.users[parent].append(x)
        self.in_loops = self.downstream(self._taps, lambda x: not loop_of(x))
        self.place = {x: i for i, x in enumerate(self.order)}
        trained = set(trained)
        self.learned = [
            x
            for x in self.order
            if is_shared_variable(x) and (x in trained or has_roles(x, [PARAMETER]))
        ]
        self.inputs = [x for x in self.order if is_graph_input(x) and x not in self._taps]
        self.draws = [x for x in self.order if isinstance(op_of(x), RandomVariable)]
        self.modelled, self.fed = self.downstream(self.learned), self.downstream(self.inputs)

    def _walk(self) -> None:
        stack = [(self.cost, False)]
        while stack:
            x, is_ready = stack.pop()
            if is_ready:
                self.order.append(x)
            elif x not in self.parents:
                self.parents[x] = self._parents_of(x)
                stack += [(x, True), *((parent, False) for parent in reversed(self.parents[x]))]

    def _parents_of(self, x: Variable) -> list[Variable]:
        if x in self._taps:
            return self._taps[x]
        if loop := loop_of(x):
            self._note_taps(loop)
            return [loop.step[loop.results.index(x)]]
        op = op_of(x)
        if op is None or isinstance(op, Shape | Shape_i):
            return []
        if isinstance(op, Log | CheckAndRaise):
            return x.owner.inputs[:1]
        return x.owner.inputs[1:] if isinstance(op, ps.Second) else list(x.owner.inputs)

    def _note_taps(self, loop: Loop) -> None:
        given = [[entry["input"]] for entry in loop.sequences for _ in entry["taps"]]
        count = len(given)
        for info, output in zip(loop.outputs_info, loop.outputs, strict=True):
            given += [[info["initial"], output] for _ in info["taps"]] if info else []
        self._taps.update(zip(loop.placeholders, given, strict=True))
        self.states.update(loop.placeholders[count:])

    def downstream(self, seeds: Iterable[Variable], enters: Test | None = None) -> set[Variable]:
        """Return ``seeds``, and what is computed from them by way of what passes ``enters``."""
        return _reached(seeds, lambda x: self.users.get(x, ()), enters)

    def upstream(self, seeds: Iterable[Variable], enters: Test | None = None) -> set[Variable]:
        """Return ``seeds``, and what they are computed from by way of what passes ``enters``."""
        return _reached(seeds, self.parents.__getitem__, enters)

    def sorted(self, variables: Iterable[Variable]) -> list[Variable]:
        return sorted(variables, key=self.place.__getitem__)

    def moved_from(self, x: Variable) -> list[Variable]:
        """Return the variables whose entries ``x`` only holds in another place, or drops out."""
        if loop_of(x) or (x in self._taps and x not in self.states):
            return self.parents[x]
        if has_roles(x, [DROPOUT]) and isinstance(op_of(x), ps.Mul):
            return [y for y in self.parents[x] if y is REPLACEMENT_OF.of(x)]
        if isinstance(op_of(x), ps.Switch) or is_one_minus(x):
            return []
        if isinstance(op_of(x), DimShuffle | Reshape | CheckAndRaise | ps.Identity | ps.Cast):
            return x.owner.inputs[:1]
        return [x.owner.inputs[i] for i in moved_inputs(x)]

    def made_by(self, x: Variable) -> list[Variable]:
        """Return the variables in which the entries of ``x`` were computed."""
        route = _reached([x], self.moved_from)
        return self.sorted(y for y in route if not self.moved_from(y))

    @cached_property
    def layers(self) -> list[Layer]:
        varying = self.fed | self.downstream([*self.draws, *self.states])
        found = []
        for x in self.order:
            op, operands = op_of(x), self.parents[x]
            kinds = {"linear": Dot | Einsum | ConvolutionOp, "lookup": READS, "loop": Scan}
            kind = next((name for name, ops in kinds.items() if isinstance(op, ops)), None)
            if kind is None or loop_of(x) or not (data := [y for y in operands if y in varying]):
                continue
            fixed = [y for y in operands[: 1 if kind == "lookup" else None] if y not in varying]
            held = [y for y in self.upstream(fixed) if y in self.modelled and not y.owner]
            if held := [y for y in held if y.ndim > 1 or kind == "linear"]:
                weights = max(self.sorted(held), key=lambda y: y.ndim)
                found.append(Layer(kind, data[0], weights, x))
        return found

    @cached_property
    def layer_of(self) -> dict[Variable, Layer]:
        """Each layer by its output."""
        return {layer.output: layer for layer in self.layers}

    @cached_property
    def before_layers(self) -> set[Variable]:
        """All that some layer is applied to, at first or at second hand."""
        return self.upstream(layer.data for layer in self.layers)

    @cached_property
    def after_layers(self) -> set[Variable]:
        return self.downstream(layer.output for layer in self.layers)

    @cached_property
    def features(self) -> list[Variable]:
        """The inputs that layers learn from, as opposed to targets, masks, lengths and states."""

        def parents(x: Variable) -> Sequence[Variable]:
            return self.moved_from(x) if x in self.after_layers else self.parents[x]

        reached = _reached([layer.data for layer in self.layers], parents)
        return [x for x in self.inputs if x in reached and x.ndim and not is_mask(x)]

    @cached_property
    def meetings(self) -> list[Meeting]:
        """The first ones on each way to the cost."""
        targets = self.downstream(x for x in self.inputs if x.ndim and not is_mask(x))
        found = []
        for x in self.order:
            if x in self.before_layers or not isinstance(op_of(x), (ps.Sub, ps.Mul, *READS)):
                continue
            predictions = [y for y in self.parents[x] if y in self.after_layers]
            given = [y for y in self.parents[x] if y in targets and y not in self.modelled]
            if predictions and given:
                found.append(Meeting(predictions[0], given[0], x))
        later = self.downstream(x.output for x in found)
        return [x for x in found if x.prediction not in later]

    @cached_property
    def targets(self) -> list[Variable]:
        """The inputs that predictions are compared with."""
        reached = self.upstream(x.target for x in self.meetings)
        return [x for x in self.inputs if x in reached and x.ndim and not is_mask(x)]

    @cached_property
    def _addresses(self) -> Addresses:
        return Addresses(filter(get_application_call, self.order))

    def path_at(self, x: Variable) -> str:
        """Return the path of the brick that computes ``x``; outside any, the next brick or name."""
        if x.owner is None and x not in self._taps:
            return path_of(x)
        if (brick := origins.enclosing(x)[0]) is not None:
            return path_of(brick)
        # PyTensor names some results itself.
        later = [y for y in self.sorted(self.downstream([x])) if y.name not in _UNCHOSEN_NAMES]
        return path_of(origin_of(later[0]) or later[0]) if later else "cost"

    def finding_at(
        self, x: Variable, kind: str, problem: str, advice: str, **numbers: float
    ) -> Finding:
        """Return a finding about the operation that computes ``x``, or about an input."""
        path = self.path_at(x)
        call = origins.enclosing(x)[1] if x.owner else None
        return Finding(
            kind=kind,
            path=path,
            address=self._addresses.of(call) if call else path,
            problem=problem,
            numbers={name: float(number) for name, number in numbers.items()},
            source=origins.source_of(x),
            advice=advice,
        )


def owner_of(parameter: Variable) -> str:
    """Return the path of the brick that holds ``parameter``, or else its own name."""
    return path_of(origin_of(parameter) or parameter)


def _reached(
    seeds: Iterable[Variable],
    neighbours: Callable[[Variable], Iterable[Variable]],
    enters: Test | None = None,
) -> set[Variable]:
    todo = list(found := set(seeds))
    for x in todo:
        for y in neighbours(x):
            if y not in found and (enters is None or enters(y)):
                found.add(y)
                todo.append(y)
    return found

"""The Ops of a recognized loop. Numba has kernels for them; elsewhere they become a ``Scan``."""

from collections.abc import Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph

from brickutils.engine._ops.recurrence.cells import Cell
from brickutils.engine._ops.shortcuts import Shortcut, or_zeros, pulled_back
from brickutils.engine._types import Sizes, Variables
from brickutils.engine._versions import without_graph


class _CellOp(Shortcut):
    __props__ = ("cell",)

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def __str__(self) -> str:
        return f"{type(self).__name__}{{{self.cell.kind}}}"

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        """Folding would run the definition, which leaves no gates for a backward kernel."""
        return False

    def _states(self, operands: Sequence[Variable]) -> Variables:
        return pytensor.scan(
            self.cell.step,
            *map(list, self.cell.split(operands)),
            return_updates=False,
            return_list=True,
        )


class Recurrence(_CellOp):
    """Gives each state over time, and then the gates, which only the backward pass reads."""

    def make_node(self, *operands: Variable) -> Apply:
        states = self.cell.split(operands)[1]
        outputs = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in states]
        return Apply(self, list(operands), [*outputs, pt.tensor4(dtype=states[0].dtype)])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return [*self._states(inputs), pt.zeros((0,) * 4, inputs[0].dtype)]

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes | None]:
        sequences, states, _ = self.cell.split(shapes)
        steps = sequences[0][0]
        for shape in sequences[1:]:
            steps = pt.minimum(steps, shape[0])
        return [*((steps, *shape) for shape in states), None]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        given = or_zeros(cotangents[:-1], outputs[:-1])
        return RecurrenceGradient(self.cell)(*inputs, *given, *outputs, return_list=True)


class RecurrenceGradient(_CellOp):
    """Gives each operand's gradient, from the operands, the states' gradients and the results."""

    def split(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        count = self.cell.layout.states
        return inputs[: -2 * count - 1], inputs[-2 * count - 1 : -count - 1], inputs[-count - 1 :]

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in self.split(inputs)[0]])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        operands, cotangents, _ = self.split(inputs)
        return pulled_back(self._states, operands, cotangents)

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return list(self.split(shapes)[0])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        # The results are a function of the operands, and the definition starts from those.
        needed = len(node.inputs) - len(self.split(node.inputs)[2])
        return [[i < needed] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        operands, given, results = self.split(inputs)
        gradients = pulled_back(
            lambda needed: self.definition([*needed, *results]),
            [*operands, *given],
            or_zeros(cotangents, outputs),
        )
        return [*gradients, *(DisconnectedType()() for _ in results)]

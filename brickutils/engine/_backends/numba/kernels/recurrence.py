"""A recurrent loop and its gradient: the arrays that the kernels need, and the products after."""

import functools
from collections.abc import Sequence

import numpy as np

from brickutils._util.types import Shape
from brickutils.engine._backends.numba.kernels import cells
from brickutils.engine._backends.numba.kernels.products import MULTIPLY_ADD, dot
from brickutils.engine._backends.numba.kernels.threads import Work, in_parallel
from brickutils.engine._backends.numba.kernels.tiles import panels_of
from brickutils.engine._ops.recurrence.cells import Cell
from brickutils.engine._ops.recurrence.ops import Recurrence, RecurrenceGradient
from brickutils.engine._types import Array

_SAVED_GATES = {"simple": 1, "lstm": 4, "gru": 3}
# Each thread reads all of the weights at each step, which does not pay for fewer examples.
_MIN_ROWS = 4


class _Run:
    """The operands of a cell, checked and laid out as its kernels take them."""

    def __init__(self, cell: Cell, operands: Sequence[Array]) -> None:
        self.sequences, self.initial, weights = cell.split(operands)
        self.batch = batch = len(self.initial[0])
        self.dim = dim = cell.dim or self.initial[0].shape[1]
        needed: list[Shape]
        needed = [(batch, width * dim) for width in cell.layout.inputs] + [(batch,)] * cell.masked
        needed += [(batch, dim)] * cell.layout.states
        needed += [tuple(width * dim for width in widths) for widths in cell.layout.weights]
        shapes = [x.shape[1:] for x in self.sequences]
        shapes += [x.shape for x in (*self.initial, *weights)]
        if shapes != needed:
            raise ValueError(
                f"One step of this {cell.kind} loop takes inputs, states and weights of the "
                f"shapes {needed}; got {shapes}."
            )
        self.steps, self.dtype = min(map(len, self.sequences)), operands[0].dtype
        mask = self.sequences[-1] if cell.masked else np.ones((self.steps, batch), self.dtype)
        self.mask, *self.weights = map(_laid_out, (mask, *weights))
        self.activation = cells.ACTIVATIONS[cell.activation]

    def by_gate(self, sequence: Array) -> Array:
        return _laid_out(sequence).reshape(
            *sequence.shape[:2], -1 if sequence.size else 1, self.dim
        )

    def history(self, first: Array | int, rest: Array | None) -> Array:
        """Return ``first`` and then ``rest`` in one array; ``None`` leaves room for that."""
        states = np.empty((self.steps + 1, self.batch, self.dim), self.dtype)
        states[0] = first
        if rest is not None:
            states[1:] = rest
        return states

    def over_batch(self, kernel: Work, *arguments: Array | int) -> None:
        def work(start: int, stop: int) -> None:
            kernel(*arguments, start * self.batch // groups, stop * self.batch // groups)

        groups = max(1, self.batch // _MIN_ROWS)
        products = self.steps * self.batch * sum(x.size for x in self.weights)
        if products:
            in_parallel(work, groups, products * MULTIPLY_ADD)

    def weight_gradient(self, states: Array, gradient: Array) -> Array:
        """Return what all steps add to the gradient of the weights, as one product."""
        rows = self.steps * self.batch
        left = states[: self.steps].reshape(rows, self.dim)
        return dot(left.T, gradient[: self.steps].reshape(rows, gradient.shape[2]))


_laid_out = functools.partial(np.require, requirements=["C", "W"])


def forward(op: Recurrence, *operands: Array) -> list[Array]:
    """Return each state over time, and then the gates."""
    cell, run = op.cell, _Run(op.cell, operands)
    inputs = [run.by_gate(x) for x in run.sequences[: len(cell.layout.inputs)]]
    states = [run.history(first, None) for first in run.initial]
    gates = np.empty((run.steps, run.batch, _SAVED_GATES[cell.kind], run.dim), run.dtype)
    common, (W, *others) = (*inputs, run.mask, *states), run.weights
    if cell.kind == "lstm":
        run.over_batch(cells.lstm_forward, *common, panels_of(W), np.array(others), gates)
    elif cell.kind == "gru":
        run.over_batch(cells.gru_forward, *common, *map(panels_of, run.weights), gates)
    else:
        run.over_batch(cells.simple_forward, run.activation, *common, panels_of(W), gates)
    return [*(history[1:] for history in states), gates]


def backward(op: RecurrenceGradient, *inputs: Array) -> list[Array]:
    """Return the gradient of each operand, given those of the states and what `forward` gave."""
    cell, (operands, cotangents, results) = op.cell, op.split(inputs)
    run, gates = _Run(cell, operands), _laid_out(results[-1])
    states = [run.history(*pair) for pair in zip(run.initial, results, strict=False)]
    dstates = [run.history(0, cotangent) for cotangent in cotangents]
    dinputs = [np.empty(x.shape, run.dtype) for x in run.sequences[: len(cell.layout.inputs)]]
    for gradient in dinputs:
        gradient[run.steps :] = 0
    dmask, (W, *others) = np.zeros_like(run.mask), run.weights
    given = run.mask, *states, panels_of(W.T)
    wanted = *dstates, *map(run.by_gate, dinputs), dmask
    if cell.kind == "lstm":
        dpeepholes = np.zeros((run.batch, 3, run.dim), run.dtype)
        run.over_batch(cells.lstm_backward, *given, np.array(others), gates, *wanted, dpeepholes)
        dweights = [run.weight_gradient(states[0], dinputs[0]), *dpeepholes.sum(axis=0)]
    elif cell.kind == "gru":
        run.over_batch(cells.gru_backward, *given, panels_of(others[0].T), gates, *wanted)
        pairs = zip((gates[:, :, 1] * states[0][:-1], states[0]), dinputs, strict=True)
        dweights = [run.weight_gradient(*pair) for pair in pairs]
    else:
        run.over_batch(cells.simple_backward, run.activation, *given, gates, *wanted)
        dweights = [run.weight_gradient(states[0], dinputs[0])]
    return [*dinputs, *[dmask] * cell.masked, *(x[0] for x in dstates), *dweights]

"""One step of each classic cell. The bricks compute these, and a loop is recognized by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.expressions import rectify

Activation = Callable[[Variable], Variable]
ACTIVATIONS: dict[str, Activation] = {
    "tanh": pt.tanh,
    "sigmoid": pt.sigmoid,
    "rectify": rectify,
    "identity": lambda x: x,
}


def simple_step(inputs: Variable, states: Variable, W: Variable, squash: Activation) -> Variable:
    return squash(inputs + pt.dot(states, W))


def lstm_step(
    inputs: Variable,
    states: Variable,
    cells: Variable,
    W: Variable,
    peepholes: Sequence[Variable],
    dim: int,
    gate: Activation,
    squash: Activation,
) -> tuple[Variable, Variable]:
    to_in, to_forget, candidate, to_out = _blocks(inputs + pt.dot(states, W), dim, 4)
    admitted = gate(to_in + cells * peepholes[0]) * squash(candidate)
    new_cells = gate(to_forget + cells * peepholes[1]) * cells + admitted
    return gate(to_out + new_cells * peepholes[2]) * squash(new_cells), new_cells


def gru_step(
    inputs: Variable,
    gate_inputs: Variable,
    states: Variable,
    to_state: Variable,
    to_gates: Variable,
    dim: int,
    gate: Activation,
    squash: Activation,
) -> Variable:
    update, reset = _blocks(gate(gate_inputs + pt.dot(states, to_gates)), dim, 2)
    candidate = squash(inputs + pt.dot(reset * states, to_state))
    return update * candidate + (1 - update) * states


def carry_over(mask: Variable | None, new: Variable, old: Variable) -> Variable:
    """Return ``new`` for the examples whose mask is 1, and ``old`` for those whose mask is 0."""
    if mask is None:
        return new
    mask = as_dtype(mask, new.dtype)[:, None]
    return mask * new + (1 - mask) * old


def _blocks(x: Variable, size: int, count: int) -> list[Variable]:
    return [x[:, i * size : (i + 1) * size] for i in range(count)]


@dataclass(frozen=True)
class Layout:
    """A cell's operands, with their sizes in units of the state's."""

    inputs: tuple[int, ...]
    states: int
    weights: tuple[tuple[int, ...], ...]


LAYOUTS = {
    "simple": Layout((1,), 1, ((1, 1),)),
    "lstm": Layout((4,), 2, ((1, 4), (1,), (1,), (1,))),
    "gru": Layout((1, 2), 1, ((1, 1), (1, 2))),
}


@dataclass(frozen=True)
class Cell:
    """A cell whose operands are its inputs, a mask if it has one, its states and its weights."""

    kind: str
    masked: bool
    activation: str = "tanh"
    # Only a cell with gates needs to know the size of its state.
    dim: int = 0

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.kind]

    def split(self, operands: Sequence) -> tuple[Sequence, Sequence, Sequence]:
        """Return the sequences, the states and the weights."""
        first = len(self.layout.inputs) + self.masked
        last = first + self.layout.states
        return operands[:first], operands[first:last], operands[last:]

    def step(self, *operands: Variable) -> list[Variable]:
        """Return the next states."""
        sequences, states, weights = self.split(operands)
        x, h, W, squash = sequences[0], states[0], weights[0], ACTIVATIONS[self.activation]
        if self.kind == "lstm":
            new = [*lstm_step(x, h, states[1], W, weights[1:], self.dim, pt.sigmoid, squash)]
        elif self.kind == "gru":
            new = [gru_step(x, sequences[1], h, W, weights[1], self.dim, pt.sigmoid, squash)]
        else:
            new = [simple_step(x, h, W, squash)]
        mask = sequences[-1] if self.masked else None
        return [carry_over(mask, *pair) for pair in zip(new, states, strict=True)]

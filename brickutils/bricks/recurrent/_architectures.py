"""The three classic recurrent transitions. Their inputs come already transformed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.bricks._activations import Logistic, Tanh
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick, own_parameters_in
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.recurrent._base import BaseRecurrent, recurrent
from brickutils.engine._ops.recurrence.cells import carry_over, gru_step, lstm_step, simple_step
from brickutils.engine._types import Size
from brickutils.graph.roles import BIAS, INITIAL_STATE, WEIGHT, has_roles


class _Transition(BaseRecurrent, Initializable):
    """A transition of the size ``dim``, with learned initial states and no biases."""

    # The size of each input and state, in units of ``dim``.
    _widths: Mapping[str, int]
    # The first parameters are so many weights, and then the initial states. A subclass may make
    # them itself, without roles, and add others after them.
    _weight_count: int

    def __init__(self, dim: int, activations: list[Brick], **kwargs: Any) -> None:
        super().__init__(children=dedup([*activations, *kwargs.pop("children", ())]), **kwargs)
        self.dim = dim

    def get_dim(self, name: str) -> int:
        if name == "mask":
            return 0
        return self._widths[name] * self.dim if name in self._widths else super().get_dim(name)

    def _add_initial_state(self, name: str) -> Variable:
        state = self._add_parameter(name, (self.dim,), INITIAL_STATE)
        state.set_value(np.zeros(self.dim, state.dtype))
        return state

    def _initialize(self) -> None:
        for parameter in self.parameters[: self._weight_count]:
            self._fill(parameter, "weights_init")

    def _take_recurrent_weights(self, module: PyTorchModule, lacking: list[Variable]) -> None:
        """PyTorch's gates have our order. Zeros stand for the parameters that it is ``lacking``."""
        module.fill(self.parameters[0], "weight_hh", convert=np.transpose)
        for parameter in lacking:
            module.fill(parameter, convert=lambda: np.zeros(self.dim))

    def _learned_states(self) -> list[Variable]:
        return self.parameters[self._weight_count :][:1]

    @application
    def initial_states(self, batch_size: Size, *args: object, **kwargs: object) -> list[Variable]:
        learned = self._learned_states()
        if not learned or any(x.ndim != 1 or has_roles(x, [WEIGHT, BIAS]) for x in learned):
            return super().initial_states(batch_size, *args, as_list=True, **kwargs)
        return [pt.alloc(state, batch_size, self.dim) for state in learned]

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.apply.states


class SimpleRecurrent(_Transition):
    """The plain recurrent network: ``h = activation(inputs + h·W)``.

    It has no weights for its inputs, and no bias: put a `Linear` to ``dim`` features in front. The
    first state is learned, and starts as zeros.

    Args:
        dim: The size of the state ``h``.
        activation: The brick that each new state passes through, such as ``Tanh()``.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _widths = {"inputs": 1, "states": 1}
    _weight_count = 1

    @lazy(allocation=["dim"])
    def __init__(self, dim: int, activation: Brick, **kwargs: Any) -> None:
        super().__init__(dim, [activation], **kwargs)

    @property
    def W(self) -> Variable:
        """The weights from state to state."""
        return self.parameters[0]

    def _allocate(self) -> None:
        self._add_parameter("W", (self.dim, self.dim), WEIGHT)
        self._add_initial_state("initial_state")

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take ``weight_hh`` of ``nn.RNN``. The rest belongs to the `Linear` in front."""
        self._take_recurrent_weights(module, self._learned_states())

    @recurrent(sequences=["inputs", "mask"], states=["states"], outputs=["states"], contexts=[])
    def apply(self, inputs: Variable, states: Variable, mask: Variable | None = None) -> Variable:
        """Return the states at all steps, (time, batch, dim). `recurrent` lists further options.

        Args:
            inputs: (time, batch, dim).
            states: The state before the first step, (batch, dim). If left out, the learned one.
            mask: (time, batch). Where it is 0, the state stays as it was.
        """
        return carry_over(mask, simple_step(inputs, states, self.W, self.children[0].apply), states)


class _Gated(_Transition):
    @lazy(allocation=["dim"])
    def __init__(
        self,
        dim: int,
        activation: Brick | None = None,
        gate_activation: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        self.activation: Any = activation or Tanh()
        self.gate_activation: Any = gate_activation or Logistic()
        super().__init__(dim, [self.activation, self.gate_activation], **kwargs)


class LSTM(_Gated):
    """Long short-term memory, with peepholes.

        i, f, g, o = the four quarters of (inputs + h·W_state)
        c = σ(f + c·W_cell_to_forget)·c + σ(i + c·W_cell_to_in)·tanh(g)
        h = σ(o + c·W_cell_to_out)·tanh(c)

    The peepholes ``W_cell_to_*`` are vectors, which multiply entry by entry. The brick has no
    weights for its inputs, and no biases: put a `Linear` to ``4·dim`` features in front. The first
    ``h`` and ``c`` are learned, and start as zeros.

    Args:
        dim: The size of the state ``h``, and of the cells ``c``.
        activation: The brick in the place of ``tanh``. ``None`` means a `Tanh`.
        gate_activation: The brick in the place of ``σ``. ``None`` means a `Logistic`.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.

    >>> LSTM(32).get_dim("inputs")
    128
    """

    _widths = {"inputs": 4, "states": 1, "cells": 1}
    _weight_count = 4
    W_state: Variable
    W_cell_to_in: Variable
    W_cell_to_forget: Variable
    W_cell_to_out: Variable
    initial_state_: Variable
    initial_cells: Variable

    def _allocate(self) -> None:
        shapes: dict[str, tuple[int, ...]] = {"W_state": (self.dim, 4 * self.dim)}
        shapes |= {f"W_cell_to_{gate}": (self.dim,) for gate in ("in", "forget", "out")}
        # Not by assignment, as a subclass may have made these properties.
        vars(self).update(
            {name: self._add_parameter(name, shape, WEIGHT) for name, shape in shapes.items()},
            initial_state_=self._add_initial_state("initial_state"),
            initial_cells=self._add_initial_state("initial_cells"),
        )

    def _learned_states(self) -> list[Variable]:
        return [self.initial_state_, self.initial_cells] if hasattr(self, "initial_cells") else []

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take ``weight_hh`` of ``nn.LSTM``. The rest belongs to the `Linear` in front."""
        peepholes = [self.W_cell_to_in, self.W_cell_to_forget, self.W_cell_to_out]
        self._take_recurrent_weights(module, [*peepholes, *self._learned_states()])

    @recurrent(
        sequences=["inputs", "mask"],
        states=["states", "cells"],
        contexts=[],
        outputs=["states", "cells"],
    )
    def apply(
        self, inputs: Variable, states: Variable, cells: Variable, mask: Variable | None = None
    ) -> tuple[Variable, Variable]:
        """Return the states and the cells at all steps, both (time, batch, dim).

        `recurrent` lists further options.

        Args:
            inputs: (time, batch, 4·dim).
            states: The state before the first step, (batch, dim). If left out, the learned one.
            cells: The same for the cells.
            mask: (time, batch). Where it is 0, the state and the cells stay as they were.
        """
        gate, squash = self.gate_activation.apply, self.activation.apply
        peepholes = self.W_cell_to_in, self.W_cell_to_forget, self.W_cell_to_out
        new_states, new_cells = lstm_step(
            inputs, states, cells, self.W_state, peepholes, self.dim, gate, squash
        )
        return carry_over(mask, new_states, states), carry_over(mask, new_cells, cells)


class GatedRecurrent(_Gated):
    """The gated recurrent unit, or GRU.

        z, r = the two halves of σ(gate_inputs + h·state_to_gates)
        h = z·tanh(inputs + (r·h)·state_to_state) + (1 - z)·h

    ``z`` is the update gate, and ``r`` the reset gate. The brick has no weights for its inputs, and
    no biases: put a `Fork` in front, which gives ``inputs`` and ``gate_inputs``. The first state is
    learned, and starts as zeros.

    Args:
        dim: The size of the state ``h``.
        activation: The brick in the place of ``tanh``. ``None`` means a `Tanh`.
        gate_activation: The brick in the place of ``σ``. ``None`` means a `Logistic`.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _widths = {"inputs": 1, "gate_inputs": 2, "states": 1}
    _weight_count = 2

    @property
    def state_to_state(self) -> Variable:
        """The weights from the reset state to the candidate."""
        return self.parameters[0]

    @property
    def state_to_gates(self) -> Variable:
        """The weights from the state to the update and reset gates, side by side."""
        return self.parameters[1]

    def _allocate(self) -> None:
        self._add_parameter("state_to_state", (self.dim, self.dim), WEIGHT)
        self._add_parameter("state_to_gates", (self.dim, 2 * self.dim), WEIGHT)
        self._add_initial_state("initial_state")

    def _initialize(self) -> None:
        self._fill(self.state_to_state, "weights_init")
        # Two square draws, so that each gate is orthogonal by itself if the scheme is.
        for gates in own_parameters_in(self.state_to_gates, self)[:1]:
            scheme = self._scheme("weights_init", gates)
            halves = [scheme.generate(self.rng, (self.dim, self.dim)) for _ in range(2)]
            gates.set_value(np.hstack(halves).astype(gates.dtype))

    def from_pytorch(self, module: PyTorchModule) -> None:
        module.refuse(
            "no weights make a GatedRecurrent equal to PyTorch's GRU, which resets the state after "
            "multiplying it by the weights, not before. Skip this brick and train it, or write "
            "that step as a brick of your own."
        )

    @recurrent(
        sequences=["mask", "inputs", "gate_inputs"],
        states=["states"],
        outputs=["states"],
        contexts=[],
    )
    def apply(
        self,
        inputs: Variable,
        gate_inputs: Variable,
        states: Variable,
        mask: Variable | None = None,
    ) -> Variable:
        """Return the states at all steps, (time, batch, dim). `recurrent` lists further options.

        Args:
            inputs: (time, batch, dim).
            gate_inputs: (time, batch, 2·dim): the update gate's half, and then the reset gate's.
            states: The state before the first step, (batch, dim). If left out, the learned one.
            mask: (time, batch). Where it is 0, the state stays as it was.
        """
        gate, squash = self.gate_activation.apply, self.activation.apply
        weights = self.state_to_state, self.state_to_gates
        new_states = gru_step(inputs, gate_inputs, states, *weights, self.dim, gate, squash)
        return carry_over(mask, new_states, states)

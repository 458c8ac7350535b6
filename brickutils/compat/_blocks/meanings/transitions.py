"""The parameters that recurrent bricks had before May 2015."""

from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks import GatedRecurrent
from brickutils.compat._patching import Computed, Method, offer, wrap
from brickutils.compat._vintages import changes
from brickutils.compat._vintages.changes import Verdict
from brickutils.graph.roles import WEIGHT

_MATRICES = "state_to_state", "state_to_update", "state_to_reset"
_INPUTS = "inputs", "update_inputs", "reset_inputs"


def _init(native: Method, self: Any, *args: Any, **kwargs: Any) -> None:
    self._verdict_on_states = changes.ZERO_STATES.verdict()
    native(self, *args, **kwargs)


def _add_initial_state(native: Method, self: Any, name: str) -> Variable | None:
    return None if self._verdict_on_states.is_old else native(self, name)


def _learned_states(native: Method, self: Any) -> list[Variable]:
    """Only a call that leaves a state to the brick comes here."""
    self._verdict_on_states.meet()
    return [] if self._verdict_on_states.is_old else native(self)


def _init_gated(native: Method, self: Any, *args: Any, **kwargs: Any) -> None:
    _init(native, self, *args, **kwargs)
    self._verdict_on_gates = changes.GATES_APART.verdict()
    if self._verdict_on_gates.is_old:
        self._widths = {**self._widths, **dict.fromkeys(_INPUTS, 1)}
        self._weight_count = len(_MATRICES)
        # A subclass's own step declares its sequences itself.
        if self.apply.application is GatedRecurrent.apply:
            self.apply.sequences = ["mask", *_INPUTS]


def _allocate_gated(native: Method, self: Any) -> None:
    self._verdict_on_gates.meet()
    if not self._verdict_on_gates.is_old:
        native(self)
        return
    for name in _MATRICES:
        self._add_parameter(name, (self.dim, self.dim), WEIGHT)


def _initialize_gated(native: Method, self: Any) -> None:
    if not self._verdict_on_gates.is_old:
        native(self)
        return
    for matrix in self.parameters[: len(_MATRICES)]:
        self._fill(matrix, "weights_init")


def _state_to_gates(self: Any) -> Variable:
    if self._verdict_on_gates.is_old:
        return pt.concatenate([self.state_to_update, self.state_to_reset], axis=1)
    return self.parameters[1]


def _matrix(name: str) -> Computed:
    def get(self: Any) -> Variable:
        if not self._verdict_on_gates.is_old:
            self._verdict_on_gates.meet()
            raise AttributeError(
                f"Since {changes.GATES_APART.day}, {name} is a half of state_to_gates. "
                "If the script is older, give its date with --as-of."
            )
        return self.parameters[_MATRICES.index(name)]

    return Computed(get)


def date_parameters(old: Mapping[str, Any]) -> None:
    """Change the classes that stand for the native ones, which ``old`` has by name."""
    gated = old["GatedRecurrent"]
    for kind in old["SimpleRecurrent"], old["LSTM"], gated:
        offer(kind, _verdict_on_states=Verdict())
        wrap(kind, "__init__", _init_gated if kind is gated else _init)
        wrap(kind, "_add_initial_state", _add_initial_state)
        wrap(kind, "_learned_states", _learned_states)
    wrap(gated, "_allocate", _allocate_gated)
    wrap(gated, "_initialize", _initialize_gated)
    offer(gated, _verdict_on_gates=Verdict(), state_to_gates=property(_state_to_gates))
    offer(gated, **{name: _matrix(name) for name in _MATRICES[1:]})

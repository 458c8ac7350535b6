"""Gradients of graphs of any depth."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pytensor
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._derivatives import gradients_of
from brickutils.engine._locking import settings_lock
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._traversal import room_to_recurse


def grad(
    cost: Variable | None,
    wrt: Any,
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Variable] | None = None,
    **kwargs: Any,
) -> Any:
    """Differentiate like ``pytensor.grad``, however deep the graph.

    ``wrt`` is one variable, which gives one gradient, or any iterable of them.
    """
    known = None if known_grads is None else dict(known_grads)
    if not isinstance(wrt, Variable | tuple):
        wrt = list(wrt)
    constants = None if consider_constant is None else list(consider_constant)
    outputs = [*([] if cost is None else [cost]), *(known or ())]
    variables = [wrt] if isinstance(wrt, Variable) else list(wrt)

    def differentiate(group: list[Variable]) -> Any:
        options = constants, disconnected_inputs, add_names, known
        return pytensor.grad(cost, group, *options, **kwargs)

    # Recording the stack for each new variable takes most of the time, and names no user's line.
    with settings_lock, room_to_recurse(outputs), pytensor.config.change_flags(traceback__limit=0):
        stops = [*(constants or ()), *(known or ())]
        found = gradients_of(outputs, variables, stops, differentiate)
    return found[0] if isinstance(wrt, Variable) else type(wrt)(found)


class _WithGradientOf(Shortcut):
    __props__ = ()

    def make_node(self, value: Variable, surrogate: Variable) -> Apply:
        return Apply(self, [value, surrogate], [value.type()])

    def definition(self, inputs: Sequence[Variable]) -> list[Variable]:
        return [inputs[0]]

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0].copy()

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        return [cotangents[0].astype(x.dtype) for x in inputs]


def with_gradient_of(value: Variable, surrogate: Variable) -> Variable:
    """Return ``value``, with the gradient of ``surrogate`` added to its own. Both are scalars."""
    return _WithGradientOf()(value, surrogate)

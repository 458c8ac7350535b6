"""Gradients of graphs of any depth, which note for surgery what they were taken for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pytensor
from pytensor.graph.basic import Apply, Variable

from brickutils._util.locking import making_graphs
from brickutils.engine._dtypes import dtype_of
from brickutils.engine._loops.logarithms import logs_after_loops
from brickutils.engine._ops.logarithms import bypasses, passing_through
from brickutils.engine._ops.recipes import Shadow
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._record import DROPPED, RENEWED, Field
from brickutils.engine._traversal import nodes_of, room_to_recurse
from brickutils.engine._types import Variables


class Taken(NamedTuple):
    """What a gradient was taken for, and the variables by way of which that reaches the cost."""

    wrt: Variable
    through: tuple[Variable, ...]


TAKEN: Field[Taken | None] = Field("taken", None, surgery=RENEWED, cloning=DROPPED)


def grad(
    cost: Variable | None,
    wrt: Variable | Iterable[Variable],
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Variable] | None = None,
    **kwargs: Any,
) -> Any:
    """Return the symbolic gradient of a cost, as ``pytensor.grad`` does, however deep the graph.

    Args:
        cost: A scalar variable. It may be ``None`` if ``known_grads`` is given.
        wrt: The variable to differentiate by, which gives one gradient of its shape; or several,
            which give one each.
        consider_constant: Variables through which no gradient flows.
        disconnected_inputs: What to do if the cost does not depend on one of ``wrt``: ``"raise"``,
            or give zeros with ``"warn"`` or ``"ignore"``.
        add_names: Name each gradient after the cost and its variable, where both have names.
        known_grads: A mapping from variables of the graph to gradients that you supply for them,
            from which backpropagation goes on.
        **kwargs: Further options of ``pytensor.grad``, such as ``return_disconnected``.
    """
    known = None if known_grads is None else dict(known_grads)
    if not isinstance(wrt, Variable | tuple):
        wrt = list(wrt)
    constants = None if consider_constant is None else list(consider_constant)
    outputs = [*([] if cost is None else [cost]), *(known or ())]
    variables = [wrt] if isinstance(wrt, Variable) else list(wrt)
    stops = [*(constants or ()), *(known or ())]
    wanted = {*variables, *stops}
    shadow = Shadow(outputs, wanted, logs_after_loops(outputs, wanted))
    image = shadow.image
    cost, constants = None if cost is None else image(cost), constants and [*map(image, constants)]
    options = disconnected_inputs, add_names, known and {image(x): g for x, g in known.items()}
    # A cost's gradient goes straight to the logits. That of a probability is taken apart, so that
    # the others stay stable.
    skipped = {x for route in bypasses(outputs).values() for x in route}
    plain, probabilities = ([x for x in variables if (x in skipped) == y] for y in (False, True))
    found: dict[Variable, Variable] = {}
    # Recording the stack for each new variable takes most of the time, and names no user's line.
    with (
        making_graphs(),
        room_to_recurse(outputs),
        pytensor.config.change_flags(traceback__limit=0),
    ):
        for group, passed in ((plain, []), (probabilities, variables)):
            if group:
                with passing_through(map(image, skipped.intersection([*stops, *passed]))):
                    gradients = pytensor.grad(
                        cost, [*map(image, group)], constants, *options, **kwargs
                    )
                found.update(zip(group, gradients, strict=True))
    given = {x: gradient for x, gradient in found.items() if gradient is not None}
    found.update(zip(given, shadow.undone(list(given.values())), strict=True))
    through = _between(variables, outputs, stops)
    for x, gradient in found.items():
        if gradient is not None and gradient.owner:
            TAKEN.set(gradient, Taken(x, through))
    return found[wrt] if isinstance(wrt, Variable) else type(wrt)([found[x] for x in wrt])


def _between(wrt: Variables, outputs: Variables, stops: Variables) -> tuple[Variable, ...]:
    """Return the variables by way of which the values of ``wrt`` reach ``outputs``."""
    reached, between = set(wrt), []
    for node in nodes_of(outputs, set(stops)):
        if not reached.isdisjoint(node.inputs):
            real = [x for x in node.outputs if dtype_of(x).startswith(("float", "c"))]
            reached.update(real)
            between += real
    return tuple(between)


class _WithGradientOf(Shortcut):
    __props__ = ()

    def make_node(self, value: Variable, surrogate: Variable) -> Apply:
        return Apply(self, [value, surrogate], [value.type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return [inputs[0]]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        return [cotangents[0].astype(x.dtype) for x in inputs]


def with_gradient_of(value: Variable, surrogate: Variable) -> Variable:
    """Return ``value``, with the gradient of ``surrogate`` added to its own. Both are scalars."""
    return _WithGradientOf()(value, surrogate)

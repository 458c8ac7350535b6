"""Each rank's part of the gradient that a cost has on the whole batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, GradClip, disconnected_grad
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import Subtensor

from brickutils.distributed._cutting import Cut, Rule, Way
from brickutils.distributed._tracing import Kind, Trace
from brickutils.engine import grad
from brickutils.engine._traversal import clone_with, nodes_of
from brickutils.graph._paths import path_of

# Of each term of a polynomial, its powers of the sums over the examples and of their number.
_Powers = set[tuple[int, int]]
_CONSTANT, _MEAN = (0, 0), (1, -1)


class Objective(NamedTuple):
    """What a gradient was taken of."""

    cost: Variable
    constants: tuple[Variable, ...]


class SplitObjective:
    """A cost, as a function of what the ranks can combine.

    Attributes:
        rules: Where the cost is cut.
        is_mean: Whether it is linear in plain means. The ranks' own gradients then only need
            weights.
        is_first: Whether this rank adds what the cost has straight from the parameters.
        wholes, starts: Inputs, for the combined value of a cut, and where this share lies in it.
    """

    def __init__(self, objective: Objective, trace: Trace, local: set[Variable]) -> None:
        self.cost, self._constants = objective
        cut = Cut(trace, local, is_for_cost=True)
        cut.add(self.cost)
        self.rules = cut.rules
        powers = _powers(self.cost, self.rules, trace)
        self.is_mean = powers is not None and powers <= {_CONSTANT, _MEAN}
        # A clip must see an example's gradient at the scale that it has in the whole batch.
        self.is_mean &= not _clips(self.cost)
        for node in nodes_of(self.rules):
            if isinstance(node.op, GradClip) and trace.kind(node.inputs[0]) is Kind.FIXED:
                raise ValueError(
                    f"grad_clip of {path_of(node.inputs[0])} would clip each rank's part of the "
                    "gradient, and not their sum. Clip in a step rule, such as StepClipping."
                )
        self.is_first = pt.scalar(dtype="bool")
        self.wholes: dict[Variable, Variable] = {}
        self.starts: dict[Variable, Variable] = {}

    def parts(self, parameters: Sequence[Variable]) -> list[Variable]:
        """Return this rank's terms of the gradients, and fill `wholes` with what they need."""
        wholes = {x: x.type() for x in self.rules}
        images = dict(wholes)
        (cost,) = clone_with([self.cost], images)
        constants = [images.get(x, x) for x in self._constants]
        passed = [x for x in wholes if x.dtype.startswith("float") and x not in self._constants]
        found = _gradients(cost, [*parameters, *map(wholes.__getitem__, passed)], constants)
        seeds = dict(zip(passed, found[len(parameters) :], strict=True))
        # One cut may lie below another, and known_grads would hide the upper from the lower.
        terms = [
            (disconnected_grad(self._own_part(x, seed)) * x).sum()
            for x, seed in seeds.items()
            if seed is not None
        ]
        below = _gradients(sum(terms, pt.constant(0.0)), parameters, self._constants)
        parts = []
        for parameter, direct, through in zip(parameters, found, below, strict=False):
            part = parameter.zeros_like() if through is None else through
            parts.append(part if direct is None else part + pt.switch(self.is_first, direct, 0))
        # Where only the shape counts, and the examples have no axis, the share's value will do.
        needed = _valued(parts) | {wholes[x] for x in wholes if self.rules[x].way is Way.JOIN}
        self.wholes = {x: whole for x, whole in wholes.items() if whole in needed}
        return clone_with(parts, {whole: x for x, whole in wholes.items() if x not in self.wholes})

    def _own_part(self, x: Variable, seed: Variable) -> Variable:
        way, axis = self.rules[x]
        if way is not Way.JOIN:
            return seed
        start = self.starts[x] = pt.lscalar()
        return seed[(*[slice(None)] * axis, slice(start, start + x.shape[axis]))]


def _gradients(cost: Variable, wrt: Sequence[Variable], constants: Sequence[Variable]) -> list[Any]:
    found = grad(cost, wrt, constants, "ignore", return_disconnected="disconnected")
    return [None if isinstance(x.type, DisconnectedType) else x for x in found]


def _clips(*results: Variable) -> bool:
    return any(
        isinstance(node.op, GradClip) or _clips(*getattr(node.op, "inner_outputs", ()))
        for node in nodes_of(results)
    )


def _valued(results: Sequence[Variable]) -> set[Variable]:
    """Return what ``results`` depend on by more than a shape."""
    found = set(results)
    for node in reversed(nodes_of(results)):
        if not found.isdisjoint(node.outputs) and not isinstance(node.op, Shape | Shape_i):
            fills = isinstance(getattr(node.op, "scalar_op", None), ps.Second)
            found.update(node.inputs[fills:])
    return found


def _powers(cost: Variable, rules: dict[Variable, Rule], trace: Trace) -> _Powers | None:
    found: dict[Variable, _Powers | None] = {}
    for x, rule in rules.items():
        is_count = trace.kind(x) is Kind.COUNT
        is_sum = rule == Rule(Way.FOLD, np.add) and not (is_count and x in trace.uneven)
        found[x] = {(0, 1) if is_count else (1, 0)} if is_sum else None
    for node in nodes_of([cost], rules):
        if trace.kind(node.outputs[0]) is not Kind.FIXED:
            terms = [found.get(x, {_CONSTANT}) for x in node.inputs]
            found.update(dict.fromkeys(node.outputs, _powers_after(node.op, terms)))
    return found.get(cost, {_CONSTANT})


def _powers_after(op: object, inputs: list[_Powers | None]) -> _Powers | None:
    if isinstance(op, CheckAndRaise):
        return inputs[0]
    terms = [x for x in inputs if x is not None]
    if len(terms) < len(inputs):
        return None
    scalar = op.scalar_op if isinstance(op, Elemwise) else None
    if isinstance(op, MakeVector) or isinstance(scalar, ps.Add | ps.Sub):
        return set().union(*terms)
    is_linear = isinstance(op, Sum | DimShuffle | Subtensor)
    if is_linear or isinstance(scalar, ps.Neg | ps.Cast | ps.Identity):
        return terms[0] if all(x == {_CONSTANT} for x in terms[1:]) else None
    if isinstance(scalar, ps.TrueDiv | ps.Reciprocal) and len(terms[-1]) == 1:
        terms[-1] = {(-sums, -count) for sums, count in terms[-1]}
    elif not isinstance(scalar, ps.Mul):
        return None
    product = {_CONSTANT}
    for factor in terms:
        product = {(a + c, b + d) for a, b in product for c, d in factor}
    # Two sums may cancel in their powers, but not in their values.
    return product if all(sums >= 0 for factor in terms for sums, _ in factor) else None

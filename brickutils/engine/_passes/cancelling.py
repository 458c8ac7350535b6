"""Cancelling in the gradient of a logarithm.

That divides by what the logarithm took, and multiplies by it again further on. Once the value has
underflowed, the two must cancel for the result to be a number.
"""

import functools

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.special import Softmax

from brickutils.engine._dtypes import is_real
from brickutils.engine._passes.exponentials import as_scaled, exponent_of
from brickutils.engine._passes.matching import (
    is_plain_addition,
    kind_of,
    number_of,
    operands,
    with_first,
)
from brickutils.engine._types import Variables
from brickutils.engine._versions import WRITES, read_for

# How many operations may lie between a division and the product that cancels it.
_REACH = 12


def cancelled(x: Variable) -> Variable | None:
    """Return the product ``x`` without a factor that it also divides by, if it has one."""
    factors = operands(x, ps.Mul)
    for i, factor in enumerate(factors):
        if kind_of(factor) in (Softmax, ps.Sigmoid, ps.Exp) and is_real(factor):
            others = [*factors[:i], *factors[i + 1 :]]
            if products := _Product(factor).with_one_of(others, (), _REACH):
                return functools.reduce(pt.mul, products)
    return None


class _Product:
    """Moves ``factor`` down a graph that is linear in it, to a division that it cancels.

    A ``path`` lists the operations passed that move entries, from the top down.
    """

    def __init__(self, factor: Variable) -> None:
        self.factor = factor
        self._tried: dict[tuple[Variable, tuple[Apply, ...]], Variable | None] = {}

    def with_one_of(self, xs: Variables, path: tuple[Apply, ...], reach: int) -> Variables:
        """Return ``xs`` with one of them multiplied, or nothing if none cancels."""
        for i, x in enumerate(xs):
            if (product := self.times(x, path, reach)) is not None:
                return [*xs[:i], product, *xs[i + 1 :]]
        return []

    def times(self, x: Variable, path: tuple[Apply, ...], reach: int) -> Variable | None:
        if reach and (x, path) not in self._tried:
            self._tried[x, path] = self._times(x, path, reach - 1) if is_real(x) else None
        return self._tried.get((x, path))

    def _times(self, x: Variable, path: tuple[Apply, ...], reach: int) -> Variable | None:
        kind, node = kind_of(x), x.owner
        if (exponent := exponent_of(self.factor)) is not None and not path:
            if (found := _over_a_sum(x, self.factor)) is not None:
                return found[0] * pt.exp(exponent - found[1])
            if kind is ps.Sigmoid and _are_opposite(node.inputs[0], exponent):
                return pt.sigmoid(exponent)
        if kind is ps.TrueDiv:
            above, below = node.inputs
            if self._is_viewed(below, path):
                return pt.second(below, above)
            product = self.times(above, path, reach)
            return None if product is None else product / below
        if kind in (ps.Mul, ps.Neg):
            products = self.with_one_of(node.inputs, path, reach)
            return node.op(*products) if products else None
        if kind in (ps.Add, ps.Sub):
            return self._distributed(node, [(term, path) for term in node.inputs], reach)
        # From here on entries move, so none of them may stand for several.
        if kind is None or x.broadcastable != self._moved(path).broadcastable:
            return None
        if kind in WRITES and _adds_entry_by_entry(node):
            parts = [(node.inputs[0], path), (node.inputs[1], (*path, node))]
            return self._distributed(node, parts, reach)
        if kind in (DimShuffle, Reshape, SpecifyShape):
            deeper = path if kind is SpecifyShape else (*path, node)
            product = self.times(node.inputs[0], deeper, reach)
            return None if product is None else with_first(node, product)
        return None

    def _distributed(
        self, node: Apply, parts: list[tuple[Variable, tuple[Apply, ...]]], reach: int
    ) -> Variable | None:
        products = [self.times(x, path, reach) for x, path in parts]
        if all(product is None for product in products):
            return None
        for i, (x, path) in enumerate(parts):
            if products[i] is None:
                is_zero = kind_of(x) is ps.Second and number_of(x.owner.inputs[1]) == 0
                products[i] = (
                    x if is_zero and kind_of(node.out) in WRITES else x * self._moved(path)
                )
        return node.op(*products, *node.inputs[len(parts) :])

    def _moved(self, path: tuple[Apply, ...]) -> Variable:
        """Return the factor with its entries where they are at the end of ``path``."""
        x = self.factor
        for node in path:
            if isinstance(node.op, DimShuffle):
                x = x.dimshuffle(_inverse(node))
            elif isinstance(node.op, Reshape):
                source = node.inputs[0]
                x = pt.specify_shape(x.reshape(source.shape, ndim=source.ndim), source.type.shape)
            else:
                x = _read_of(node, x)
        return x

    def _is_viewed(self, x: Variable, path: tuple[Apply, ...]) -> bool:
        """Whether ``x`` is the factor, with its entries where they are at the end of ``path``."""
        for node in reversed(path):
            if (x := _unspecified(x)).owner is None:
                return False
            if isinstance(node.op, DimShuffle):
                fits = kind_of(x) is DimShuffle and list(x.owner.op.new_order) == _inverse(node)
            elif isinstance(node.op, Reshape):
                fits = kind_of(x) is Reshape and x.broadcastable == node.inputs[0].broadcastable
            else:
                read = _read_of(node, node.inputs[0]).owner
                fits = x.owner.op == read.op and x.owner.inputs[1:] == node.inputs[2:]
            if not fits:
                return False
            x = x.owner.inputs[0]
        return _unspecified(x) is self.factor


def _unspecified(x: Variable) -> Variable:
    while kind_of(x) is SpecifyShape:
        x = x.owner.inputs[0]
    return x


def _inverse(node: Apply) -> list[int | str]:
    order = list(node.op.new_order)
    return [order.index(axis) if axis in order else "x" for axis in range(node.inputs[0].ndim)]


def _read_of(write: Apply, x: Variable) -> Variable:
    """Return the entries of ``x`` at the places that ``write`` writes to."""
    return read_for(write.op)(x, *write.inputs[2:])


def _adds_entry_by_entry(write: Apply) -> bool:
    x, values, *_ = write.inputs
    return is_plain_addition(write.op) and values.ndim == _read_of(write, x).ndim


def _are_opposite(a: Variable, b: Variable) -> bool:
    return operands(a, ps.Neg) == [b] or operands(b, ps.Neg) == [a]


def _over_a_sum(x: Variable, term: Variable) -> tuple[Variable, Variable] | None:
    """If ``x`` spreads a quotient by a sum that has ``term``: ``x · exp(shift)``, and the shift."""
    kind, node = kind_of(x), x.owner
    if kind is ps.TrueDiv and (scaled := as_scaled(node.inputs[1])) and term in scaled.terms:
        return node.inputs[0] / scaled.rest, scaled.shift
    if kind is DimShuffle and (found := _over_a_sum(node.inputs[0], term)):
        return node.op(found[0]), node.op(found[1])
    if kind is ps.Second and (found := _over_a_sum(node.inputs[1], term)):
        return pt.second(node.inputs[0], found[0]), found[1]
    return None

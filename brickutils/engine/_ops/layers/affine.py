"""The affine map of the last axis, for inputs with several axes before that."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._dtypes import are_reals
from brickutils.engine._ops.recipes import marked
from brickutils.engine._ops.shortcuts import Shortcut, or_zeros
from brickutils.engine._types import Variables


def affine(x: Variable, weights: Variable, biases: Variable | None = None) -> Variable:
    """Return ``x @ weights + biases``. For a matrix ``x``, those are two nodes already."""
    product = pt.dot(x, weights)
    result, operands = (
        (product, [x, weights]) if biases is None else (product + biases, [x, weights, biases])
    )
    if not all(isinstance(y, Variable) for y in operands) or not are_reals(*operands):
        return result
    ranks = [y.ndim for y in operands]
    fits = (
        ranks[0] > 2
        and ranks[1:] in ([2], [2, 1])
        and not any(y.broadcastable[-1] for y in operands)
    )
    return marked(result, Affine(), operands) if fits else result


def _rows(x: Variable) -> Variable:
    return x.reshape((x.shape[:-1].prod(), x.shape[-1]))


class Affine(Shortcut):
    """``x @ weights``, plus the biases if there are any."""

    __props__ = ()

    def make_node(self, x: Variable, weights: Variable, *biases: Variable) -> Apply:
        shape = *x.type.shape[:-1], weights.type.shape[1]
        return Apply(self, [x, weights, *biases], [pt.tensor(dtype=x.dtype, shape=shape)])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        x, weights, *biases = inputs
        return [sum(biases, pt.dot(x, weights))]

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        x, weights, *_ = node.inputs
        return (weights, 1) if axis == x.ndim - 1 else (x, axis)

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (x, weights, *biases), (slope,) = inputs, or_zeros(cotangents, outputs)
        leading = tuple(range(x.ndim - 1))
        return [
            self(slope, weights.T),
            WeightGradient()(x, slope),
            *(slope.sum(leading) for _ in biases),
        ]


class WeightGradient(Shortcut):
    """The sum, over all axes but the last, of the outer products of two arrays."""

    __props__ = ()

    def make_node(self, x: Variable, slope: Variable) -> Apply:
        shape = x.type.shape[-1], slope.type.shape[-1]
        return Apply(self, [x, slope], [pt.tensor(dtype=x.dtype, shape=shape)])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        return [pt.dot(_rows(inputs[0]).T, _rows(inputs[1]))]

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        return node.inputs[axis], node.inputs[axis].ndim - 1

"""Subtracting the mean and dividing by the deviation, as batch and layer normalization do."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._dtypes import are_reals, as_dtype
from brickutils.engine._ops.recipes import marked
from brickutils.engine._ops.shortcuts import Shortcut, is_only_first, or_zeros
from brickutils.engine._types import Variables


def mark_standardized(
    source: Variable, axes: Sequence[int], epsilon: object, results: Variables
) -> None:
    """Mark ``results``: what was standardized over ``axes``, and perhaps its mean and deviation."""
    kept = [axis for axis in range(source.ndim) if axis not in axes]
    if (
        kept
        and kept[-1] - kept[0] == len(kept) - 1
        and are_reals(source)
        and isinstance(epsilon, float)
    ):
        op = Standardize(kept[0], kept[-1] + 1, results[-1].ndim, epsilon)
        for index, result in enumerate(results):
            marked(result, op, [source], index)


class _OverAxes(Shortcut):
    """The statistics are taken over all axes but ``range(first, last)``.

    They have the last ``rank`` axes, with the size 1 where they were taken.
    """

    __props__ = ("first", "last", "rank", "epsilon")

    def __init__(self, first: int, last: int, rank: int, epsilon: float) -> None:
        self.first, self.last, self.rank, self.epsilon = first, last, rank, epsilon

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        return node.inputs[0], axis + node.inputs[0].ndim - node.outputs[output].ndim

    def _mean(self, x: Variable) -> Variable:
        axes = [axis for axis in range(x.ndim) if not self.first <= axis < self.last]
        return x.mean(axes, keepdims=True).squeeze(tuple(range(x.ndim - self.rank)))


class Standardize(_OverAxes):
    """Gives the standardized array, the mean and the deviation."""

    def make_node(self, x: Variable) -> Apply:
        shape = [n if self.first <= axis < self.last else 1 for axis, n in enumerate(x.type.shape)]
        statistic = pt.TensorType(x.dtype, shape[x.ndim - self.rank :])
        return Apply(self, [x], [x.type(), statistic(), statistic()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        centered = inputs[0] - (mean := self._mean(inputs[0]))
        deviation = pt.sqrt(self._mean(pt.sqr(centered)) + as_dtype(self.epsilon, mean.dtype))
        return [centered / deviation, mean, deviation]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        if not is_only_first(cotangents):
            return super().pullback(inputs, outputs, cotangents)
        gradient = StandardizeGradient(self.first, self.last, self.rank, self.epsilon)
        return [gradient(outputs[0], outputs[2], or_zeros(cotangents[:1], outputs[:1])[0])]


class StandardizeGradient(_OverAxes):
    """Takes the standardized array, the deviation, and the gradient of the former."""

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        result, deviation, slope = inputs
        return [(slope - self._mean(slope) - result * self._mean(slope * result)) / deviation]

"""A cost as a formula of totals, each of which adds up over batches."""

from collections.abc import Callable
from typing import NamedTuple

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Shape

from brickutils.engine._dtypes import as_dtype
from brickutils.graph._means import Means, with_a_row_each
from brickutils.graph._paths import path_of


class Total(NamedTuple):
    """Each batch adds ``weight * value``. No parameter moves the weight."""

    value: Variable
    weight: Variable | None = None


class Totals:
    """Finds the means and the sums in ``cost``.

    Attributes:
        totals: By the float64 inputs that stand for their sums over all batches.
        images: Each mean or sum of one large batch, in terms of those inputs.
    """

    def __init__(self, cost: Variable, is_trained: Callable[[Variable], bool]) -> None:
        self.totals: dict[Variable, Total] = {}
        self.images: dict[Variable, Variable] = {}
        self._cost, self._is_trained = cost, is_trained
        means, todo, seen = Means(cost), [cost], set()
        while todo:
            if (x := todo.pop()) in seen or x not in means.fed:
                continue
            seen.add(x)
            op, inputs = (x.owner.op, x.owner.inputs) if x.owner else (None, [])
            of_scalars = inputs and all(getattr(y, "ndim", 1) == 0 for y in means.fed & {*inputs})
            if x in means.exact:
                image = self._mean(x, means.count_of(x))
            elif isinstance(op, Shape) and x not in means.closed:
                image = self._shape(inputs[0])
            elif of_scalars or x in means.from_means or x in means.closed or x not in means.valued:
                todo += inputs
                continue
            elif isinstance(op, Sum | Dot) and not x.ndim:
                image = self._total(x)
            else:
                raise self._refusal(x)
            self.images[x] = as_dtype(image, x.dtype)

    def _total(self, value: Variable, weight: Variable | None = None) -> Variable:
        self.totals[total := pt.dscalar()] = Total(value, weight)
        return total

    def _mean(self, x: Variable, count: Variable) -> Variable:
        if x.ndim:
            raise self._refusal(x)
        above = self._total(x * count) if self._is_trained(count) else self._total(x, count)
        below = self._total(count)
        return above / pt.switch(pt.eq(below, 0), 1, below)

    def _shape(self, array: Variable) -> Variable:
        """The number of examples adds up, and the sizes of other axes stay."""
        if array not in with_a_row_each(self._cost):
            raise self._refusal(array, "the size of ")
        rows, *others = tuple(array.shape)
        return pt.stack([self._total(rows), *(self._mean(x, pt.constant(1)) for x in others)])

    def _refusal(self, x: Variable, aspect: str = "") -> ValueError:
        what = path_of(x) if x.name or not x.owner else f"the result of {x.owner.op}"
        return ValueError(
            f"accumulate= cannot tell what {aspect}{what}, in the cost, would be on one large "
            "batch. Write the cost as a formula of scalar means or sums over the examples, such "
            "as costs.mean() or (costs * mask).sum() / mask.sum()."
        )

"""Costs. Each takes the targets first, and gives one number for the batch."""

from abc import abstractmethod
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks.applications import application
from brickutils.bricks.base import Brick
from brickutils.engine.dtypes import as_dtype, float_dtype
from brickutils.engine.expressions import categorical_cross_entropy, values_at


class Cost(Brick):
    """The base of all costs."""

    @application
    @abstractmethod
    def apply(self, *args: Any, **kwargs: Any) -> Variable:
        """Return the cost of a batch."""


class CostMatrix(Cost):
    """A cost for each entry, summed over axis 1 and then averaged."""

    @application(outputs=["cost"])
    def apply(self, *args: Any, **kwargs: Any) -> Variable:
        return self.cost_matrix(*args, **kwargs).sum(axis=1).mean()

    @application
    @abstractmethod
    def cost_matrix(self, *args: Any, **kwargs: Any) -> Variable:
        """Return the cost of each entry."""


class BinaryCrossEntropy(CostMatrix):
    """``-y·log(y_hat) - (1 - y)·log(1 - y_hat)``, for probabilities ``y_hat``."""

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        y = as_dtype(y, float_dtype(y_hat))
        return -(y * pt.log(y_hat) + (1 - y) * pt.log(1 - y_hat))


class AbsoluteError(CostMatrix):
    """``|y - y_hat|``."""

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        return abs(as_dtype(y, float_dtype(y_hat)) - y_hat)


class SquaredError(CostMatrix):
    """``(y - y_hat)²``."""

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        return pt.sqr(as_dtype(y, float_dtype(y_hat)) - y_hat)


class CategoricalCrossEntropy(Cost):
    """The mean cross-entropy of probabilities ``y_hat``, against classes or distributions ``y``."""

    @application(outputs=["cost"])
    def apply(self, y: Variable, y_hat: Variable) -> Variable:
        return categorical_cross_entropy(pt.log(y_hat), y).mean()


class MisclassificationRate(Cost):
    """The share of examples whose class is not among the ``top_k`` scores.

    A tie, or a NaN, counts against the true class.
    """

    def __init__(self, top_k: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.top_k = top_k

    @application(outputs=["error_rate"])
    def apply(self, y: Variable, y_hat: Variable) -> Variable:
        beaten = (y_hat < values_at(y_hat, y)[..., None]).sum(axis=-1)
        return as_dtype(y_hat.shape[-1] - beaten > self.top_k, float_dtype(y_hat)).mean()

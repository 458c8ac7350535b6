"""Costs. Each takes the targets first, and gives one number for the batch."""

from abc import abstractmethod
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._labels import Labels, checked_smoothing
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._ops.checks import within_unit_range
from brickutils.engine._ops.entropies import binary_cross_entropy, cross_entropy
from brickutils.engine._ops.layers.classes import values_at
from brickutils.engine._ops.logarithms import log_of
from brickutils.engine._types import TensorLike
from brickutils.graph._paths import path_of


class Cost(Brick):
    """The base of all costs."""

    @application
    @abstractmethod
    def apply(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        """Return the cost of a batch."""


class CostMatrix(Cost):
    """A cost for each entry, summed over axis 1 and then averaged."""

    @application(outputs=["cost"])
    def apply(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        costs = self.cost_matrix(*args, **kwargs)
        if costs.ndim < 2:
            raise ValueError(
                f"{path_of(self)} sums over axis 1, so it needs (batch, features); got rank "
                f"{costs.ndim}. Make columns of both the target and the prediction, with [:, None]."
            )
        return costs.sum(axis=1).mean()

    @application
    @abstractmethod
    def cost_matrix(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        """Return the cost of each entry."""

    def _targets(self, y: TensorLike, y_hat: Variable) -> Variable:
        return self._entry_for_entry(as_dtype(y, float_dtype(y_hat)), y_hat)


class BinaryCrossEntropy(CostMatrix):
    """``-y·log(y_hat) - (1 - y)·log(1 - y_hat)``, for probabilities ``y_hat``.

    If a `Logistic` or a `Softmax` gave those, it is computed from the logits.
    """

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        return binary_cross_entropy(y_hat, self._as_probabilities(self._targets(y, y_hat)))

    def _as_probabilities(self, y: Variable) -> Variable:
        return within_unit_range(
            y,
            f"{path_of(self)}: a target is out of range; they lie from 0 to 1. "
            "Scale them: (y + 1) / 2 for the labels -1 and 1, or y / 255 for pixels",
        )


class AbsoluteError(CostMatrix):
    """``|y - y_hat|``."""

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        return abs(self._targets(y, y_hat) - y_hat)


class SquaredError(CostMatrix):
    """``(y - y_hat)²``."""

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        return pt.sqr(self._targets(y, y_hat) - y_hat)


class CategoricalCrossEntropy(Cost):
    """The mean cross-entropy of probabilities ``y_hat``, against classes or distributions ``y``.

    If a `Softmax` or a `Logistic` gave the probabilities, it is computed from the logits.

    Args:
        ignore_label: Examples with this label, such as -100 for padding, are left out of the mean.
            A batch of nothing else costs 0.
        label_smoothing: The share of each target that is spread evenly over all classes.
    """

    ignore_label: int | None = None
    label_smoothing = 0.0

    def __init__(
        self,
        *args: Any,
        ignore_label: int | None = None,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.ignore_label, self.label_smoothing = ignore_label, checked_smoothing(label_smoothing)

    @application(outputs=["cost"])
    def apply(self, y: Variable, y_hat: Variable) -> Variable:
        labels, logs = Labels(self, y, self.ignore_label), log_of(y_hat)
        targets = self._targets_of_classes(labels.classes, logs)
        return labels.mean(cross_entropy(logs, targets, self.label_smoothing))


class MisclassificationRate(Cost):
    """The share of examples whose class is not among the ``top_k`` scores.

    A tie, or a NaN, counts against the true class. Examples with ``ignore_label`` do not count.
    """

    ignore_label: int | None = None

    def __init__(self, top_k: int = 1, *, ignore_label: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.top_k, self.ignore_label = top_k, ignore_label

    @application(outputs=["error_rate"])
    def apply(self, y: Variable, y_hat: Variable) -> Variable:
        labels = Labels(self, y, self.ignore_label)
        beaten = (y_hat < self._true_scores(labels.classes, y_hat)[..., None]).sum(axis=-1)
        return labels.mean(as_dtype(y_hat.shape[-1] - beaten > self.top_k, float_dtype(y_hat)))

    def _true_scores(self, y: Variable, y_hat: Variable) -> Variable:
        return values_at(y_hat, self._targets_of_classes(y, y_hat))

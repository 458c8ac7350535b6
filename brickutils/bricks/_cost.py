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

    _is_cost = True

    @application
    @abstractmethod
    def apply(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        """Return the cost of a batch."""


class CostMatrix(Cost):
    """A cost for each entry, summed over the features and averaged over the other axes.

    Args:
        *args: The options of every `Brick`, by position.
        feature_axis: The axis to sum over. Axis 1 is right for (batch, features), and for images,
            (batch, channels, rows, columns). Sequences, (time, batch, features), need -1.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    feature_axis = 1

    def __init__(self, *args: Any, feature_axis: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.feature_axis = feature_axis

    @application(outputs=["cost"])
    def apply(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        """Return a scalar, from targets ``y`` and predictions ``y_hat`` of one shape.

        The costs of the entries are summed over the features, and averaged over the batch, and over
        any steps or pixels.
        """
        costs = self.cost_matrix(*args, **kwargs)
        if costs.ndim < 2:
            raise ValueError(
                f"{path_of(self)} sums over the features, so it needs (batch, features); got "
                f"rank {costs.ndim}. Make columns of both the target and the prediction, with "
                "[:, None]."
            )
        axis = self.feature_axis
        if axis not in range(-costs.ndim, costs.ndim):
            raise ValueError(
                f"{path_of(self)} has feature_axis={axis!r}, and got rank {costs.ndim}. "
                f"Choose an axis from 0 to {costs.ndim - 1}."
            )
        return costs.sum(axis=axis).mean()

    @application
    @abstractmethod
    def cost_matrix(self, *args: TensorLike, **kwargs: TensorLike) -> Variable:
        """Return the cost of each entry."""

    def _targets(self, y: TensorLike, y_hat: Variable) -> Variable:
        return self._entry_for_entry(as_dtype(y, float_dtype(y_hat)), y_hat)


class BinaryCrossEntropy(CostMatrix):
    """``-y·log(y_hat) - (1 - y)·log(1 - y_hat)``, for probabilities ``y_hat``.

    ``apply(y, y_hat)`` takes both as (batch, features), sums over the features, and averages over
    the batch. If a `Logistic` or a `Softmax` gave the probabilities, the cost is computed from
    their logits, so it does not overflow.

    Sequences, (time, batch, features), are averaged over time too. Images, (batch, channels, rows,
    columns), are summed over the channels and averaged over the pixels.

    Args:
        *args: The options of every `Brick`, by position.
        feature_axis: The axis to sum over, for any other layout.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        """Return the cost of each entry, in the shape that ``y`` and ``y_hat`` share."""
        return binary_cross_entropy(y_hat, self._as_probabilities(self._targets(y, y_hat)))

    def _as_probabilities(self, y: Variable) -> Variable:
        return within_unit_range(
            y,
            f"{path_of(self)}: a target is out of range; they lie from 0 to 1. "
            "Scale them: (y + 1) / 2 for the labels -1 and 1, or y / 255 for pixels",
        )


class AbsoluteError(CostMatrix):
    """``|y - y_hat|``, summed over the features and averaged over the batch.

    ``apply(y, y_hat)`` takes the targets and the predictions, both (batch, features).

    Sequences, (time, batch, features), are averaged over time too. Images, (batch, channels, rows,
    columns), are summed over the channels and averaged over the pixels.

    Args:
        *args: The options of every `Brick`, by position.
        feature_axis: The axis to sum over, for any other layout.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        """Return the cost of each entry, in the shape that ``y`` and ``y_hat`` share."""
        return abs(self._targets(y, y_hat) - y_hat)


class SquaredError(CostMatrix):
    """``(y - y_hat)²``, summed over the features and averaged over the batch.

    ``apply(y, y_hat)`` takes the targets and the predictions, both (batch, features).

    Sequences, (time, batch, features), are averaged over time too. Images, (batch, channels, rows,
    columns), are summed over the channels and averaged over the pixels.

    Args:
        *args: The options of every `Brick`, by position.
        feature_axis: The axis to sum over, for any other layout.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @application
    def cost_matrix(self, y: Variable, y_hat: Variable) -> Variable:
        """Return the cost of each entry, in the shape that ``y`` and ``y_hat`` share."""
        return pt.sqr(self._targets(y, y_hat) - y_hat)


class CategoricalCrossEntropy(Cost):
    """The mean of ``-log(y_hat[y])``, for probabilities ``y_hat`` and true classes ``y``.

    For targets that are distributions, it is the mean of ``-Σ y·log(y_hat)``. If a `Softmax` or a
    `Logistic` gave the probabilities, the cost is computed from their logits, so it does not
    overflow.

    Args:
        *args: The options of every `Brick`, by position.
        ignore_label: Examples with this label, such as -100 for padding, are left out of the mean.
            A batch of nothing else costs 0. With ``None``, all examples count.
        label_smoothing: The share of each target, from 0 to 1, that is spread evenly over all
            classes.
        **kwargs: The options of every `Brick`, such as ``name``.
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
        """Return a scalar. The targets come first.

        Args:
            y: Integer classes, in the shape of ``y_hat`` without its last axis; or else a
                distribution for each example, in the shape of ``y_hat``.
            y_hat: Probabilities, not logits: (batch, classes), or (time, batch, classes).
        """
        labels, logs = Labels(self, y, self.ignore_label), log_of(y_hat)
        targets = self._targets_of_classes(labels.classes, logs)
        return labels.mean(cross_entropy(logs, targets, self.label_smoothing))


class MisclassificationRate(Cost):
    """The share of examples whose class is not among the ``top_k`` highest scores.

    A tie, or a NaN, counts against the true class.

    Args:
        top_k: How many guesses an example gets. With 1, the result is one minus the accuracy.
        ignore_label: Examples with this label, such as padding, do not count. With ``None``, all
            do.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    ignore_label: int | None = None

    def __init__(self, top_k: int = 1, *, ignore_label: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.top_k, self.ignore_label = top_k, ignore_label

    @application(outputs=["error_rate"])
    def apply(self, y: Variable, y_hat: Variable) -> Variable:
        """Return a scalar, from integer classes ``y`` (batch,) and ``y_hat`` (batch, classes).

        The scores ``y_hat`` may be probabilities or logits, as only their order matters.
        """
        labels = Labels(self, y, self.ignore_label)
        beaten = (y_hat < self._true_scores(labels.classes, y_hat)[..., None]).sum(axis=-1)
        return labels.mean(as_dtype(y_hat.shape[-1] - beaten > self.top_k, float_dtype(y_hat)))

    def _true_scores(self, y: Variable, y_hat: Variable) -> Variable:
        return values_at(y_hat, self._targets_of_classes(y, y_hat))

"""Cross-entropies that keep their value and their gradient where probabilities saturate."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.layers.classes import values_at
from brickutils.engine._ops.logarithms import log_of


def weighted(weights: Variable, values: Variable) -> Variable:
    """Return ``weights * values``, where the weight 0 cancels even an infinity."""
    cancelled = pt.eq(weights, 0) & pt.eq(abs(values), as_dtype(np.inf, values.dtype))
    return weights * pt.switch(cancelled, as_dtype(0, values.dtype), values)


def binary_cross_entropy(probabilities: Variable, targets: Variable) -> Variable:
    """Return the cross-entropy of each entry."""
    of_ones, of_zeros = log_of(probabilities), log_of(probabilities, complement=True)
    return -(weighted(targets, of_ones) + weighted(1 - targets, of_zeros))


def are_distributions(targets: Variable, scores: Variable) -> bool:
    """Whether ``targets`` give a weight to each class of ``scores``, and are no class indices."""
    # A column of labels would broadcast over the classes, and pass for a distribution.
    is_column = targets.type.shape[-1:] == (1,) != scores.type.shape[-1:]
    return targets.ndim == scores.ndim and not is_column


def cross_entropy(
    log_probabilities: Variable, targets: Variable, smoothing: float = 0.0
) -> Variable:
    """Return the cross-entropy over the last axis, against class indices or distributions.

    The share ``smoothing`` of each target is spread evenly over the classes.
    """
    if smoothing:
        even, own = (as_dtype(x, log_probabilities.dtype) for x in (smoothing, 1 - smoothing))
        spread = log_probabilities.sum(axis=-1) / as_dtype(log_probabilities.shape[-1], even.dtype)
        return own * cross_entropy(log_probabilities, targets) - even * spread
    if not are_distributions(targets, log_probabilities):
        return -values_at(log_probabilities, targets)
    return -weighted(as_dtype(targets, log_probabilities.dtype), log_probabilities).sum(axis=-1)

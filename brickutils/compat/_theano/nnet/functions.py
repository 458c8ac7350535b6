"""The activations and costs of ``theano.tensor.nnet``."""

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.compat._theano.tensor.functions import batched_dot
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._ops.entropies import binary_cross_entropy, weighted
from brickutils.engine._ops.layers.classes import values_at
from brickutils.engine._ops.logarithms import log_of
from brickutils.engine._types import Size, TensorLike


def _floats(x: TensorLike) -> Variable:
    x = pt.as_tensor_variable(x)
    return pt.cast(x, float_dtype(x))


def _number(value: TensorLike, like: Variable) -> Variable:
    """Keep a Python number from widening ``like``."""
    is_number = isinstance(value, int | float)
    return as_dtype(value, like.dtype) if is_number else pt.as_tensor_variable(value)


def relu(x: TensorLike, alpha: TensorLike = 0) -> Variable:
    """Return ``x`` where it is positive, and else ``alpha * x``. At 0 the slopes are averaged."""
    x = _floats(x)
    if isinstance(alpha, int | float) and alpha == 0:
        return 0.5 * (x + abs(x))
    alpha = _number(alpha, x)
    return 0.5 * (1 + alpha) * x + 0.5 * (1 - alpha) * abs(x)


def elu(x: TensorLike, alpha: TensorLike = 1) -> Variable:
    """Return ``x`` where it is positive, and else ``alpha * (exp(x) - 1)``."""
    x = _floats(x)
    # The branch that is not taken must not overflow, or its gradient would be NaN.
    return pt.switch(x > 0, x, _number(alpha, x) * pt.expm1(pt.switch(x > 0, 0, x)))


def selu(x: TensorLike) -> Variable:
    """Return the `elu` that is scaled to keep a mean of 0 and a variance of 1."""
    x = _floats(x)
    return _number(1.0507009873554805, x) * elu(x, 1.6732632423543772)


def hard_sigmoid(x: TensorLike) -> Variable:
    """Return ``0.2 * x + 0.5``, clipped to lie between 0 and 1."""
    x = _floats(x)
    return pt.clip(_number(0.2, x) * x + 0.5, 0, 1)


def softsign(x: TensorLike) -> Variable:
    """Return ``x / (1 + |x|)``."""
    x = _floats(x)
    return x / (1 + abs(x))


def _rows(x: TensorLike) -> Variable:
    x = pt.as_tensor_variable(x)
    if x.ndim not in (1, 2) or not x.dtype.startswith("float"):
        raise ValueError(f"The softmax takes a vector or a matrix of floats, not a {x.type}.")
    return pt.shape_padleft(x, 2 - x.ndim)


def softmax(c: TensorLike) -> Variable:
    """Return the softmax of each row. A vector is taken as one row, and gives a matrix."""
    return pt.special.softmax(_rows(c), axis=-1)


def logsoftmax(c: TensorLike) -> Variable:
    return pt.special.log_softmax(_rows(c), axis=-1)


def softmax_with_bias(x: TensorLike, b: TensorLike) -> Variable:
    return softmax(pt.add(x, b))


def binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    """Return the cross-entropy of each entry, given probabilities."""
    output, target = pt.as_tensor_variable(output), pt.as_tensor_variable(target)
    if target.dtype == "bool":
        target = pt.cast(target, "int8")
    return binary_cross_entropy(output, target)


def sigmoid_binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    """Return the cross-entropy of each entry, given logits."""
    return binary_crossentropy(pt.sigmoid(output), target)


def categorical_crossentropy(coding_dist: TensorLike, true_dist: TensorLike) -> Variable:
    """Return the cross-entropy of each row, against distributions or class indices."""
    coding_dist, true_dist = pt.as_tensor_variable(coding_dist), pt.as_tensor_variable(true_dist)
    if true_dist.ndim == coding_dist.ndim:
        return -weighted(true_dist, log_of(coding_dist)).sum(axis=-1)
    return -values_at(log_of(coding_dist), true_dist)


def crossentropy_softmax_1hot(x: TensorLike, y_idx: TensorLike) -> tuple[Variable, Variable]:
    """Return the cross-entropy of each row of logits, and their softmax."""
    return -values_at(logsoftmax(x), pt.as_tensor_variable(y_idx)), softmax(x)


def crossentropy_softmax_1hot_with_bias(
    x: TensorLike, b: TensorLike, y_idx: TensorLike
) -> tuple[Variable, Variable]:
    return crossentropy_softmax_1hot(pt.add(x, b), y_idx)


def h_softmax(
    x: TensorLike,
    batch_size: Size,
    n_outputs: Size,
    n_classes: Size,
    n_outputs_per_class: Size,
    W1: TensorLike,
    b1: TensorLike,
    W2: TensorLike,
    b2: TensorLike,
    target: TensorLike | None = None,
) -> Variable:
    """Return a softmax over classes times one within each: for all outputs, or for ``target``."""
    x, W2, b2 = map(pt.as_tensor_variable, (x, W2, b2))
    of_classes = softmax(pt.dot(x, W1) + b1)
    if target is None:
        within = pt.special.softmax(pt.tensordot(x, W2, [[1], [1]]) + b2, axis=-1)
        return (of_classes[:, :, None] * within).flatten(2)[:, :n_outputs]
    classes, places = divmod(pt.flatten(target), n_outputs_per_class)
    within = softmax(batched_dot(x, W2[classes]) + b2[classes])
    return values_at(of_classes, classes) * values_at(within, places)


def confusion_matrix(actual: Variable, pred: Variable) -> list[Variable]:
    """Count the pairs of labels, true ones by row. Return the counts and the labels' order."""
    if (actual.ndim, pred.ndim) != (1, 1):
        raise ValueError(f"Labels must be vectors; got ranks {actual.ndim} and {pred.ndim}.")
    order = pt.unique(pt.concatenate([actual, pred]))
    rows, columns = (pt.eq(x[:, None], order).astype("int64") for x in (actual, pred))
    return [pt.dot(rows.T, columns), order]

"""The batch normalization of ``theano.tensor.nnet.bn``."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._types import Scalar, TensorLike


def batch_normalization(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    std: TensorLike,
    mode: str = "low_mem",
) -> Variable:
    """Return ``(inputs - mean) * gamma / std + beta``."""
    if mode not in ("low_mem", "high_mem"):
        raise ValueError(f"mode is {mode!r}. Choose 'low_mem' or 'high_mem'.")
    return pt.sub(inputs, mean) * pt.true_div(gamma, std) + beta


def _axes(inputs: Variable, axes: str | Sequence[int], epsilon: float) -> tuple[int, ...]:
    if epsilon < 1e-5:
        raise ValueError(f"epsilon must be at least 1e-5, and is {epsilon}.")
    if isinstance(axes, str):
        named = {"per-activation": (0,), "spatial": (0, *range(2, inputs.ndim))}
        if axes not in named:
            raise ValueError(f"axes is {axes!r}. Give 'per-activation', 'spatial' or numbers.")
        return named[axes]
    if not len(axes) or not all(0 <= axis < inputs.ndim for axis in axes):
        raise ValueError(f"axes must be some of 0 to {inputs.ndim - 1}, and is {axes}.")
    return tuple(map(int, axes))


def _spread(parameter: TensorLike, inputs: Variable, axes: tuple[int, ...]) -> Variable:
    """Let a parameter broadcast over ``axes``, which it has with the size 1 or not at all."""
    parameter = pt.as_tensor_variable(parameter)
    if parameter.ndim == inputs.ndim:
        return pt.specify_broadcastable(parameter, *axes)
    if parameter.ndim != inputs.ndim - len(axes):
        raise ValueError(
            f"{parameter} has {parameter.ndim} axes, and must have {inputs.ndim} as the inputs "
            f"do, or the {inputs.ndim - len(axes)} that are not normalized over."
        )
    return pt.expand_dims(parameter, axes)


def batch_normalization_train(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    axes: str | Sequence[int] = "per-activation",
    epsilon: float = 1e-4,
    running_average_factor: Scalar = 0.1,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
) -> tuple[Variable, ...]:
    """Return the result, the batch's mean and inverse deviation, and any new running values."""
    if (running_mean is None) != (running_var is None):
        raise ValueError("Give both running_mean and running_var, or neither.")
    inputs = pt.as_tensor_variable(inputs)
    axes = _axes(inputs, axes, epsilon)
    mean, var = inputs.mean(axes, keepdims=True), inputs.var(axes, keepdims=True)
    inverse = 1 / pt.sqrt(var + as_dtype(epsilon, var.dtype))
    result = (inputs - mean) * (_spread(gamma, inputs, axes) * inverse)
    result += _spread(beta, inputs, axes)
    if pt.as_tensor_variable(gamma).ndim < inputs.ndim:
        mean, var, inverse = (x.squeeze(axes) for x in (mean, var, inverse))
    if running_mean is None:
        return result, mean, inverse
    count = pt.cast(inputs.size // mean.size, var.dtype)
    rate = as_dtype(running_average_factor, var.dtype)
    estimates = (running_mean, mean), (running_var, var * count / (count - 1))
    return result, mean, inverse, *((1 - rate) * old + rate * new for old, new in estimates)


def batch_normalization_test(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    var: TensorLike,
    axes: str | Sequence[int] = "per-activation",
    epsilon: float = 1e-4,
) -> Variable:
    """Normalize with a given mean and variance."""
    inputs = pt.as_tensor_variable(inputs)
    axes = _axes(inputs, axes, epsilon)
    gamma, beta, mean, var = (_spread(x, inputs, axes) for x in (gamma, beta, mean, var))
    std = pt.sqrt(var + as_dtype(epsilon, var.dtype))
    return batch_normalization(inputs, gamma, beta, mean, std)

"""Step rules that keep steps and parameters within bounds."""

from collections import OrderedDict
from collections.abc import Iterable
from numbers import Real

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.algorithms._buffers import no_parameter
from brickutils.algorithms._rules import StepAndUpdates, StepRule, Steps, hyperparameter, like
from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._ops.expressions import l2_norm, l2_norm_over
from brickutils.engine._types import Scalar, UpdatePairs
from brickutils.graph._paths import path_of


class StepClipping(StepRule):
    """Scales all steps down together where their joint L2 norm is above a threshold.

        step = g · min(1, threshold / ‖g of all parameters‖)

    Put it first in a `CompositeRule` to clip the gradients.

    Args:
        threshold: The largest norm that passes unchanged. ``None`` never clips.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], StepClipping(0.25)).process_batch({})
    >>> print(w.get_value().round(3))
    0.75
    """

    is_limit = True

    def __init__(self, threshold: Scalar | None = None) -> None:
        self.threshold = None if threshold is None else _threshold(threshold)

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        if self.threshold is None or not previous_steps:
            return previous_steps, []
        factor = _shrinkage(l2_norm(previous_steps.values()), self.threshold)
        steps = [(parameter, pt.as_tensor(g)) for parameter, g in previous_steps.items()]
        return OrderedDict((p, g * as_dtype(factor, float_dtype(g))) for p, g in steps), []


class VariableClipping(StepRule):
    """Changes each step so that the parameter's L2 norm after it is at most a threshold.

        new = parameter - g
        step = parameter - new · min(1, threshold / ‖new‖)

    Put it last in a `CompositeRule`, where it sees the finished step.

    Args:
        threshold: The largest norm that a parameter may have.
        axis: The axis or the axes over which each norm is taken; 0 limits the weights into each
            unit of a `Linear`. With ``None``, there is one norm for the whole parameter.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w / 10, [w], VariableClipping(0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.5
    """

    is_limit = True

    def __init__(self, threshold: Scalar, axis: int | Iterable[int] | None = None) -> None:
        self.threshold = _threshold(threshold)
        self.axis = () if axis is None else tuple(axis) if isinstance(axis, Iterable) else (axis,)
        if len(set(self.axis)) < len(self.axis):
            raise ValueError(f"axis names an axis twice: {self.axis}.")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        parameter = _valued(parameter)
        if any(not -parameter.ndim <= axis < parameter.ndim for axis in self.axis):
            raise ValueError(
                f"{path_of(parameter)} has rank {parameter.ndim}, so its norm cannot be over the "
                f"axes {self.axis}. Use Restrict to clip only some parameters."
            )
        (g,) = like(parameter, previous_step)
        after = parameter - g
        norm = l2_norm_over(after, self.axis or None, keepdims=True)
        factor = _shrinkage(norm, self.threshold)
        return pt.switch(factor < 1, parameter - factor * after, g), []


class RemoveNotFinite(StepRule):
    """Replaces a step that has a NaN or an infinity by ``(1 - scaler) · parameter``.

    It belongs before the rules that keep buffers, such as `Adam`: a main loop stops with an error
    once a buffer is not finite.

    Args:
        scaler: What the parameter is multiplied by in that case. With 1 it stays as it was.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w * float("nan"), [w], RemoveNotFinite()).process_batch({})
    >>> print(w.get_value().round(3))
    1.0
    """

    is_limit = True

    def __init__(self, scaler: Scalar = 1) -> None:
        self.scaler = hyperparameter(scaler, "scaler")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        scaler, g = like(parameter, self.scaler, previous_step)
        parameter = _valued(parameter)
        return pt.switch((pt.isnan(g) | pt.isinf(g)).any(), (1 - scaler) * parameter, g), []


def _valued(key: object) -> Variable:
    """Return the parameter that the key of a step is, or stands for as a number."""
    if isinstance(key, Variable):
        return key
    if isinstance(key, Real):
        return as_dtype(float(key), floatx())
    raise no_parameter(key)


def _threshold(value: Scalar) -> Variable:
    if not isinstance(value, Variable) and np.any(np.asarray(value) < 0):
        raise ValueError(f"threshold cannot be negative; got {value}.")
    return hyperparameter(value, "threshold")


def _shrinkage(norm: Variable, threshold: Variable) -> Variable:
    threshold = as_dtype(threshold, norm.dtype)
    return pt.switch(norm <= threshold, 1, threshold / pt.switch(pt.eq(norm, 0), 1, norm))

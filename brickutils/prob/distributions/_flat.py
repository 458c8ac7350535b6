"""The distributions that weigh all their values alike: on an interval, or on one point."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import uniform

from brickutils.engine._dtypes import float_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob._bounds import strictly_inside
from brickutils.prob.distributions._arguments import as_variable
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions._numerics import as_probability, barrier, like, replaced
from brickutils.prob.distributions.shapes import broadcast, broadcast_shapes, shape_of, sum_last


class Uniform(Distribution):
    """An even density from ``low`` to ``high``. As in SciPy, both are in the support.

    Args:
        low: The least value.
        high: The greatest value, which is above ``low``.
        validate_args: See `Distribution`.
    """

    has_rsample = True
    low: Variable
    high: Variable

    def __init__(
        self, low: TensorLike, high: TensorLike, validate_args: bool | None = None
    ) -> None:
        shape = self._set_parameters(low=low, high=high)
        self.arg_constraints = {
            "low": constraints.less_than(self.high),
            "high": constraints.greater_than(self.low),
        }
        super().__init__(shape, validate_args=validate_args)
        self.support = constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Variable:
        return uniform.mean(self.low, self.high)

    @property
    def mode(self) -> Variable:
        return like(np.nan, self.low)

    @property
    def variance(self) -> Variable:
        return uniform.var(self.low, self.high)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape = self._extended_shape(sample_shape)
        draw = get_rng(rng).uniform(shape, self.low, self.high, dtype=self.low.dtype)
        return strictly_inside(draw, self.low, self.high)

    def log_prob(self, value: Any) -> Variable:
        return barrier(self.support.check(value), value) - pt.log(self.high - self.low)

    def cdf(self, value: Any) -> Variable:
        below, above = value < self.low, value > self.high
        share = (pt.switch(below | above, self.low, value) - self.low) / (self.high - self.low)
        return replaced(share, above, 1)

    def icdf(self, value: Any) -> Variable:
        value, width = as_probability(value), self.high - self.low
        return pt.switch(value < 0.5, self.low + value * width, self.high - (1 - value) * width)

    def entropy(self) -> Variable:
        return uniform.entropy(self.low, self.high)


class Delta(Distribution):
    """All the probability on one value.

    Args:
        v: That value. Whole numbers keep their dtype.
        log_density: What `log_prob` gives for it.
        event_dim: How many of the last axes of ``v`` make up one value. The others are the batch.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"v": constraints.real, "log_density": constraints.real}
    has_rsample = True

    def __init__(
        self,
        v: TensorLike,
        log_density: TensorLike = 0.0,
        event_dim: int = 0,
        validate_args: bool | None = None,
    ) -> None:
        self.v = as_variable(v, "v")
        if not 0 <= event_dim <= self.v.ndim:
            raise ValueError(f"event_dim must be from 0 to v.ndim, {self.v.ndim}; got {event_dim}.")
        self.log_density = as_variable(log_density, "log_density", float_dtype(self.v))
        if event_dim:
            self.support = constraints.independent(constraints.real, event_dim)
        shape, split = shape_of(self.v), self.v.ndim - event_dim
        batch_shape = broadcast_shapes(shape[:split], shape_of(self.log_density))
        super().__init__(batch_shape, shape[split:], validate_args)

    @property
    def mean(self) -> Variable:
        return self.v

    mode = mean

    @property
    def variance(self) -> Variable:
        return like(0, self.log_density)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        return broadcast(self.v, self._extended_shape(sample_shape))

    def log_prob(self, value: Any) -> Variable:
        mass = barrier(pt.eq(value, self.v), pt.maximum(value, self.v), self.log_density.dtype)
        return sum_last(mass, len(self.event_shape)) + self.log_density

    def _as_value(self, value: TensorLike) -> Variable:
        dtype = self.v.dtype if self.v.dtype.startswith("float") else None
        return self._fitted(as_variable(value, "value", dtype))

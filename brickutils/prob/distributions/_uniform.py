"""The uniform distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import uniform as formulas

from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.constraints import strictly_inside
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions._numerics import as_probability, barrier, like, replaced


class Uniform(Distribution):
    """An even density from ``low`` to ``high``. As in SciPy, both are in the support."""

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
        return formulas.mean(self.low, self.high)

    @property
    def mode(self) -> Variable:
        return like(np.nan, self.low)

    @property
    def variance(self) -> Variable:
        return formulas.var(self.low, self.high)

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
        return formulas.entropy(self.low, self.high)

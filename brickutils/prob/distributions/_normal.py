"""The normal distribution, and that of its exponential."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import lognormal

from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike
from brickutils.prob import constraints
from brickutils.prob.distributions._family import ExponentialFamily, LocationScale
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    finite_positive,
    like,
    replaced,
    restricted,
)


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian with the mean ``loc`` and the standard deviation ``scale``."""

    _mean_carrier_measure = 0

    @property
    def variance(self) -> Variable:
        return pt.sqr(self.scale)

    @property
    def stddev(self) -> Variable:
        return self.scale

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape = self._extended_shape(sample_shape)
        return get_rng(rng).normal(shape, self.loc, self.scale, dtype=self.loc.dtype)

    def log_prob(self, value: Any) -> Variable:
        standard = (value - self.loc) / self.scale
        return -0.5 * pt.sqr(standard) - (pt.log(self.scale) + like(LOG_SQRT_TAU, value))

    def cdf(self, value: Any) -> Variable:
        return 0.5 * pt.erfc((self.loc - value) / self.scale * like(math.sqrt(0.5), value))

    def icdf(self, value: Any) -> Variable:
        return self.loc - self.scale * like(math.sqrt(2), value) * pt.erfcinv(2 * value)

    def entropy(self) -> Variable:
        return pt.log(self.scale) + like(0.5 + LOG_SQRT_TAU, self.scale)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return self.loc / pt.sqr(self.scale), -0.5 / pt.sqr(self.scale)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        linear, square = natural_params
        return (
            like(LOG_SQRT_TAU, square) - pt.sqr(linear) / (4 * square) - 0.5 * pt.log(-2 * square)
        )


class LogNormal(LocationScale):
    """The distribution of ``exp(x)``, where ``x`` is drawn from ``Normal(loc, scale)``."""

    support = constraints.positive

    @property
    def base_dist(self) -> Normal:
        """The distribution of the logarithm."""
        return Normal(self.loc, self.scale).expand(self.batch_shape)

    @property
    def mean(self) -> Variable:
        return lognormal.mean(self.loc, self.scale)

    @property
    def mode(self) -> Variable:
        return pt.exp(self.loc - pt.sqr(self.scale))

    @property
    def variance(self) -> Variable:
        return pt.expm1(pt.sqr(self.scale)) * pt.exp(2 * self.loc + pt.sqr(self.scale))

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        exponent = self.base_dist.rsample(sample_shape, rng)
        limit = math.log(np.finfo(exponent.dtype).max) - 1
        return finite_positive(pt.exp(replaced(exponent, exponent > like(limit, exponent), limit)))

    def log_prob(self, value: Any) -> Variable:
        inside = (value > 0) & ~pt.isinf(value)
        return restricted(
            lambda x: self.base_dist.log_prob(pt.log(x)) - pt.log(x), value, inside, 1
        )

    def cdf(self, value: Any) -> Variable:
        below = value <= 0
        return replaced(self.base_dist.cdf(pt.log(replaced(value, below, 1))), below, 0)

    def icdf(self, value: Any) -> Variable:
        return pt.exp(self.base_dist.icdf(value))

    def entropy(self) -> Variable:
        return self.base_dist.entropy() + self.loc

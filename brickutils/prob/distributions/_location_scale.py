"""The distributions with a location and a scale: normal, log-normal and Laplace."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import laplace, lognormal

from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._base import Distribution, ExponentialFamily
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    finite_positive,
    like,
    open_uniform,
    replaced,
    restricted,
)


class LocationScale(Distribution):
    """A distribution with ``scale`` and ``loc``, which by default is its mean and its mode."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    has_rsample = True
    loc: Variable
    scale: Variable

    def __init__(
        self, loc: TensorLike, scale: TensorLike, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._set_parameters(loc=loc, scale=scale), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return self.loc

    mode = mean


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian, with a density in proportion to ``exp(-(x - loc)² / (2 · scale²))``.

    Args:
        loc: The mean.
        scale: The standard deviation, not the variance; above 0.
        validate_args: See `Distribution`.
    """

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
        constant = like(LOG_SQRT_TAU, square)
        return constant - pt.sqr(linear) / (4 * square) - 0.5 * pt.log(-2 * square)


class LogNormal(LocationScale):
    """The distribution of ``exp(x)``, where ``x`` is drawn from ``Normal(loc, scale)``.

    Args:
        loc: The mean of the logarithm.
        scale: The standard deviation of the logarithm; above 0.
        validate_args: See `Distribution`.
    """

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
        normal, inside = self.base_dist, (value > 0) & ~pt.isinf(value)
        return restricted(lambda x: normal.log_prob(pt.log(x)) - pt.log(x), value, inside, 1)

    def cdf(self, value: Any) -> Variable:
        below = value <= 0
        return replaced(self.base_dist.cdf(pt.log(replaced(value, below, 1))), below, 0)

    def icdf(self, value: Any) -> Variable:
        return pt.exp(self.base_dist.icdf(value))

    def entropy(self) -> Variable:
        return self.base_dist.entropy() + self.loc


class Laplace(LocationScale):
    """The density ``exp(-|x - loc| / scale) / (2 · scale)``.

    Args:
        loc: The mean, which is also the median.
        scale: The mean distance from it; above 0.
        validate_args: See `Distribution`.
    """

    @property
    def variance(self) -> Variable:
        return laplace.var(self.loc, self.scale)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        uniform = open_uniform(rng, self._extended_shape(sample_shape), self.loc.dtype)
        return self.loc + self.scale * _standard_quantile(uniform)

    def log_prob(self, value: Any) -> Variable:
        return -abs(value - self.loc) / self.scale - pt.log(2 * self.scale)

    def cdf(self, value: Any) -> Variable:
        standard = (value - self.loc) / self.scale
        # Not `abs`, whose gradient is 0 at the centre.
        tail = 0.5 * pt.exp(pt.switch(standard < 0, standard, -standard))
        return pt.switch(standard < 0, tail, 1 - tail)

    def icdf(self, value: Any) -> Variable:
        return self.loc + self.scale * _standard_quantile(value)

    def entropy(self) -> Variable:
        return laplace.entropy(self.loc, self.scale)


def _standard_quantile(probability: Variable) -> Variable:
    lower = probability < 0.5
    depth = pt.log(2 * pt.switch(lower, probability, 1 - probability))
    return pt.switch(lower, depth, -depth)

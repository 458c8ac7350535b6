"""Two relatives of the normal distribution: its positive half, and Student's t."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import beta

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions._gamma import log_gamma_draw
from brickutils.prob.distributions._location_scale import Normal
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    as_probability,
    finite_positive,
    like,
    log_beta,
    replaced,
    restricted,
)


class HalfNormal(Distribution):
    """The distribution of ``|x|``, where ``x`` is drawn from ``Normal(0, scale)``.

    Args:
        scale: The standard deviation of ``x``.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale: Variable

    def __init__(self, scale: TensorLike, validate_args: bool | None = None) -> None:
        super().__init__(self._set_parameters(scale=scale), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return self.scale * like(math.sqrt(2 / math.pi), self.scale)

    @property
    def mode(self) -> Variable:
        return like(0, self.scale)

    @property
    def variance(self) -> Variable:
        return pt.sqr(self.scale) * like(1 - 2 / math.pi, self.scale)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        normal = get_rng(rng).normal(self._extended_shape(sample_shape), dtype=self.scale.dtype)
        return finite_positive(self.scale * abs(normal))

    def log_prob(self, value: Any) -> Variable:
        whole, inside = Normal(0, self.scale, validate_args=False), (value >= 0) & ~pt.isinf(value)
        return restricted(whole.log_prob, value, inside, 0) + like(math.log(2), value)

    def cdf(self, value: Any) -> Variable:
        return pt.erf(replaced(value, value < 0, 0) / self.scale * like(math.sqrt(0.5), value))

    def icdf(self, value: Any) -> Variable:
        return self.scale * like(math.sqrt(2), value) * pt.erfinv(as_probability(value))

    def entropy(self) -> Variable:
        return pt.log(self.scale) + like(0.5 + LOG_SQRT_TAU - math.log(2), self.scale)


class StudentT(Distribution):
    """Student's t, whose tails are the heavier the smaller ``df`` is. At 1 it is Cauchy's.

    Args:
        df: The degrees of freedom. Up to 1 the mean and the variance are NaN, and up to 2 the
            variance is infinite.
        loc: The centre.
        scale: The width, which is less than the standard deviation.
        validate_args: See `Distribution`.
    """

    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    has_rsample = True
    df: Variable
    loc: Variable
    scale: Variable

    def __init__(
        self,
        df: TensorLike,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_parameters(df=df, loc=loc, scale=scale)
        super().__init__(shape, validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return replaced(self.loc, self.df <= 1, np.nan)

    @property
    def mode(self) -> Variable:
        return self.loc

    @property
    def variance(self) -> Variable:
        df = self.df
        finite = pt.sqr(self.scale) * df / replaced(df - 2, df <= 2, 1)
        return replaced(replaced(finite, df <= 2, np.inf), df <= 1, np.nan)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape, half = self._extended_shape(sample_shape), self.df / 2
        log_spread = (pt.log(half) - log_gamma_draw(half, shape, rng)) / 2
        # With very few degrees of freedom, a draw could overflow.
        limit = 0.8 * math.log(np.finfo(half.dtype).max)
        spread = pt.exp(replaced(log_spread, log_spread > like(limit, half), limit))
        return self.loc + self.scale * spread * get_rng(rng).normal(shape, dtype=half.dtype)

    def log_prob(self, value: Any) -> Variable:
        t = (value - self.loc) / (self.scale * pt.sqrt(self.df))
        far = abs(t) > 1e9  # Its square may overflow, and 1 adds nothing to it.
        growth = pt.log1p(pt.sqr(replaced(t, far, 0))) + 2 * pt.log(abs(replaced(t, ~far, 1)))
        return -(self.df + 1) / 2 * growth - _log_normalizer(self.df) - pt.log(self.scale)

    def cdf(self, value: Any) -> Variable:
        df, z = (as_dtype(x, "float64") for x in (self.df, (value - self.loc) / self.scale))
        half, central, near = like(0.5, df), abs(z) < 1e-8, abs(z) < 1
        # Each form loses its digits where the other keeps them, and both their slope at 0.
        inner, outer = pt.sqr(replaced(z, central | ~near, 1)), pt.sqr(replaced(z, near, 1))
        within = pt.betainc(half, df / 2, inner / (df + inner))
        tail = pt.switch(near, 1 - within, pt.betainc(df / 2, half, df / (df + outer))) / 2
        line = half + replaced(z, ~central, 0) * pt.exp(-_log_normalizer(df))
        return as_dtype(pt.switch(central, line, pt.switch(z < 0, tail, 1 - tail)), value.dtype)

    def icdf(self, value: Any) -> Variable:
        df, chance = (as_dtype(x, "float64") for x in (self.df, as_probability(value)))
        half, tails = like(0.5, df), 2 * pt.minimum(chance, 1 - chance)
        inner, outer = beta.ppf(1 - tails, half, df / 2), beta.ppf(tails, df / 2, half)
        odds = pt.switch((tails > 0.01) & (inner < 0.5), inner / (1 - inner), (1 - outer) / outer)
        standard = pt.sign(chance - 0.5) * pt.sqrt(df * odds)
        return self.loc + self.scale * as_dtype(standard, value.dtype)

    def entropy(self) -> Variable:
        far = self.df > 100
        df, r = replaced(self.df, far, 100), 1 / replaced(self.df, ~far, 100)
        usual = (df + 1) / 2 * (pt.psi((df + 1) / 2) - pt.psi(df / 2)) + _log_normalizer(df)
        # The difference above cancels as the distribution nears the normal one.
        series = r * (1 + r * (0.25 - r * (like(1 / 6, r) + r / 8))) + like(0.5 + LOG_SQRT_TAU, r)
        return pt.switch(far, series, usual) + pt.log(self.scale)


def _log_normalizer(df: Variable) -> Variable:
    return pt.log(df) / 2 + log_beta(df / 2, like(0.5, df))

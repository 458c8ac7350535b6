"""The gamma distribution, its simplest case and its ratio, with draws that have a gradient."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor_distributions import beta, exponential, gamma

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike, Variables
from brickutils.prob import constraints
from brickutils.prob._bounds import strictly_inside
from brickutils.prob.distributions._base import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    as_nonnegative,
    as_probability,
    finite_positive,
    like,
    log,
    log1m,
    log_beta,
    log_poisson,
    open_uniform,
    replaced,
    restricted,
    weighted,
    when_large,
)
from brickutils.prob.distributions.shapes import Shape


class Exponential(ExponentialFamily):
    """The density ``rate · exp(-rate · x)``, for ``x ≥ 0``.

    Args:
        rate: One over the mean; above 0.
        validate_args: See `Distribution`.

    >>> from brickutils import function
    >>> function([], Exponential([1.0, 4.0]).mean)()
    array([1.  , 0.25])
    """

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _mean_carrier_measure = 0
    rate: Variable

    def __init__(self, rate: TensorLike, validate_args: bool | None = None) -> None:
        super().__init__(self._set_parameters(rate=rate), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return exponential.mean(self.rate)

    @property
    def mode(self) -> Variable:
        return like(0, self.rate)

    @property
    def variance(self) -> Variable:
        return exponential.var(self.rate)

    @property
    def stddev(self) -> Variable:
        return exponential.std(self.rate)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        uniform = open_uniform(rng, self._extended_shape(sample_shape), self.rate.dtype)
        return finite_positive(-pt.log(uniform) / self.rate)

    def log_prob(self, value: Any) -> Variable:
        inside = (value >= 0) & ~pt.isinf(value)
        return restricted(lambda x: pt.log(self.rate) - self.rate * x, value, inside, 0)

    def cdf(self, value: Any) -> Variable:
        return -pt.expm1(-self.rate * replaced(value, value < 0, 0))

    def icdf(self, value: Any) -> Variable:
        return -pt.log1p(-as_probability(value)) / self.rate

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return (-self.rate,)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return -pt.log(-natural_params[0])


class Gamma(ExponentialFamily):
    """A density in proportion to ``x^(concentration - 1) · exp(-rate · x)``, for ``x ≥ 0``.

    Args:
        concentration: The shape parameter, above 0. The mean is ``concentration / rate``.
        rate: One over the scale; above 0.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _mean_carrier_measure = 0
    _cancels = True
    concentration: Variable
    rate: Variable

    def __init__(
        self, concentration: TensorLike, rate: TensorLike, validate_args: bool | None = None
    ) -> None:
        shape = self._set_parameters(concentration=concentration, rate=rate)
        super().__init__(shape, validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return gamma.mean(self.concentration, self.rate)

    @property
    def mode(self) -> Variable:
        return replaced(self.concentration - 1, self.concentration < 1, 0) / self.rate

    @property
    def variance(self) -> Variable:
        return gamma.var(self.concentration, self.rate)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        logarithm = log_gamma_draw(self.concentration, self._extended_shape(sample_shape), rng)
        return finite_positive(pt.exp(logarithm) / self.rate)

    def log_prob(self, value: Any) -> Variable:
        a, rate = as_nonnegative(self.concentration), self.rate
        normalizer = pt.gammaln(a) - a * pt.log(rate)

        def formula(x: Variable) -> Variable:
            usual = weighted(a - 1, log(x)) - rate * x - normalizer
            return when_large(usual, _gamma_by_series, [a], rate, x)

        return restricted(formula, value, (value >= 0) & ~pt.isinf(value), 1)

    def cdf(self, value: Any) -> Variable:
        below, above = value <= 0, pt.isinf(value) & (value > 0)
        share = pt.gammainc(self.concentration, self.rate * replaced(value, below | above, 1))
        return replaced(replaced(share, below, 0), above, 1)

    def icdf(self, value: Any) -> Variable:
        return as_dtype(gamma.ppf(value, self.concentration, self.rate), value.dtype)

    def entropy(self) -> Variable:
        return standard_entropy(self.concentration) - pt.log(self.rate)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        power, linear = natural_params
        return pt.gammaln(power + 1) - (power + 1) * pt.log(-linear)


def _gamma_by_series(a: Variable, rate: Variable, x: Variable) -> Variable:
    return log_poisson(a, rate * x) + pt.log(a) - pt.log(x)


def standard_entropy(concentration: Variable) -> Variable:
    """Return the entropy at the rate 1: by a series, where the terms of the formula cancel."""
    a, far = concentration, concentration > 200
    r = 1 / replaced(a, ~far, 200)
    series = r * (like(1 / 3, a) + r * (like(1 / 12, a) + r * (like(1 / 90, a) - r / 120)))
    series = like(0.5 + LOG_SQRT_TAU, a) - 0.5 * pt.log(r) - series
    return pt.switch(far, series, gamma.entropy(a, like(1, a)))


def log_gamma_draw(concentration: Variable, shape: Shape, rng: RandomStream | None) -> Variable:
    """Draw the logarithm of a gamma variable of rate 1, with a first derivative.

    The derivative is the implicit one: that with which the draw keeps its quantile.
    """
    rng, fixed = get_rng(rng), disconnected_grad(concentration)
    a = as_dtype(fixed, "float64")
    # Below 1, draws underflow. Gamma(a) is Gamma(a + 1) · U^(1/a), whose logarithm does not.
    shrinkage = replaced(pt.log(rng.uniform(shape, dtype="float64")) / a, a >= 1, 0)
    lifted = pt.switch(a < 1, a + 1, a)
    draw = rng.gamma(shape, lifted, dtype="float64")
    # A central difference, as PyTensor's own gradient of gammainc loops in Python for each entry.
    step = like(1e-4, a) * pt.sqrt(lifted)
    lost = (pt.gammainc(lifted - step, draw) - pt.gammainc(lifted + step, draw)) / (2 * step)
    slope = lost * pt.exp(draw + pt.gammaln(lifted) - lifted * pt.log(draw)) - shrinkage / a
    logarithm = disconnected_grad(as_dtype(pt.log(draw) + shrinkage, fixed.dtype))
    # This is 0, and only carries the gradient.
    carrier = _DifferentiableOnce()(concentration) - fixed
    return logarithm + disconnected_grad(as_dtype(slope, fixed.dtype)) * carrier


class _DifferentiableOnce(ViewOp):
    """An identity whose gradient has none. A second derivative would take the slope as fixed."""

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        return [cotangents[0] + (_NotAgain()(inputs[0]) - disconnected_grad(inputs[0]))]


class _NotAgain(ViewOp):
    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        raise NotImplementedError(
            "A draw from Gamma, Beta, Dirichlet or StudentT has no second derivative by its "
            "concentration. Draw from LogNormal instead, or take differences of the gradient."
        )


class Beta(ExponentialFamily):
    """A density in proportion to ``x^(concentration1 - 1) · (1 - x)^(concentration0 - 1)``.

    Args:
        concentration1: Above 0; it pulls the values towards 1. It is often called α.
        concentration0: Above 0; it pulls them towards 0. It is often called β.
        validate_args: See `Distribution`.
    """

    arg_constraints = dict.fromkeys(["concentration1", "concentration0"], constraints.positive)
    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0
    _cancels = True
    concentration1: Variable
    concentration0: Variable

    def __init__(
        self,
        concentration1: TensorLike,
        concentration0: TensorLike,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_parameters(concentration1=concentration1, concentration0=concentration0)
        super().__init__(shape, validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return beta.mean(self.concentration1, self.concentration0)

    @property
    def mode(self) -> Variable:
        a, b = self.concentration1, self.concentration0
        has_peak = (a > 1) & (b > 1)
        peak = (a - 1) / replaced(a + b - 2, ~has_peak, 1)
        end = replaced(as_dtype(a > b, a.dtype), ~((a > b) | (a < b)), np.nan)
        return pt.switch(has_peak, peak, end)

    @property
    def variance(self) -> Variable:
        return beta.var(self.concentration1, self.concentration0)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        a, b, shape = self.concentration1, self.concentration0, self._extended_shape(sample_shape)
        log_odds = log_gamma_draw(a, shape, rng) - log_gamma_draw(b, shape, rng)
        return strictly_inside(pt.sigmoid(log_odds), 0, 1)

    def log_prob(self, value: Any) -> Variable:
        a, b = as_nonnegative(self.concentration1), as_nonnegative(self.concentration0)

        def formula(x: Variable) -> Variable:
            usual = weighted(a - 1, log(x)) + weighted(b - 1, log1m(x)) - log_beta(a, b)
            return when_large(usual, _beta_by_series, [a, b], x)

        return restricted(formula, value, self.support.check(value), 0.5)

    def cdf(self, value: Any) -> Variable:
        below, above = value <= 0, value >= 1
        inside = replaced(value, below | above, 0.5)
        share = pt.betainc(self.concentration1, self.concentration0, inside)
        return replaced(replaced(share, below, 0), above, 1)

    def icdf(self, value: Any) -> Variable:
        return as_dtype(beta.ppf(value, self.concentration1, self.concentration0), value.dtype)

    def entropy(self) -> Variable:
        a, b = self.concentration1, self.concentration0
        gammas = standard_entropy(a) + standard_entropy(b) - standard_entropy(a + b)
        return gammas - pt.psi(a + b)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return self.concentration1 - 1, self.concentration0 - 1

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return log_beta(natural_params[0] + 1, natural_params[1] + 1)


def _beta_by_series(a: Variable, b: Variable, x: Variable) -> Variable:
    n = a + b
    binomial = log_poisson(a, n * x) + log_poisson(b, n * (1 - x)) - log_poisson(n, n)
    return binomial + pt.log(a / n * b) - pt.log(x) - pt.log1p(-x)

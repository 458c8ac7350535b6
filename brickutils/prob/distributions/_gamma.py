"""The gamma distribution, with draws that have a gradient."""

from typing import Any

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor_distributions import gamma as formulas

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    as_nonnegative,
    finite_positive,
    like,
    log,
    log_poisson,
    replaced,
    restricted,
    weighted,
    when_large,
)
from brickutils.prob.distributions.shapes import Shape


class Gamma(ExponentialFamily):
    """A density in proportion to ``x^(concentration - 1) · exp(-rate · x)``, for ``x ≥ 0``."""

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
        return formulas.mean(self.concentration, self.rate)

    @property
    def mode(self) -> Variable:
        return replaced(self.concentration - 1, self.concentration < 1, 0) / self.rate

    @property
    def variance(self) -> Variable:
        return formulas.var(self.concentration, self.rate)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        logarithm = log_gamma_draw(self.concentration, self._extended_shape(sample_shape), rng)
        return finite_positive(pt.exp(logarithm) / self.rate)

    def log_prob(self, value: Any) -> Variable:
        a, rate = as_nonnegative(self.concentration), self.rate
        normalizer = pt.gammaln(a) - a * pt.log(rate)

        def formula(x: Variable) -> Variable:
            usual = weighted(a - 1, log(x)) - rate * x - normalizer
            return when_large(usual, _log_density_by_series, [a], rate, x)

        return restricted(formula, value, (value >= 0) & ~pt.isinf(value), 1)

    def cdf(self, value: Any) -> Variable:
        below, above = value <= 0, pt.isinf(value) & (value > 0)
        share = pt.gammainc(self.concentration, self.rate * replaced(value, below | above, 1))
        return replaced(replaced(share, below, 0), above, 1)

    def icdf(self, value: Any) -> Variable:
        return as_dtype(formulas.ppf(value, self.concentration, self.rate), value.dtype)

    def entropy(self) -> Variable:
        return standard_entropy(self.concentration) - pt.log(self.rate)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        power, linear = natural_params
        return pt.gammaln(power + 1) - (power + 1) * pt.log(-linear)


def _log_density_by_series(a: Variable, rate: Variable, x: Variable) -> Variable:
    return log_poisson(a, rate * x) + pt.log(a) - pt.log(x)


def standard_entropy(concentration: Variable) -> Variable:
    """Return the entropy at the rate 1: by a series, where the terms of the formula cancel."""
    a, far = concentration, concentration > 200
    r = 1 / replaced(a, ~far, 200)
    series = r * (like(1 / 3, a) + r * (like(1 / 12, a) + r * (like(1 / 90, a) - r / 120)))
    series = like(0.5 + LOG_SQRT_TAU, a) - 0.5 * pt.log(r) - series
    return pt.switch(far, series, formulas.entropy(a, like(1, a)))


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
    # The last term is 0, and only carries the gradient.
    return logarithm + disconnected_grad(as_dtype(slope, fixed.dtype)) * (
        _DifferentiableOnce()(concentration) - fixed
    )


class _DifferentiableOnce(ViewOp):
    """An identity whose gradient has none. A second derivative would take the slope as fixed."""

    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]
    ) -> list[Variable]:
        return [cotangents[0] + (_NotAgain()(inputs[0]) - disconnected_grad(inputs[0]))]


class _NotAgain(ViewOp):
    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]
    ) -> list[Variable]:
        raise NotImplementedError(
            "A draw from Gamma or Beta has no second derivative. Draw from LogNormal instead, or "
            "take differences of the gradient."
        )

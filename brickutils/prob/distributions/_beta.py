"""The beta distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import beta as formulas

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.constraints import strictly_inside
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._gamma import log_gamma_draw, standard_entropy
from brickutils.prob.distributions._numerics import (
    as_nonnegative,
    log,
    log1m,
    log_beta,
    log_poisson,
    replaced,
    restricted,
    weighted,
    when_large,
)


class Beta(ExponentialFamily):
    """A density in proportion to ``x^(concentration1 - 1) · (1 - x)^(concentration0 - 1)``."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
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
        return formulas.mean(self.concentration1, self.concentration0)

    @property
    def mode(self) -> Variable:
        a, b = self.concentration1, self.concentration0
        has_peak = (a > 1) & (b > 1)
        peak = (a - 1) / replaced(a + b - 2, ~has_peak, 1)
        end = replaced(as_dtype(a > b, a.dtype), ~((a > b) | (a < b)), np.nan)
        return pt.switch(has_peak, peak, end)

    @property
    def variance(self) -> Variable:
        return formulas.var(self.concentration1, self.concentration0)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        a, b, shape = self.concentration1, self.concentration0, self._extended_shape(sample_shape)
        log_odds = log_gamma_draw(a, shape, rng) - log_gamma_draw(b, shape, rng)
        return strictly_inside(pt.sigmoid(log_odds), 0, 1)

    def log_prob(self, value: Any) -> Variable:
        a, b = as_nonnegative(self.concentration1), as_nonnegative(self.concentration0)

        def formula(x: Variable) -> Variable:
            usual = weighted(a - 1, log(x)) + weighted(b - 1, log1m(x)) - log_beta(a, b)
            return when_large(usual, _log_density_by_series, [a, b], x)

        return restricted(formula, value, self.support.check(value), 0.5)

    def cdf(self, value: Any) -> Variable:
        below, above = value <= 0, value >= 1
        inside = replaced(value, below | above, 0.5)
        share = pt.betainc(self.concentration1, self.concentration0, inside)
        return replaced(replaced(share, below, 0), above, 1)

    def icdf(self, value: Any) -> Variable:
        return as_dtype(formulas.ppf(value, self.concentration1, self.concentration0), value.dtype)

    def entropy(self) -> Variable:
        a, b = self.concentration1, self.concentration0
        return standard_entropy(a) + standard_entropy(b) - standard_entropy(a + b) - pt.psi(a + b)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return self.concentration1 - 1, self.concentration0 - 1

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return log_beta(natural_params[0] + 1, natural_params[1] + 1)


def _log_density_by_series(a: Variable, b: Variable, x: Variable) -> Variable:
    n = a + b
    binomial = log_poisson(a, n * x) + log_poisson(b, n * (1 - x)) - log_poisson(n, n)
    return binomial + pt.log(a / n * b) - pt.log(x) - pt.log1p(-x)

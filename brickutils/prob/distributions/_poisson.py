"""The Poisson distribution."""

from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor_distributions import poisson as formulas

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    log,
    log_poisson,
    restricted,
    weighted,
    when_large,
)


class Poisson(ExponentialFamily):
    """The mass ``rate^k · exp(-rate) / k!`` on each count ``k``. Draws are floats."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _cancels = True
    rate: Variable

    def __init__(self, rate: TensorLike, validate_args: bool | None = None) -> None:
        super().__init__(self._set_parameters(rate=rate), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return self.rate

    @property
    def mode(self) -> Variable:
        return pt.floor(self.rate)

    @property
    def variance(self) -> Variable:
        return self.rate

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape = self._extended_shape(sample_shape)
        return get_rng(rng).poisson(shape, self.rate, dtype=self.rate.dtype)

    def log_prob(self, value: Any) -> Variable:
        def formula(count: Variable) -> Variable:
            usual = weighted(count, log(self.rate)) - self.rate - pt.gammaln(count + 1)
            return when_large(usual, log_poisson, [count], self.rate)

        return restricted(formula, value, self.support.check(value), 0)

    def cdf(self, value: Any) -> Variable:
        return as_dtype(formulas.cdf(disconnected_grad(pt.floor(value)), self.rate), value.dtype)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return (log(self.rate),)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return pt.exp(natural_params[0])

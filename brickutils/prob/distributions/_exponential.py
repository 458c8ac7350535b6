"""The exponential distribution."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import exponential as formulas

from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    as_probability,
    finite_positive,
    like,
    open_uniform,
    replaced,
    restricted,
)


class Exponential(ExponentialFamily):
    """The density ``rate · exp(-rate · x)``, for ``x ≥ 0``.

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
        return formulas.mean(self.rate)

    @property
    def mode(self) -> Variable:
        return like(0, self.rate)

    @property
    def variance(self) -> Variable:
        return formulas.var(self.rate)

    @property
    def stddev(self) -> Variable:
        return formulas.std(self.rate)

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

"""The Laplace distribution."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor_distributions import laplace as formulas

from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike
from brickutils.prob.distributions._family import LocationScale
from brickutils.prob.distributions._numerics import open_uniform


class Laplace(LocationScale):
    """The density ``exp(-|x - loc| / scale) / (2 · scale)``."""

    @property
    def variance(self) -> Variable:
        return formulas.var(self.loc, self.scale)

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
        return formulas.entropy(self.loc, self.scale)


def _standard_quantile(probability: Variable) -> Variable:
    lower = probability < 0.5
    depth = pt.log(2 * pt.switch(lower, probability, 1 - probability))
    return pt.switch(lower, depth, -depth)

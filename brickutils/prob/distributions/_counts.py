"""The distributions of counts: Bernoulli and Poisson."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor_distributions import poisson

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._arguments import log_from_logits, one_of
from brickutils.prob.distributions._base import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    as_probability,
    barrier,
    log,
    log1m,
    log_poisson,
    replaced,
    restricted,
    weighted,
    when_large,
)


class Bernoulli(ExponentialFamily):
    """1 with the probability ``probs``, or the logistic of ``logits``, and else 0.

    Draws are floats. Any value but 0 and 1 is outside the support, so binarize grey levels.

    Args:
        probs: The chance of a 1, from 0 to 1.
        logits: The log-odds of a 1. Give either these or ``probs``.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0
    probs: Variable
    logits: Variable

    def __init__(
        self,
        probs: TensorLike | None = None,
        logits: TensorLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._set_parameters(**one_of(probs, logits)), validate_args=validate_args)
        self._by_logits = True
        if probs is None:
            self.probs = pt.sigmoid(self.logits)
        elif (log_one := log_from_logits(self.probs)) is not None:
            # In float32, a logistic rounds to 1 from 17 on, and would make a 0 impossible.
            self.logits = log_one - log_from_logits(self.probs, complement=True)
        else:
            self.probs = as_probability(self.probs)
            self.logits, self._by_logits = log(self.probs) - log1m(self.probs), False

    @property
    def mean(self) -> Variable:
        return self.probs

    @property
    def mode(self) -> Variable:
        is_one, is_zero = self.logits > 0, self.logits < 0
        return replaced(as_dtype(is_one, self.probs.dtype), ~(is_one | is_zero), np.nan)

    @property
    def variance(self) -> Variable:
        return self.probs * self._complement

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape = self._extended_shape(sample_shape)
        return get_rng(rng).binomial(shape, p=self.probs, dtype=self.probs.dtype)

    def log_prob(self, value: Any) -> Variable:
        one = pt.eq(value, 1)
        if self._by_logits:
            mass = -pt.softplus(pt.switch(one, -self.logits, self.logits))
        else:
            mass = pt.switch(one, log(self.probs), log1m(self.probs))
        return mass + barrier(self.support.check(value), value)

    def cdf(self, value: Any) -> Variable:
        share = replaced(replaced(self._complement, value < 0, 0), value >= 1, 1)
        return replaced(share, pt.isnan(value), np.nan)

    def entropy(self) -> Variable:
        return -sum(weighted(mass, logarithm) for mass, logarithm in self._masses())

    def enumerate_support(self, expand: bool = True) -> Variable:
        return self._enumerated(as_dtype([0, 1], self.probs.dtype), expand)

    @property
    def _complement(self) -> Variable:
        return pt.sigmoid(-self.logits) if self._by_logits else 1 - self.probs

    def _masses(self) -> list[tuple[Variable, Variable]]:
        """Return the probabilities of 0 and of 1, each with its logarithm."""
        if self._by_logits:
            logarithms = -pt.softplus(self.logits), -pt.softplus(-self.logits)
        else:
            logarithms = log1m(self.probs), log(self.probs)
        return list(zip((self._complement, self.probs), logarithms, strict=True))

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return pt.softplus(natural_params[0])


class Poisson(ExponentialFamily):
    """The mass ``rate^k · exp(-rate) / k!`` on each count ``k``. Draws are floats.

    Args:
        rate: The mean count, which is also the variance; at least 0.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _cancels = True
    rate: Variable

    def __init__(self, rate: TensorLike, validate_args: bool | None = None) -> None:
        super().__init__(self._set_parameters(rate=rate), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Variable:
        return pt.floor(self.rate)

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        shape = self._extended_shape(sample_shape)
        return get_rng(rng).poisson(shape, self.rate, dtype=self.rate.dtype)

    def log_prob(self, value: Any) -> Variable:
        def formula(count: Variable) -> Variable:
            usual = weighted(count, log(self.rate)) - self.rate - pt.gammaln(count + 1)
            return when_large(usual, log_poisson, [count], self.rate)

        return restricted(formula, value, self.support.check(value), 0)

    def cdf(self, value: Any) -> Variable:
        return as_dtype(poisson.cdf(disconnected_grad(pt.floor(value)), self.rate), value.dtype)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return (log(self.rate),)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return pt.exp(natural_params[0])

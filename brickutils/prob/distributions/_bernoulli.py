"""The Bernoulli distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._arguments import log_from_logits, one_of
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._numerics import (
    as_probability,
    barrier,
    log,
    log1m,
    replaced,
    weighted,
)


class Bernoulli(ExponentialFamily):
    """1 with the probability ``probs``, or the logistic of ``logits``, and else 0.

    Draws are floats. Any value but 0 and 1 is outside the support, so binarize grey levels.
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

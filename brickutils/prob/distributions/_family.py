"""Entropy and divergence from natural parameters and a log-normalizer."""

from typing import Any

import pytensor
from pytensor.graph.basic import Variable

from brickutils.prob.distributions._arguments import as_variable
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions.shapes import broadcast, sum_last


class ExponentialFamily(Distribution):
    """A density of the form ``exp(η · t(x) - A(η) + k(x))``.

    A subclass gives ``η`` as `_natural_params`, ``A`` as `_log_normalizer`, and the mean of ``k``
    as `_mean_carrier_measure`. As the gradient of ``A`` is the mean of ``t``, the entropy follows,
    and so does `kl_divergence` within the family.
    """

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Any) -> Variable:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure, from which its entropy would follow")

    def entropy(self) -> Variable:
        """Return ``A(η) - η · ∇A(η) - E[k(x)]``."""
        carrier = self._mean_carrier_measure
        naturals, normalizer, means = self._tangent()
        carrier = as_variable(carrier, "_mean_carrier_measure", normalizer.dtype)
        return normalizer - self._inner(naturals, means) - carrier

    def _divergence_to(self, other: "ExponentialFamily") -> Variable:
        """Return how far ``A`` lies above its tangent, at the parameters of ``other``."""
        naturals, normalizer, means = self._tangent()
        others = other._natural_params
        steps = [theirs - own for theirs, own in zip(others, naturals, strict=True)]
        return other._log_normalizer(*others) - normalizer - self._inner(steps, means)

    def _tangent(self) -> tuple[list[Variable], Variable, list[Variable]]:
        """Return ``η``, ``A(η)`` and ``∇A(η)``."""
        # Full copies, so that each entry has a partial derivative of its own.
        naturals = [broadcast(x, self._extended_shape()).copy() for x in self._natural_params]
        normalizer = self._log_normalizer(*naturals)
        return naturals, normalizer, pytensor.grad(normalizer.sum(), naturals)

    def _inner(self, left: list[Variable], right: list[Variable]) -> Variable:
        products = (a * b for a, b in zip(left, right, strict=True))
        return sum(sum_last(product, len(self.event_shape)) for product in products)

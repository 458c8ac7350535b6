"""What families of distributions share: a location and a scale, or natural parameters."""

import pytensor
from pytensor.graph.basic import Variable

from brickutils.engine._types import TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._arguments import as_variable
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions.shapes import broadcast, sum_last


class LocationScale(Distribution):
    """A distribution with ``scale`` and ``loc``, which by default is its mean and its mode."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    has_rsample = True
    loc: Variable
    scale: Variable

    def __init__(
        self, loc: TensorLike, scale: TensorLike, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._set_parameters(loc=loc, scale=scale), validate_args=validate_args)

    @property
    def mean(self) -> Variable:
        return self.loc

    @property
    def mode(self) -> Variable:
        return self.loc


class ExponentialFamily(Distribution):
    """A density of the form ``exp(η · t(x) - A(η) + k(x))``.

    A subclass gives ``η`` as `_natural_params`, ``A`` as `_log_normalizer`, and the mean of ``k``
    as `_mean_carrier_measure`. As the gradient of ``A`` is the mean of ``t``, the entropy follows,
    and so does `kl_divergence` within the family.
    """

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> TensorLike:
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

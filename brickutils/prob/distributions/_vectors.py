"""Distributions of vectors whose entries depend on each other."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob._bounds import strictly_inside
from brickutils.prob.distributions._arguments import as_variable, common_dtype
from brickutils.prob.distributions._base import Distribution, ExponentialFamily
from brickutils.prob.distributions._gamma import log_gamma_draw, standard_entropy
from brickutils.prob.distributions._numerics import (
    LOG_SQRT_TAU,
    as_nonnegative,
    barrier,
    like,
    log,
    replaced,
    weighted,
)
from brickutils.prob.distributions.shapes import (
    broadcast,
    broadcast_shapes,
    shape_of,
    shown,
    with_known_sizes,
)

_MATRICES = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


class MultivariateNormal(Distribution):
    """The Gaussian over vectors. Give one of the three matrices; the others follow as attributes.

    Args:
        loc: The mean, along the last axis.
        covariance_matrix: Symmetric and positive definite, along the last two axes.
        precision_matrix: The inverse of that.
        scale_tril: Its lower Cholesky factor, which is the quickest.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"loc": constraints.real, **_MATRICES}
    support = constraints.real_vector
    has_rsample = True
    loc: Variable
    covariance_matrix: Variable
    precision_matrix: Variable
    scale_tril: Variable

    def __init__(
        self,
        loc: TensorLike,
        covariance_matrix: TensorLike | None = None,
        precision_matrix: TensorLike | None = None,
        scale_tril: TensorLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrices = zip(_MATRICES, (covariance_matrix, precision_matrix, scale_tril), strict=True)
        if len(given := [(name, x) for name, x in matrices if x is not None]) != 1:
            raise ValueError("Pass one of covariance_matrix=, precision_matrix= and scale_tril=.")
        ((name, matrix),) = given
        self._dtype = dtype = common_dtype(loc, matrix)
        self.loc, matrix = as_variable(loc, "loc", dtype), as_variable(matrix, name, dtype)
        own, square = shape_of(self.loc), shape_of(matrix)
        sizes = {size for size in (*own[-1:], *square[-2:]) if isinstance(size, int)}
        if len(square) < 2 or len(sizes) > 1:
            raise ValueError(
                f"MultivariateNormal needs loc of the shape (..., n) and {name} of (..., n, n); "
                f"got {shown(own)} and {shown(square)}."
            )
        size = next(iter(sizes), square[-1])
        setattr(self, name, with_known_sizes(matrix, (*square[:-2], size, size)))
        super().__init__(broadcast_shapes(own[:-1], square[:-2]), (size,), validate_args)
        self._derive_matrices(name)

    def _derive_matrices(self, name: str) -> None:
        matrix = getattr(self, name)
        if name == "precision_matrix":
            # Backwards, the factor of the inverse is the inverse of the factor, transposed.
            self._whitening = _cholesky(matrix[..., ::-1, ::-1])[..., ::-1, ::-1].mT
            self.scale_tril = _inverse(self._whitening)
        else:
            self.scale_tril = pt.tril(matrix) if name == "scale_tril" else _cholesky(matrix)
            self._whitening = _inverse(self.scale_tril)
        vars(self).setdefault("covariance_matrix", self.scale_tril @ self.scale_tril.mT)
        vars(self).setdefault("precision_matrix", self._whitening.mT @ self._whitening)

    @property
    def mean(self) -> Variable:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Variable:
        return pt.sqr(self.scale_tril).sum(axis=-1)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        normal = get_rng(rng).normal(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + _times(self.scale_tril, normal)

    def log_prob(self, value: Any) -> Variable:
        squares = pt.sqr(_times(self._whitening, value - self.loc)).sum(axis=-1)
        return -squares / 2 - self._log_normalizer()

    def entropy(self) -> Variable:
        return self._log_normalizer() + as_dtype(self.event_shape[0], self.loc.dtype) / 2

    def _log_normalizer(self) -> Variable:
        identity = pt.eye(self.event_shape[0], dtype=self.loc.dtype)
        diagonal = (self.scale_tril * identity).sum(axis=-1)
        return (pt.log(diagonal) + like(LOG_SQRT_TAU, diagonal)).sum(axis=-1)

    def _divergence_to(self, other: "MultivariateNormal") -> Variable:
        spread = pt.sqr(other._whitening @ self.scale_tril).sum(axis=(-2, -1))
        return spread / 2 - other.log_prob(self.mean) - self.entropy()


def _cholesky(matrix: Variable) -> Variable:
    # Then both triangles get the same gradient, and a step keeps the matrix symmetric.
    return pt.linalg.cholesky((matrix + matrix.mT) / 2)


def _inverse(lower: Variable) -> Variable:
    identity = pt.eye(shape_of(lower)[-1], dtype=lower.dtype)
    inverse = pt.linalg.solve_triangular(lower, identity, lower=True, b_ndim=2, check_finite=False)
    return with_known_sizes(inverse, shape_of(lower))


def _times(matrix: Variable, vectors: Variable) -> Variable:
    """Multiply each of ``vectors``; by one product, where they share the matrix."""
    product = vectors @ matrix.mT if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]
    return broadcast(product, shape_of(vectors))


class Dirichlet(ExponentialFamily):
    """A density on the simplex, in proportion to the product of ``x^(concentration - 1)``.

    Args:
        concentration: Positive numbers, one for each class along the last axis.
        validate_args: See `Distribution`.
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.simplex
    has_rsample = True
    _cancels = True
    concentration: Variable

    def __init__(self, concentration: TensorLike, validate_args: bool | None = None) -> None:
        if not (shape := self._set_parameters(concentration=concentration)):
            raise ValueError("Dirichlet needs a concentration for each class, as in np.ones(3).")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Variable:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    @property
    def mode(self) -> Variable:
        excess = replaced(self.concentration - 1, self.concentration < 1, 0)
        total = excess.sum(axis=-1, keepdims=True)
        return replaced(excess / replaced(total, total <= 0, 1), total <= 0, np.nan)

    @property
    def variance(self) -> Variable:
        return self.mean * (1 - self.mean) / (self.concentration.sum(axis=-1, keepdims=True) + 1)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        logarithms = log_gamma_draw(self.concentration, self._extended_shape(sample_shape), rng)
        return strictly_inside(self.support.constrain(logarithms), 0, 1)

    def log_prob(self, value: Any) -> Variable:
        inside = self.support.check(value)
        a = as_dtype(as_nonnegative(self.concentration), "float64")
        x = as_dtype(replaced(value, ~inside[..., None], 1), "float64")
        # Large concentrations would multiply the rounding error of the sum.
        x = x / disconnected_grad(x.sum(axis=-1, keepdims=True))
        density = weighted(a - 1, log(x)).sum(axis=-1) - _log_beta(a)
        return as_dtype(density, value.dtype) + barrier(inside, abs(value).sum(axis=-1))

    def entropy(self) -> Variable:
        a, total = self.concentration, self.concentration.sum(axis=-1)
        free = as_dtype(self.event_shape[0] - 1, a.dtype)
        return standard_entropy(a).sum(axis=-1) - standard_entropy(total) - free * pt.psi(total)

    @property
    def _natural_params(self) -> tuple[Variable, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *natural_params: Variable) -> Variable:
        return _log_beta(natural_params[0])


def _log_beta(a: Variable) -> Variable:
    return pt.gammaln(a).sum(axis=-1) - pt.gammaln(a.sum(axis=-1))

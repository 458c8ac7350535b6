"""Sets of values, and for the continuous ones a smooth map onto them from the real numbers."""

from typing import Any, SupportsIndex

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant, Variable

from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._types import TensorLike
from brickutils.prob._bounds import strictly_inside

__all__ = [
    "Constraint", "boolean", "greater_than", "independent", "integer_interval", "interval",
    "less_than", "lower_cholesky", "nonnegative", "nonnegative_integer", "positive",
    "positive_definite", "real", "real_vector", "simplex", "unit_interval",
]  # fmt: skip


class Constraint:
    """A set of values. Methods take variables, numbers or arrays, and return variables.

    Attributes:
        event_dim: The number of last axes that make up one value.
        is_discrete: Whether the values are whole numbers, onto which nothing maps smoothly.
    """

    event_dim: int = 0
    is_discrete: bool = False
    _name: str | None = None
    # The attributes that hold the constructor's arguments.
    _arguments: tuple[str, ...] = ()

    def check(self, x: TensorLike) -> Variable:
        """Return whether each value of ``x`` is in the set. NaN is not."""
        raise NotImplementedError(f"{self} has no check.")

    def feasible_like(self, x: TensorLike) -> Variable:
        """Return a value inside the set that has the dtype of ``x``, and broadcasts against it."""
        x = _variable(x)
        origin = pt.zeros_like(x, float_dtype(x)) if self.event_dim else as_dtype(0, float_dtype(x))
        inside = self.constrain(origin)
        return as_dtype(inside if x.dtype == inside.dtype else pt.ceil(inside), x.dtype)

    def constrain(self, u: TensorLike) -> Variable:
        """Map real numbers into the set."""
        raise NotImplementedError(f"Nothing maps the real numbers smoothly onto {self}.")

    def unconstrain(self, x: TensorLike) -> Variable:
        """Return real numbers that `constrain` maps to ``x``."""
        raise NotImplementedError(f"Nothing maps {self} smoothly onto the real numbers.")

    def log_jacobian(self, u: TensorLike) -> Variable:
        """Return ``log |dx/du|`` for each entry, where ``x = constrain(u)``."""
        raise NotImplementedError(f"{self} has no Jacobian for single entries.")

    def __repr__(self) -> str:
        values = [getattr(self, name) for name in self._arguments]
        arguments = ", ".join(str(x.data if isinstance(x, Constant) else x) for x in values)
        return self._name or f"{type(self).__name__}({arguments})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # Users tell the named ones by identity.
        return (_by_name, (self._name,)) if self._name else super().__reduce_ex__(protocol)


class _Real(Constraint):
    def check(self, x: TensorLike) -> Variable:
        return ~pt.isnan(_real(x))

    def constrain(self, u: TensorLike) -> Variable:
        return _real(u)

    def unconstrain(self, x: TensorLike) -> Variable:
        return _real(x)

    def log_jacobian(self, u: TensorLike) -> Variable:
        return pt.zeros_like(_real(u))


class greater_than(Constraint):
    """The numbers above ``low``, reached as ``low + exp(u)``.

    Args:
        low: The bound, which is itself left out: a number, an array or a variable.
    """

    _arguments = ("low",)

    def __init__(self, low: TensorLike) -> None:
        self.low = low

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        return x > as_dtype(self.low, x.dtype)

    def feasible_like(self, x: TensorLike) -> Variable:
        x = _variable(x)
        low = as_dtype(self.low, float_dtype(x))
        return as_dtype(low + abs(low) + 1, x.dtype)

    def constrain(self, u: TensorLike) -> Variable:
        excess = pt.exp(_real(u))
        if _is_zero(self.low):
            return excess
        low = as_dtype(self.low, excess.dtype)
        return strictly_inside(low + excess, low)

    def unconstrain(self, x: TensorLike) -> Variable:
        x = _real(x)
        return pt.log(x if _is_zero(self.low) else x - as_dtype(self.low, x.dtype))

    def log_jacobian(self, u: TensorLike) -> Variable:
        return _real(u)


class _AtLeast(greater_than):
    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        return x >= as_dtype(self.low, x.dtype)


class less_than(Constraint):
    """The numbers below ``high``, reached as ``high - exp(u)``.

    Args:
        high: The bound, which is itself left out: a number, an array or a variable.
    """

    _arguments = ("high",)

    def __init__(self, high: TensorLike) -> None:
        self.high = high

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        return x < as_dtype(self.high, x.dtype)

    def feasible_like(self, x: TensorLike) -> Variable:
        x = _variable(x)
        high = as_dtype(self.high, float_dtype(x))
        return as_dtype(high - abs(high) - 1, x.dtype)

    def constrain(self, u: TensorLike) -> Variable:
        u = _real(u)
        high = as_dtype(self.high, u.dtype)
        return strictly_inside(high - pt.exp(u), high=high)

    def unconstrain(self, x: TensorLike) -> Variable:
        x = _real(x)
        return pt.log(as_dtype(self.high, x.dtype) - x)

    def log_jacobian(self, u: TensorLike) -> Variable:
        return _real(u)


class _Bounded(Constraint):
    _arguments = ("low", "high")

    def __init__(self, low: TensorLike, high: TensorLike) -> None:
        symbolic = isinstance(low, Variable) or isinstance(high, Variable)
        if not symbolic and np.any(np.asarray(low) > np.asarray(high)):
            raise ValueError(f"low must not exceed high; got low={low} and high={high}.")
        self.low, self.high = low, high

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        low, high = self._bounds(x)
        return (x >= low) & (x <= high)

    def _bounds(self, x: Variable) -> tuple[Variable, Variable]:
        return as_dtype(self.low, x.dtype), as_dtype(self.high, x.dtype)


class interval(_Bounded):
    """The numbers from ``low`` to ``high``, both included, reached by a scaled logistic.

    Args:
        low: The least value: a number, an array or a variable.
        high: The greatest value, which is not below ``low``.
    """

    def constrain(self, u: TensorLike) -> Variable:
        u = _real(u)
        low, high = self._bounds(u)
        return strictly_inside(low + (high - low) * pt.sigmoid(u), low, high)

    def unconstrain(self, x: TensorLike) -> Variable:
        x = _real(x)
        low, high = self._bounds(x)
        return pt.log(x - low) - pt.log(high - x)

    def log_jacobian(self, u: TensorLike) -> Variable:
        u = _real(u)
        low, high = self._bounds(u)
        return pt.log(high - low) - pt.softplus(u) - pt.softplus(-u)


class integer_interval(_Bounded):
    """The whole numbers from ``low`` to ``high``, both included.

    Args:
        low: The least value: a number, an array or a variable.
        high: The greatest value, which is not below ``low``.
    """

    is_discrete = True

    def check(self, x: TensorLike) -> Variable:
        x = _variable(x)
        if x.dtype.startswith("float"):
            return super().check(x) & pt.eq(x, pt.floor(x))
        return (x >= self.low) & (x <= self.high)

    def feasible_like(self, x: TensorLike) -> Variable:
        return as_dtype(self.low, _variable(x).dtype)


class _Boolean(integer_interval):
    def check(self, x: TensorLike) -> Variable:
        x = _variable(x)
        return pt.eq(x, 0) | pt.eq(x, 1)


class _Count(Constraint):
    is_discrete = True

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        return (x >= 0) & pt.eq(x, pt.floor(x)) & ~pt.isinf(x)

    def feasible_like(self, x: TensorLike) -> Variable:
        return as_dtype(0, _variable(x).dtype)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        slack = as_dtype(max(1e-6, 100 * np.finfo(x.dtype).eps), x.dtype)
        return (x >= 0).all(axis=-1) & (abs(x.sum(axis=-1) - 1) < slack)

    def constrain(self, u: TensorLike) -> Variable:
        u = _real(u)
        weights = pt.exp(u - disconnected_grad(u.max(axis=-1, keepdims=True)))
        return weights / weights.sum(axis=-1, keepdims=True)

    def unconstrain(self, x: TensorLike) -> Variable:
        return pt.log(_real(x))


class independent(Constraint):
    """Arrays whose last ``n`` axes hold values of ``base``, and count as one value.

    Args:
        base: The constraint that each entry meets, such as ``positive``.
        n: How many more of the last axes make up one value.
    """

    _arguments = ("base_constraint", "reinterpreted_batch_ndims")

    def __init__(self, base: Constraint, n: int) -> None:
        if not isinstance(base, Constraint) or n < 0:
            raise ValueError(
                f"independent takes a constraint and a count of axes; got {base}, {n}."
            )
        self.base_constraint, self.reinterpreted_batch_ndims = base, n
        self.event_dim, self.is_discrete = base.event_dim + n, base.is_discrete

    def check(self, x: TensorLike) -> Variable:
        holds = self.base_constraint.check(x)
        axes = tuple(range(-min(self.reinterpreted_batch_ndims, holds.ndim), 0))
        return holds.all(axis=axes) if axes else holds

    def feasible_like(self, x: TensorLike) -> Variable:
        return self.base_constraint.feasible_like(x)

    def constrain(self, u: TensorLike) -> Variable:
        return self.base_constraint.constrain(u)

    def unconstrain(self, x: TensorLike) -> Variable:
        return self.base_constraint.unconstrain(x)

    def log_jacobian(self, u: TensorLike) -> Variable:
        return self.base_constraint.log_jacobian(u)


class _LowerCholesky(Constraint):
    """Lower triangular matrices with a positive diagonal, which is reached as ``exp(u)``."""

    event_dim = 2

    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        return pt.switch(_on_diagonal(x), x > 0, pt.eq(x, pt.tril(x))).all(axis=(-2, -1))

    def constrain(self, u: TensorLike) -> Variable:
        u = _real(u)
        return pt.switch(_on_diagonal(u), pt.exp(u * _on_diagonal(u)), pt.tril(u))

    def unconstrain(self, x: TensorLike) -> Variable:
        x = _real(x)
        return pt.tril(x, -1) + pt.log(pt.switch(_on_diagonal(x), x, as_dtype(1, x.dtype)))


class _PositiveDefinite(_LowerCholesky):
    def check(self, x: TensorLike) -> Variable:
        x = _real(x)
        slack = as_dtype(np.finfo(x.dtype).eps ** 0.5, x.dtype) * abs(x).max((-2, -1), True)
        is_symmetric = (abs(x - x.mT) <= slack).all(axis=(-2, -1))
        return is_symmetric & super().check(pt.linalg.cholesky(x))

    def constrain(self, u: TensorLike) -> Variable:
        factor = super().constrain(u)
        return factor @ factor.mT

    def unconstrain(self, x: TensorLike) -> Variable:
        return super().unconstrain(pt.linalg.cholesky(_real(x)))


def _on_diagonal(x: Variable) -> Variable:
    return pt.eq(pt.arange(x.shape[-2])[:, None], pt.arange(x.shape[-1]))


def _variable(x: TensorLike) -> Variable:
    if isinstance(x, Variable):
        return x
    array = np.asarray(x)
    return as_dtype(array, array.dtype.name if array.dtype.kind in "biu" else floatx())


def _real(x: TensorLike) -> Variable:
    return as_dtype(x, float_dtype(x) if isinstance(x, Variable) else floatx())


def _is_zero(bound: TensorLike) -> bool:
    return isinstance(bound, int | float) and bound == 0


def _named(name: str, constraint: Constraint) -> Constraint:
    constraint._name = name
    return constraint


def _by_name(name: str) -> Constraint:
    return globals()[name]


real = _named("real", _Real())
"""Any number."""
real_vector = _named("real_vector", independent(real, 1))
"""Vectors of any numbers, along the last axis."""
positive = _named("positive", greater_than(0))
"""The numbers above 0."""
nonnegative = _named("nonnegative", _AtLeast(0))
"""The numbers from 0 up."""
unit_interval = _named("unit_interval", interval(0, 1))
"""The numbers from 0 to 1."""
simplex = _named("simplex", _Simplex())
"""Vectors of probabilities that sum to 1, along the last axis."""
boolean = _named("boolean", _Boolean(0, 1))
"""0 and 1."""
nonnegative_integer = _named("nonnegative_integer", _Count())
"""The whole numbers from 0 up."""
lower_cholesky = _named("lower_cholesky", _LowerCholesky())
"""Lower triangular matrices with a positive diagonal, along the last two axes."""
positive_definite = _named("positive_definite", _PositiveDefinite())
"""Symmetric and positive definite matrices, along the last two axes."""

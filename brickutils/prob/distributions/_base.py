"""What all distributions share, batch axes that become event axes, and exponential families."""

import copy
from typing import Any, Self

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad, grad
from pytensor.graph.basic import Variable

from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.constraints import Constraint
from brickutils.prob.distributions._arguments import (
    as_variable,
    check_constant,
    checked,
    common_dtype,
    complete_methods,
)
from brickutils.prob.distributions.shapes import (
    Shape,
    as_shape,
    broadcast,
    broadcast_shapes,
    shape_of,
    shown,
    sum_last,
)


class Distribution:
    """A batch of independent distributions, whose methods return variables.

    A subclass sets its parameters, calls this ``__init__``, and defines the methods that it can.
    Those receive variables, a shape as a tuple, and a stream; their results are broadcast to the
    batch shape. So `expand` and ``validate_args`` need no code there.

    Args:
        batch_shape: The axes along which entries are independent.
        event_shape: The axes of one value.
        validate_args: Raise ``ValueError`` for a parameter or a value that is out of range: at
            once for a constant, and otherwise when the graph runs. By default, only parameters
            that are constants are checked.

    Attributes:
        support: The values that a draw can take.
        arg_constraints: The values that each parameter can take, by its name.
        has_rsample: Whether there is an `rsample`.
        has_enumerate_support: Whether there is an `enumerate_support`.
    """

    support: Constraint = constraints.real
    arg_constraints: dict[str, Constraint] = {}
    has_rsample: bool = False
    has_enumerate_support: bool = False

    _validate_args: bool = False
    # Whether its divergences are differences of log-gammas, of which float32 may leave no digit.
    _cancels: bool = False
    _dtype: str | None = None
    _unexpanded: "Distribution | None" = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        complete_methods(cls)

    def __init__(
        self,
        batch_shape: ShapeLike = (),
        event_shape: ShapeLike = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape = as_shape(batch_shape, "batch_shape")
        self._event_shape = as_shape(event_shape, "event_shape")
        self._validate_args = bool(validate_args)
        for name, allowed in self.arg_constraints.items():
            if name not in vars(self):
                continue
            value, message = vars(self)[name], f"{type(self).__name__}: {name} must be in {allowed}"
            if validate_args:
                value = as_variable(value, name)
                vars(self)[name] = checked(value, allowed.check(value), message)
            elif validate_args is None:
                check_constant(value, allowed, message)

    @property
    def batch_shape(self) -> Shape:
        """The sizes of the independent axes: ints where known, and else symbolic."""
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        """The sizes of the axes of one value."""
        return self._event_shape

    @property
    def mean(self) -> Variable:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Variable:
        """The most likely value. NaN, where none stands out."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Variable:
        """The variance of each entry."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Variable:
        """The standard deviation of each entry."""
        return pt.sqrt(self.variance)

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        """Draw in the shape ``sample_shape + batch_shape + event_shape``, with no gradient.

        ``rng`` is a `RandomStream`. Without one, the draw has a new stream of its own.
        """
        return disconnected_grad(self.rsample(sample_shape, rng))

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        """Draw as `sample` does, but so that gradients reach the parameters."""
        raise self._lacks("rsample, as its draws have no gradient. Use sample")

    def log_prob(self, value: TensorLike) -> Variable:
        """Return the log of the density or mass; outside the support, minus infinity."""
        raise self._lacks("log_prob")

    def cdf(self, value: TensorLike) -> Variable:
        """Return the probability of a draw up to ``value``."""
        raise self._lacks("cdf")

    def icdf(self, value: TensorLike) -> Variable:
        """Return the point at which `cdf` reaches ``value``."""
        raise self._lacks("icdf")

    def entropy(self) -> Variable:
        """Return the entropy, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Variable:
        """Return the exponential of the entropy."""
        return pt.exp(self.entropy())

    def enumerate_support(self, expand: bool = True) -> Variable:
        """Return all values along a new first axis. Unless ``expand``, batch axes have size 1."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: ShapeLike) -> Self:
        """Return a copy with a larger batch shape. Its parameters keep their own shapes."""
        wanted, own = as_shape(batch_shape, "batch_shape"), self.batch_shape
        pairs = zip(reversed(own), reversed(wanted), strict=False)
        known = [(old, new) for old, new in pairs if isinstance(old, int) and isinstance(new, int)]
        if len(wanted) < len(own) or any(old not in (1, new) for old, new in known):
            raise ValueError(
                f"The batch shape {shown(own)} does not expand to {shown(wanted)}: "
                "only axes of size 1 can grow, and new axes go in front."
            )
        expanded = copy.copy(self)
        expanded._batch_shape = broadcast_shapes(own, wanted)
        expanded._unexpanded = self._unexpanded or self
        return expanded

    def to_event(self, n: int | None = None) -> "Distribution":
        """Count the last ``n`` batch axes, or else all of them, as axes of one value."""
        n = len(self.batch_shape) if n is None else n
        return Independent(self, n) if n else self

    def __repr__(self) -> str:
        shapes = f"batch_shape={shown(self.batch_shape)}, event_shape={shown(self.event_shape)}"
        return f"{type(self).__name__}({shapes})"

    def _widened(self) -> Self:
        """Return a copy whose parameters, and so its results, are in float64."""
        wide = copy.copy(self)
        wide._dtype = "float64"
        for name in self.arg_constraints:
            vars(wide)[name] = as_variable(vars(self)[name], name, "float64")
        return wide

    def _extended_shape(self, sample_shape: ShapeLike = ()) -> Shape:
        """Return the shape of a draw."""
        return (*as_shape(sample_shape, "sample_shape"), *self.batch_shape, *self.event_shape)

    def _set_parameters(self, **given: TensorLike) -> Shape:
        """Keep ``given`` as attributes of one float type, and return their common shape."""
        self._dtype = common_dtype(*given.values())
        values = {name: as_variable(value, name, self._dtype) for name, value in given.items()}
        vars(self).update(values)
        try:
            return broadcast_shapes(*map(shape_of, values.values()))
        except ValueError as error:
            raise ValueError(f"{type(self).__name__}({', '.join(given)}): {error}") from None

    def _as_value(self, value: TensorLike) -> Variable:
        """Return the argument of `log_prob`, `cdf` or `icdf` as the formulas want it."""
        value = as_variable(value, "value", self._dtype)
        return value if self._dtype is None else self._fitted(value)

    def _fitted(self, value: Variable) -> Variable:
        """Check the shape of ``value``, and give it all the axes of an event."""
        try:
            broadcast_shapes(shape_of(value), self._extended_shape())
        except ValueError as error:
            raise ValueError(f"The value does not fit {self}. {error}") from None
        return broadcast(value, self.event_shape)

    def _enumerated(self, values: Variable, expand: bool) -> Variable:
        values = pt.shape_padright(values, len(self.batch_shape))
        return broadcast(values, self.batch_shape) if expand else values

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {method}.")


class Independent(Distribution):
    """A distribution whose last batch axes count as axes of one value; see `to_event`.

    Args:
        base_distribution: The distribution of the single entries.
        reinterpreted_batch_ndims: How many of its last batch axes make up one value. `log_prob`
            sums over them.
        validate_args: See `Distribution`.
    """

    base_dist: Distribution
    reinterpreted_batch_ndims: int

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base, count = base_distribution, reinterpreted_batch_ndims
        if not 0 <= count <= len(base.batch_shape):
            raise ValueError(
                f"{count} batch axes cannot become event axes: {base} has {len(base.batch_shape)}. "
                "Give its parameters more axes, or expand it first."
            )
        if isinstance(base, Independent):
            count += base.reinterpreted_batch_ndims
            base = base.base_dist
        self.base_dist, self.reinterpreted_batch_ndims = base, count
        self.support = constraints.independent(base.support, count)
        self.has_rsample = base.has_rsample
        split = len(base.batch_shape) - count
        event_shape = (*base.batch_shape[split:], *base.event_shape)
        super().__init__(base.batch_shape[:split], event_shape, validate_args)

    @property
    def mean(self) -> Variable:
        return self.base_dist.mean

    @property
    def mode(self) -> Variable:
        return self.base_dist.mode

    @property
    def variance(self) -> Variable:
        return self.base_dist.variance

    @property
    def stddev(self) -> Variable:
        return self.base_dist.stddev

    def sample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        return self.base_dist.sample(sample_shape, rng)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        return self.base_dist.rsample(sample_shape, rng)

    def log_prob(self, value: TensorLike) -> Variable:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Variable:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: ShapeLike) -> Self:
        expanded = super().expand(batch_shape)
        moved = self.event_shape[: self.reinterpreted_batch_ndims]
        expanded.base_dist = self.base_dist.expand((*expanded.batch_shape, *moved))
        return expanded

    def __repr__(self) -> str:
        return f"{self.base_dist}.to_event({self.reinterpreted_batch_ndims})"

    def _as_value(self, value: TensorLike) -> Variable:
        return self.base_dist._as_value(value)


def without_events(fn: Distribution) -> Distribution:
    """Return ``fn`` as it was before `to_event`."""
    return fn.base_dist if isinstance(fn, Independent) else fn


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
        return naturals, normalizer, grad(normalizer.sum(), naturals)

    def _inner(self, left: list[Variable], right: list[Variable]) -> Variable:
        products = (a * b for a, b in zip(left, right, strict=True))
        return sum(sum_last(product, len(self.event_shape)) for product in products)

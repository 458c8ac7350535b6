"""The guide of a latent that was given none: on its support, and independent of other sites."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import floatx
from brickutils.engine._interpreter import Interpreter, OperationError
from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike
from brickutils.prob import constraints
from brickutils.prob._sites.records import Site, frames_of, plain
from brickutils.prob._sites.tables import size_if_known
from brickutils.prob.constraints import Constraint
from brickutils.prob.distributions._base import Distribution, without_events
from brickutils.prob.distributions._categorical import Categorical, RelaxedOneHotCategorical
from brickutils.prob.distributions._counts import Bernoulli, Poisson
from brickutils.prob.distributions._location_scale import LogNormal, Normal
from brickutils.prob.distributions._scaled import StudentT
from brickutils.prob.distributions._vectors import Dirichlet, MultivariateNormal
from brickutils.prob.distributions.shapes import broadcast

# The first draws of a wide guide give huge gradients, which Adam then takes long to forget.
_NARROW = 0.1


class ConstrainedNormal(Distribution):
    """A normal draw, mapped into ``support`` as a constrained parameter is."""

    has_rsample = True

    def __init__(self, normal: Distribution, support: Constraint) -> None:
        self.normal, self.support = normal, support
        super().__init__(normal.batch_shape, validate_args=False)

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        normal = self.normal.expand(self.batch_shape)
        return self.support.constrain(normal.rsample(sample_shape, rng))

    def log_prob(self, value: Any) -> Variable:
        free = self.support.unconstrain(value)
        return self.normal.log_prob(free) - self.support.log_jacobian(free)


def automatic_guide(
    site: Site, param: Callable[..., Variable], values: Interpreter
) -> Distribution:
    """Return a guide with parameters from ``param`` for each entry of the batch and the event.

    ``values`` computes sizes, and the prior as it is before training.
    """
    fn = site["fn"]
    support = fn.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    batch = plain(fn.batch_shape, site)
    # A place in a subsampled batch holds another element at each step, so it gets no parameters.
    picks = {len(batch) + x.dim: x for x in frames_of(site) if x.is_subsampled}
    sizes = [*batch, *fn.event_shape]
    sizes += [frame.full_size for frame in picks.values()]
    shape: list[Any] = [size_if_known(size, values) for size in sizes]
    if None in shape:
        raise ValueError(
            "an automatic guide needs parameters for each entry, and only the data tell which "
            "entries there are. Give sizes as numbers, or pass a guide= computed from the data."
        )
    for axis in reversed(picks):
        shape[axis] = shape.pop()

    def learned(
        name: str, start: ArrayLike, *extra: int, rank: int | None = None, **options: Constraint
    ) -> Variable:
        value = param(name, np.full([*shape[:rank], *extra], start), **options)
        for axis, frame in picks.items():
            value = pt.take(value, frame.index, axis)
        return value

    def from_prior(quantity: Callable[[], Variable], otherwise: float) -> np.ndarray | float:
        """Return what the prior has, where it is finite and needs no data."""
        try:
            found = np.asarray(values[quantity()])
        except (KeyError, NotImplementedError, OperationError):
            return otherwise
        found = np.where(np.isfinite(found), found, otherwise)
        found = found.reshape(-1, *found.shape[found.ndim - len(shape) :])[0]
        return found.mean(axis=tuple(picks), keepdims=True)

    guide: Distribution
    family = without_events(fn)
    if support is constraints.boolean:
        guide = Bernoulli(logits=learned("logits", 0))
    elif support is constraints.nonnegative_integer:
        rate = np.maximum(from_prior(lambda: fn.mean, 1), 1)
        guide = Poisson(learned("rate", rate, constraint=constraints.positive))
    elif isinstance(family, Dirichlet):
        # Apart, since the data move the sum of the concentrations far, and their shares little.
        prior = np.full(
            shape, from_prior(lambda: broadcast(family.concentration, fn._extended_shape()), 1)
        )
        prior = np.maximum(prior, 1 / _NARROW)
        total = prior.sum(axis=-1, keepdims=True)
        mean = learned("mean", prior / total, constraint=constraints.simplex)
        guide = Dirichlet(
            mean * learned("total", total, 1, rank=-1, constraint=constraints.positive)
        )
    elif support is constraints.simplex and shape[-1] > 1:
        temperature = param("temperature", 1.0, constraint=constraints.positive)
        guide = RelaxedOneHotCategorical(temperature, logits=learned("logits", 0))
    elif support.is_discrete and (count := _count(support, values)):
        guide = Categorical(logits=learned("logits", 0, count))
    elif support.is_discrete or support.event_dim:
        raise ValueError(f"no guide can be made for its support, {support}. Pass one as guide=.")
    else:
        loc = from_prior(lambda: _centre(fn, support), 0)
        spread = from_prior(lambda: fn.stddev, 1) if support is constraints.real else 1
        scale = _NARROW * np.clip(spread, np.finfo(floatx()).eps, 1)
        loc = learned("loc", loc)
        spread = learned("scale", scale, constraint=constraints.positive)
        if isinstance(family, MultivariateNormal) and shape[-1] > 1:
            # Independent entries would make a correlated posterior look too narrow.
            unit = np.eye(shape[-1], dtype=floatx()) + pt.tril(learned("shear", 0, shape[-1]), -1)
            guide = MultivariateNormal(loc, scale_tril=spread[..., None] * unit)
        else:
            guide = Normal(loc, spread)
        guide = guide if support is constraints.real else ConstrainedNormal(guide, support)
    return guide.to_event(len(fn.event_shape) - len(guide.event_shape))


def _centre(fn: Distribution, support: Constraint) -> Variable:
    """Return the unconstrained value that is typical of ``fn``."""
    family = without_events(fn)
    if isinstance(family, StudentT):
        return fn.mode  # It may have no mean.
    # Its mean lies far out in the tail.
    return family.base_dist.mean if isinstance(family, LogNormal) else support.unconstrain(fn.mean)


def _count(support: Any, values: Interpreter) -> int | None:
    """Return the number of classes, if ``support`` is the integers from 0 to a known one."""
    if not hasattr(support, "high") or size_if_known(support.low, values) != 0:
        return None
    return None if (high := size_if_known(support.high, values)) is None else high + 1

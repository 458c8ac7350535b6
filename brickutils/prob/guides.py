"""The guide of a latent that was given none: independent, and on its support."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine.interpreter import Interpreter
from brickutils.prob import constraints
from brickutils.prob.constraints import Constraint
from brickutils.prob.distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Normal,
    Poisson,
    RelaxedOneHotCategorical,
)
from brickutils.prob.sites import Site, frames_of
from brickutils.prob.tables import size_if_known


class ConstrainedNormal(Distribution):
    """A normal draw, mapped into ``support`` as a constrained parameter is."""

    has_rsample = True

    def __init__(self, normal: Distribution, support: Constraint) -> None:
        self.normal, self.support = normal, support
        super().__init__(normal.batch_shape, validate_args=False)

    def rsample(self, sample_shape: Any = (), rng: Any = None) -> Variable:
        normal = self.normal.expand(self.batch_shape)
        return self.support.constrain(normal.rsample(sample_shape, rng))

    def log_prob(self, value: Any) -> Variable:
        free = self.support.unconstrain(value)
        return self.normal.log_prob(free) - self.support.log_jacobian(free)


def automatic_guide(site: Site, rank: int, param: Callable[..., Variable]) -> Distribution:
    """Return a guide with parameters from ``param`` for each of ``rank`` batch axes and the event.

    Along an axis whose size is known only from the data, all entries share their parameters.
    """
    fn, values = site["fn"], Interpreter({})
    support = fn.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    batch = fn.batch_shape[max(0, len(fn.batch_shape) - rank) :]
    shape = [size_if_known(size, values) or 1 for size in (*batch, *fn.event_shape)]
    picks = {}
    for frame in frames_of(site):
        if frame.is_subsampled:
            # A place in the batch holds another element at each step, so it gets no parameters.
            axis, count = len(batch) + frame.dim, size_if_known(frame.full_size, values)
            shape[axis] = 1
            if count and size_if_known(frame.size, values):
                shape[axis], picks[axis] = count, frame.index

    def learned(name: str, start: float, *extra: int, **options: Any) -> Variable:
        value = param(name, np.full([*shape, *extra], start), **options)
        for axis, index in picks.items():
            value = pt.take(value, index, axis)
        return value

    guide: Distribution
    if support is constraints.boolean:
        guide = Bernoulli(logits=learned("logits", 0))
    elif support is constraints.nonnegative_integer:
        guide = Poisson(learned("rate", 1, constraint=constraints.positive))
    elif support is constraints.simplex and shape[-1] > 1:
        temperature = param("temperature", 1.0, constraint=constraints.positive)
        guide = RelaxedOneHotCategorical(temperature, logits=learned("logits", 0))
    elif support.is_discrete and (count := _count(support, values)):
        guide = Categorical(logits=learned("logits", 0, count))
    elif support.is_discrete or support.event_dim:
        raise ValueError(f"no guide can be made for its support, {support}. Pass one as guide=.")
    else:
        guide = Normal(learned("loc", 0), learned("scale", 1, constraint=constraints.positive))
        guide = guide if support is constraints.real else ConstrainedNormal(guide, support)
    return guide.to_event(len(fn.event_shape) - len(guide.event_shape))


def _count(support: Any, values: Interpreter) -> int | None:
    """Return the number of classes, if ``support`` is the integers from 0 to a known one."""
    if not hasattr(support, "high") or size_if_known(support.low, values) != 0:
        return None
    return None if (high := size_if_known(support.high, values)) is None else high + 1

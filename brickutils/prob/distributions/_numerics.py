"""Pieces of formulas whose values and gradients hold at the edges.

A gradient flows into both branches of a ``switch``, and 0 times infinity is NaN. So a branch
that is discarded gets a harmless input too.
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream, get_rng
from brickutils.prob._bounds import strictly_inside
from brickutils.prob.distributions.shapes import Shape

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


def like(number: float, variable: Variable) -> Variable:
    """Return ``number`` in the dtype of ``variable``, which PyTensor's own casts may not."""
    return as_dtype(number, variable.dtype)


def replaced(x: Variable, where: Variable, number: float) -> Variable:
    """Return ``x`` with ``number`` in the entries ``where``."""
    return pt.switch(where, like(number, x), x)


def log(x: Variable) -> Variable:
    """Return ``log(x)``, with a gradient of 0 at 0."""
    zero = pt.eq(x, 0)
    return replaced(pt.log(replaced(x, zero, 1)), zero, -np.inf)


def log1m(x: Variable) -> Variable:
    """Return ``log(1 - x)``, with a gradient of 0 at 1."""
    one = pt.eq(x, 1)
    return replaced(pt.log1p(-replaced(x, one, 0)), one, -np.inf)


def weighted(weight: Variable, logarithm: Variable) -> Variable:
    """Return the product, in which a weight of 0 cancels a logarithm of minus infinity."""
    infinite = pt.isinf(logarithm)
    limit = disconnected_grad(pt.switch(infinite & pt.neq(weight, 0), logarithm, like(0, weight)))
    # The sum keeps a NaN weight, which the product with a constant 0 may lose to a rewrite.
    return weight * replaced(logarithm, infinite, 0) + pt.switch(weight < 0, -limit, limit)


def restricted(
    formula: Callable[[Variable], Variable], value: Variable, inside: Variable, stand_in: float
) -> Variable:
    """Return ``formula(value)`` where ``inside``, and elsewhere minus infinity."""
    return formula(pt.switch(inside, value, like(stand_in, value))) + barrier(inside, value)


def barrier(inside: Variable, value: Variable, dtype: str | None = None) -> Variable:
    """Return 0 where ``inside``, NaN where ``value`` is NaN, and elsewhere minus infinity.

    It is added to a log-density, so that a NaN parameter shows outside the support too.
    """
    dtype = dtype or value.dtype
    outside = as_dtype(-np.inf, dtype)
    if value.dtype.startswith("float"):
        outside = replaced(outside, pt.isnan(value), np.nan)
    return pt.switch(inside, as_dtype(0, dtype), outside)


def as_probability(value: Variable) -> Variable:
    """Return ``value``, with NaN where it is not between 0 and 1."""
    return replaced(value, (value < 0) | (value > 1), np.nan)


def as_nonnegative(value: Variable) -> Variable:
    """Return ``value``, with NaN where it is negative."""
    return replaced(value, value < 0, np.nan)


def log_normalized(logits: Variable) -> Variable:
    """Return the logarithm of the softmax over the last axis. Logits may be infinite."""
    logits = replaced(logits, pt.eq(logits, like(np.inf, logits)), np.finfo(logits.dtype).max)
    shifted = logits - disconnected_grad(logits.max(axis=-1, keepdims=True))
    return shifted - pt.log(pt.exp(shifted).sum(axis=-1, keepdims=True))


def log_beta(a: Variable, b: Variable) -> Variable:
    first = a < b
    small, large = pt.switch(first, a, b), pt.switch(first, b, a)
    # Stirling's series for the difference of two log-gammas that would cancel.
    far = large > 100
    x = replaced(large, ~far, 100)
    series = small - small * pt.log(x + small) - (x - 0.5) * pt.log1p(small / x)
    series += _stirling_remainder(x) - _stirling_remainder(x + small)
    return pt.gammaln(small) + pt.switch(far, series, pt.gammaln(large) - pt.gammaln(a + b))


def when_large(
    usual: Variable, series: Callable[..., Variable], counts: list[Variable], *others: Variable
) -> Variable:
    """Return ``usual``, but ``series(*counts, *others)`` where float32 would cancel in that."""
    if usual.dtype == "float64":
        return usual
    far = functools.reduce(operator.and_, [count > 100 for count in counts], pt.isfinite(usual))
    harmless = [replaced(x, ~far, 100) for x in counts] + [replaced(x, ~far, 0.5) for x in others]
    return pt.switch(far, series(*harmless), usual)


def log_poisson(count: Variable, rate: Variable) -> Variable:
    """Return the log-probability of a large ``count``, by Stirling's series."""
    near = rate > count / 2
    # Inside switches, no rewrite can reorder the sum so that a large term swallows a small one.
    excess = replaced(rate - count, ~near, 0)
    by_excess = count * pt.log1p(excess / count) - excess
    gain = pt.switch(near, by_excess, count * pt.log(rate / count) + count - rate)
    return gain - (like(LOG_SQRT_TAU, count) + 0.5 * pt.log(count) + _stirling_remainder(count))


def _stirling_remainder(x: Variable) -> Variable:
    r = 1 / x
    return r * (like(1 / 12, x) - r * r * (like(1 / 360, x) - r * r * like(1 / 1260, x)))


def open_uniform(rng: RandomStream | None, shape: Shape, dtype: str) -> Variable:
    """Draw evenly between 0 and 1, and never one of the two."""
    return strictly_inside(get_rng(rng).uniform(shape, dtype=dtype), 0, 1)


def finite_positive(draw: Variable) -> Variable:
    """Return ``draw``, moved inside the positive numbers where it has under- or overflowed."""
    return strictly_inside(draw, 0, np.finfo(draw.dtype).max)

"""The Kullback-Leibler divergence, for the pairs that have a closed form."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._types import TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._arguments import as_variable, common_dtype
from brickutils.prob.distributions._base import (
    Distribution,
    ExponentialFamily,
    Independent,
    without_events,
)
from brickutils.prob.distributions._categorical import Categorical
from brickutils.prob.distributions._counts import Bernoulli, Poisson
from brickutils.prob.distributions._flat import Delta, Uniform
from brickutils.prob.distributions._gamma import Beta, Exponential, Gamma
from brickutils.prob.distributions._location_scale import Laplace, LogNormal, Normal
from brickutils.prob.distributions._numerics import like, log, log_beta, replaced, weighted
from brickutils.prob.distributions._scaled import HalfNormal, StudentT
from brickutils.prob.distributions._vectors import MultivariateNormal
from brickutils.prob.distributions.shapes import broadcast, broadcast_shapes, sum_last

Rule = Callable[[Any, Any], Variable]
_Positive = Beta | Exponential | Gamma | HalfNormal | LogNormal | Uniform
_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Return a decorator that teaches `kl_divergence` a new pair of distributions.

    The decorated function takes ``p`` and ``q``, and returns their divergence.

    Args:
        type_p: The class of ``p``. The rule holds for its subclasses too.
        type_q: The class of ``q``, likewise.
    """
    for name, kind in {"type_p": type_p, "type_q": type_q}.items():
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"{name} must be a subclass of Distribution; got {kind!r:.80}.")

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Variable:
    """Return the mean of ``log p(x) - log q(x)`` under ``p``, for each entry of the batch.

    The rule for the nearest classes applies; without one, this raises ``NotImplementedError``.

    Args:
        p: The distribution that the mean is taken under, such as a guide.
        q: The one that it is compared with, such as a prior. Their batch shapes broadcast.

    >>> from brickutils import function
    >>> float(function([], kl_divergence(Normal(1, 1), Normal(0, 1)))())
    0.5
    """
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError(f"p and q must be distributions; got {p!r:.80} and {q!r:.80}.")
    if len(p.event_shape) != len(q.event_shape):
        raise ValueError(f"The events of {p} and {q} differ. Give both the same .to_event().")
    broadcast_shapes(p.event_shape, q.event_shape)
    shape = broadcast_shapes(p.batch_shape, q.batch_shape)
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair not in _RULES:
            continue
        if p._cancels and q._cancels:
            dtype = common_dtype(p.mean, q.mean)
            return broadcast(as_dtype(_RULES[pair](p._widened(), q._widened()), dtype), shape)
        return broadcast(as_variable(_RULES[pair](p, q), "The divergence"), shape)
    raise _no_rule(p, q)


def _no_rule(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"There is no closed form for the divergence of {p} from {q}. Add one with register_kl, "
        "or average p.log_prob(x) - q.log_prob(x) over draws from p."
    )


def _for_each(types_p: list[type], types_q: list[type]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(itertools.product(types_p, types_q), rule))
        return rule

    return register


@register_kl(ExponentialFamily, ExponentialFamily)
def _within_family(p: ExponentialFamily, q: ExponentialFamily) -> Variable:
    if type(p)._log_normalizer is not type(q)._log_normalizer:
        raise _no_rule(p, q)
    return p._divergence_to(q)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Variable:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _no_rule(p, q)
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(Delta, Distribution)
def _from_point(p: Delta, q: Distribution) -> Variable:
    return p.log_density - q.log_prob(p.v)


@_for_each([Normal], [Normal])
@_for_each([LogNormal], [LogNormal])
def _normals(p: Normal, q: Normal) -> Variable:
    squares = pt.sqr(p.scale / q.scale) + pt.sqr((p.loc - q.loc) / q.scale)
    return 0.5 * (squares - 1) + pt.log(q.scale) - pt.log(p.scale)


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Variable:
    gap = abs(p.loc - q.loc)
    distance = gap + p.scale * pt.exp(-gap / p.scale)
    return distance / q.scale - 1 + pt.log(q.scale) - pt.log(p.scale)


@register_kl(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Variable:
    z = (p.loc - q.loc) / p.scale * like(math.sqrt(0.5), p.scale)
    distance = z * pt.erf(z) + pt.exp(-pt.sqr(z)) * like(1 / math.sqrt(math.pi), z)
    return like(math.sqrt(2), z) * distance * p.scale / q.scale + pt.log(2 * q.scale) - p.entropy()


@_for_each([Beta, Exponential, Gamma, HalfNormal, Laplace, LogNormal, Uniform], [Normal])
def _to_normal(p: Distribution, q: Normal) -> Variable:
    return 0.5 * p.variance / q.variance - Normal(q.loc, q.scale).log_prob(p.mean) - p.entropy()


@register_kl(StudentT, Normal)
def _student_to_normal(p: StudentT, q: Normal) -> Variable:
    return replaced(_to_normal(p, q), p.df <= 2, np.inf)


@_for_each([Beta, Exponential, Gamma, HalfNormal, LogNormal, Uniform], [HalfNormal])
def _to_half_normal(p: Distribution, q: HalfNormal) -> Variable:
    return _unless_beyond(
        p, 0, np.inf, _to_normal(p, Normal(0, q.scale)) - like(math.log(2), q.scale)
    )


@_for_each([Independent, MultivariateNormal], [MultivariateNormal])
@_for_each([MultivariateNormal], [Independent])
def _of_vectors(p: Distribution, q: Distribution) -> Variable:
    def as_matrix(fn: Distribution) -> MultivariateNormal:
        if isinstance(fn, MultivariateNormal):
            return fn
        if not isinstance(without_events(fn), Normal):
            raise _no_rule(p, q)
        identity = pt.eye(fn.event_shape[0], dtype=fn.stddev.dtype)
        return MultivariateNormal(fn.mean, scale_tril=fn.stddev[..., None] * identity)

    return as_matrix(p)._divergence_to(as_matrix(q))


@_for_each([Beta, Gamma, HalfNormal, LogNormal, Uniform], [Exponential])
def _to_exponential(p: Distribution, q: Exponential) -> Variable:
    return _unless_beyond(p, 0, np.inf, q.rate * p.mean - pt.log(q.rate) - p.entropy())


@_for_each([Beta, Exponential, Gamma, HalfNormal, LogNormal, Uniform], [Gamma])
def _to_gamma(p: _Positive, q: Gamma) -> Variable:
    a = q.concentration
    cross = pt.gammaln(a) - a * pt.log(q.rate) - (a - 1) * _mean_log(p) + q.rate * p.mean
    return _unless_beyond(p, 0, np.inf, cross - p.entropy())


@_for_each([Beta, Uniform], [Beta])
def _to_beta(p: Beta | Uniform, q: Beta) -> Variable:
    if isinstance(p, Beta):
        mirrored: Beta | Uniform = Beta(p.concentration0, p.concentration1)
    else:
        mirrored = Uniform(1 - p.high, 1 - p.low)
    a, b = q.concentration1, q.concentration0
    cross = log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * _mean_log(mirrored)
    return _unless_beyond(p, 0, 1, cross - p.entropy())


@_for_each([Beta, Uniform], [Uniform])
def _to_uniform(p: Distribution, q: Uniform) -> Variable:
    return _unless_beyond(p, q.low, q.high, q.entropy() - p.entropy())


@_for_each([Exponential, Gamma, HalfNormal, Laplace, LogNormal, Normal, StudentT], [Beta, Uniform])
@_for_each([Laplace, Normal, StudentT], [Exponential, Gamma, HalfNormal, LogNormal])
@_for_each([Poisson], [Bernoulli])
def _beyond_support(p: Distribution, q: Distribution) -> Variable:
    return like(np.inf, p.mean)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Variable:
    return _surprise(p.rate, log(p.rate), log(q.rate)) + q.rate - p.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_to_poisson(p: Bernoulli, q: Poisson) -> Variable:
    return q.rate - weighted(p.probs, log(q.rate)) - p.entropy()


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Variable:
    pairs = zip(p._masses(), q._masses(), strict=True)
    return sum(_surprise(mass, own, other) for (mass, own), (_, other) in pairs)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Variable:
    counts = p._num_events, q._num_events
    if all(isinstance(count, int) for count in counts) and counts[0] != counts[1]:
        raise ValueError(f"p has {counts[0]} classes and q has {counts[1]}; they need the same.")
    return _surprise(p.probs, p.logits, q.logits).sum(axis=-1)


def _surprise(mass: Variable, own: Variable, other: Variable) -> Variable:
    """Return ``mass · (own - other)`` for two logarithms, either of which may be infinite."""
    return weighted(mass, own) - weighted(mass, other)


def _unless_beyond(p: Distribution, low: TensorLike, high: TensorLike, kl: Variable) -> Variable:
    """Return infinity where ``p`` has mass outside the bounds, and else ``kl``."""
    if not isinstance(p.support, constraints.interval):
        return kl
    low, high = as_dtype(low, kl.dtype), as_dtype(high, kl.dtype)
    return replaced(kl, (low > p.support.low) | (high < p.support.high), np.inf)


def _mean_log(p: _Positive) -> Variable:
    """Return the mean of ``log(x)``; for a `Uniform` that reaches below 0, any finite number."""
    if isinstance(p, Beta):
        return pt.psi(p.concentration1) - pt.psi(p.concentration1 + p.concentration0)
    if isinstance(p, Gamma):
        return pt.psi(p.concentration) - pt.log(p.rate)
    if isinstance(p, Exponential):
        return -like(np.euler_gamma, p.rate) - pt.log(p.rate)
    if isinstance(p, HalfNormal):
        return pt.log(p.scale) - like((np.euler_gamma + math.log(2)) / 2, p.scale)
    if isinstance(p, LogNormal):
        return p.loc
    low, high = replaced(p.low, p.low < 0, 0), replaced(p.high, p.low < 0, 1)
    return (weighted(high, log(high)) - weighted(low, log(low))) / (high - low) - 1

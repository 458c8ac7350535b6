"""What the methods of every distribution do around their formulas: convert, check, broadcast."""

import functools
from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.distributions._arguments import as_variable, checked
from brickutils.prob.distributions.shapes import Shape, as_shape, broadcast, covers, is_one

Method = Callable[..., Variable]


def complete_methods(cls: type) -> None:
    """Wrap the methods that ``cls`` defines, so that they need not know of ``expand``."""
    for name, wrap in _WRAPPERS.items():
        member = vars(cls).get(name)
        if isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(functools.wraps(member.fget)(wrap(member.fget))))
        elif callable(member):
            setattr(cls, name, functools.wraps(member)(wrap(member)))


def _result(result: TensorLike, shape: Shape) -> Variable:
    return broadcast(as_variable(result, "The result of a distribution's method"), shape)


def _of_value(method: Method, domain: constraints.Constraint | None = None) -> Method:
    def evaluate(self: Any, value: TensorLike) -> Variable:
        value = self._as_value(value)
        if self._validate_args:
            allowed = domain or self.support
            message = f"{type(self).__name__}: value must be in {allowed}"
            value = checked(value, allowed.check(value), message)
        return _result(method(self, value), self.batch_shape)

    return evaluate


def _of_batch(method: Method) -> Method:
    return lambda self: _result(method(self), self.batch_shape)


def _moment(method: Method) -> Method:
    return lambda self: _result(method(self), self._extended_shape())


def _drawing(method: Method) -> Method:
    def draw(self: Any, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        sample_shape, rng = as_shape(sample_shape, "sample_shape"), get_rng(rng)
        result, shape = method(self, sample_shape, rng), self._extended_shape(sample_shape)
        if self._unexpanded is not None and not covers(result, shape):
            result = _draw_unexpanded(method, self, sample_shape, rng)
        return _result(result, shape)

    return draw


def _draw_unexpanded(method: Method, fn: Any, sample_shape: Shape, rng: RandomStream) -> Variable:
    """Serve a ``method`` that ignores the batch shape: draw the new axes as samples."""
    batch, own, lead = fn.batch_shape, fn._unexpanded.batch_shape, len(sample_shape)
    missing = len(batch) - len(own)
    added = [axis for axis in range(len(batch)) if axis < missing or is_one(own[axis - missing])]
    draws = method(fn._unexpanded, (*sample_shape, *(batch[axis] for axis in added)), rng)
    start = lead + len(added)
    order = [
        lead + added.index(i) if i in added else start + i - missing for i in range(len(batch))
    ]
    return draws.dimshuffle(*range(lead), *order, *range(start + len(own), draws.ndim))


_WRAPPERS: dict[str, Callable[[Method], Method]] = {
    "log_prob": _of_value,
    "cdf": _of_value,
    "icdf": functools.partial(_of_value, domain=constraints.unit_interval),
    "entropy": _of_batch,
    "mean": _moment,
    "mode": _moment,
    "variance": _moment,
    "stddev": _moment,
    "sample": _drawing,
    "rsample": _drawing,
}

"""Converting and checking what a user passes, to a distribution and to each of its methods."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._ops.logarithms import from_logits
from brickutils.engine._random import RandomStream, get_rng
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.graph.roles import roles_of
from brickutils.prob.constraints import Constraint, real, unit_interval
from brickutils.prob.distributions.shapes import Shape, as_shape, broadcast, covers, is_one

Method = Callable[..., Variable]


def as_variable(value: TensorLike, name: str, dtype: str | None = None) -> Variable:
    """Return ``value`` in ``dtype``. Without one, only plain floats are cast, to floatX."""
    if isinstance(value, list | tuple) and _holds_variables(value):
        dtype = dtype or common_dtype(*value)
        return pt.stack([as_variable(entry, name, dtype) for entry in value])
    if isinstance(value, Variable):
        return as_dtype(value, dtype or value.dtype)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a number, an array or a variable; got {value!r:.80}.")
    return as_dtype(array, dtype or (floatx() if array.dtype.kind == "f" else array.dtype.name))


def _holds_variables(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_variables, value))
    return isinstance(value, Variable)


def common_dtype(*values: TensorLike | None) -> str:
    """Return the widest float type of the variables among ``values``, and else floatX."""
    dtypes = [x.dtype for x in values if isinstance(x, Variable) and x.dtype.startswith("float")]
    return np.result_type(*dtypes).name if dtypes else floatx()


def checked(value: Variable, holds: Variable, message: str) -> Variable:
    """Return ``value`` with a check that raises ``ValueError``: at once, if it has no inputs."""
    if not all(isinstance(x, Constant) for x in graph_inputs([holds])):
        return CheckAndRaise(ValueError, f"{message}.")(value, holds.all())
    if np.all(Interpreter({})[holds]):
        return value
    if isinstance(value, Constant):
        message += f"; got {np.array2string(value.data, threshold=8)}"
    raise ValueError(f"{message}.")


def check_constant(value: object, allowed: Constraint, message: str) -> None:
    """Raise if ``value`` is a constant out of range. A NaN, which a mask may hide, passes."""
    if isinstance(value, Constant) and allowed is not real and not np.isnan(value.data).any():
        checked(value, allowed.check(value), message)


def one_of(probs: TensorLike | None, logits: TensorLike | None) -> dict[str, TensorLike]:
    """Return the one of the two that is given, under its name."""
    if (probs is None) == (logits is None):
        raise ValueError("Pass either probs= or logits=, and not both.")
    return {"probs": probs} if logits is None else {"logits": logits}


def log_from_logits(probs: Variable, complement: bool = False) -> Variable | None:
    """Return ``log(probs)``, or ``log(1 - probs)``, if a logistic or a softmax gave ``probs``."""
    return from_logits(probs, complement, _must_stay, lambda *_: None)


def _must_stay(variable: Variable) -> bool:
    """Estimators find a site by its value, which is a copy without a role, or by its loop."""
    is_copy = variable.owner is not None and variable.owner.op == pt.basic.tensor_copy
    return bool(loop_of(variable)) or (is_copy and not roles_of(variable))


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


def _of_value(method: Method, domain: Constraint | None = None) -> Method:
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
    "icdf": functools.partial(_of_value, domain=unit_interval),
    "entropy": _of_batch,
    **dict.fromkeys(["mean", "mode", "variance", "stddev"], _moment),
    "sample": _drawing,
    "rsample": _drawing,
}

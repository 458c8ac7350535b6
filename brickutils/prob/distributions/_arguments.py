"""Turning what a user passes into variables, and checking it."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._ops.logarithms import from_logits
from brickutils.engine._types import TensorLike
from brickutils.graph.roles import roles_of
from brickutils.prob.constraints import Constraint, real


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
    values = Interpreter({})
    if not np.all(values[holds]):
        got = (
            f"; got {np.array2string(value.data, threshold=8)}"
            if isinstance(value, Constant)
            else ""
        )
        raise ValueError(f"{message}{got}.")
    return value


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

"""What ``blocks.utils`` and ``blocks.theano_expressions`` had, and no native code needs."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad, pushforward
from pytensor.graph.basic import Variable

from brickutils.bricks import Brick
from brickutils.engine._gradients import grad
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import TensorLike
from brickutils.engine._variables import is_graph_input
from brickutils.graph._paths import all_bricks


def update_instance(self: object, kwargs: Mapping[str, Any], ignore: bool = True) -> None:
    """Set attributes from ``locals()``; with ``ignore``, not ``self``, ``args`` or ``kwargs``."""
    for name, value in kwargs.items():
        if not (ignore and name in ("self", "args", "kwargs", "__class__")):
            setattr(self, name, value)


def dict_union(*dicts: Mapping[Any, Any], **kwargs: object) -> dict[Any, Any]:
    """Merge dictionaries that share no key."""
    union: dict[Any, Any] = OrderedDict() if dicts and isinstance(dicts[0], OrderedDict) else {}
    for entries in (*dicts, kwargs):
        if shared := [key for key in entries if key in union]:
            raise ValueError(f"These keys are in more than one dictionary: {shared}")
        union.update(entries)
    return union


def reraise_as(new_exc: str | BaseException) -> NoReturn:
    """In an ``except`` block, raise ``new_exc``, or that message in the caught error's class."""
    caught = sys.exception()
    if caught is None:
        raise RuntimeError("reraise_as works only inside an except block.")
    error = type(caught)(new_exc) if isinstance(new_exc, str) else new_exc
    message, *rest = error.args or ("",)
    error.args = (f"{message}\n\nOriginal exception:\n\t{type(caught).__name__}: {caught}", *rest)
    raise error.with_traceback(caught.__traceback__) from caught


def named_copy(variable: Variable, new_name: str) -> Variable:
    return variable.copy(new_name)


def graph_inputs(
    variables: Iterable[Variable], blockers: Iterable[Variable] | None = None
) -> list[Variable]:
    """Return what ``variables`` need data for, without looking behind ``blockers``."""
    return [x for x in variables_of(variables, set(blockers or ())) if is_graph_input(x)]


def check_theano_variable(
    variable: TensorLike | None, n_dim: int | None, dtype_prefix: str | None
) -> None:
    """Raise ``ValueError`` unless the rank and dtype are those given. ``None`` checks nothing."""
    if variable is None:
        return
    x = pt.as_tensor_variable(variable)
    if n_dim is not None and x.ndim != n_dim:
        raise ValueError(f"{x} must have rank {n_dim}, not {x.ndim}.")
    if dtype_prefix and not x.dtype.startswith(dtype_prefix):
        raise ValueError(f"{x} must have a dtype of {dtype_prefix}, not {x.dtype}.")


def find_bricks(top_bricks: Iterable[Any], predicate: Callable[[Any], Any]) -> list[Brick]:
    return [brick for brick in all_bricks(top_bricks) if predicate(brick)]


def hessian_times_vector(
    gradient: Variable, parameter: Variable, vector: TensorLike, r_op: bool = False
) -> Variable:
    """Multiply the Hessian by ``vector``; in forward mode if ``r_op``, else in reverse mode."""
    vector = pt.as_tensor_variable(vector)
    if r_op:
        return pushforward(gradient, parameter, vector)
    return grad((gradient * disconnected_grad(vector)).sum(), parameter)


def print_sum(x: np.ndarray, header: str | None = None) -> None:
    """A hook for `put_hook` that prints the sum."""
    print(f"{header or 'print_sum'}: {x.sum()}")


def print_shape(x: np.ndarray, header: str | None = None) -> None:
    """A hook for `put_hook` that prints the shape."""
    print(f"{header or 'print_shape'}: {x.shape}")


def ipdb_breakpoint(x: np.ndarray) -> None:
    """A hook for `put_hook` that opens the debugger of ``PYTHONBREAKPOINT`` on the value ``x``."""
    breakpoint()

"""The names of ``theano.gradient`` that PyTensor dropped, or that must compile on a back end."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pytensor.gradient
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from brickutils._util.collections import pack
from brickutils.compat._theano.graph.modes import translated
from brickutils.engine import grad, scan
from brickutils.engine._backends.base import compiler_for
from brickutils.engine._backends.registry import backend_named

# One variable or several, as `pack` takes them.
Packed: TypeAlias = Variable | Sequence[Variable]
Held = Iterable[Variable] | None


def format_as(use_list: bool, use_tuple: bool, outputs: Packed) -> Packed:
    """Return ``outputs`` as a list, as a tuple, or else as the one that it holds."""
    outputs = pack(outputs)
    return outputs if use_list else tuple(outputs) if use_tuple else outputs[0]


def _like(model: object, outputs: list[Variable]) -> Packed:
    return format_as(isinstance(model, list), isinstance(model, tuple), outputs)


def Rop(f: Packed, wrt: Packed, eval_points: Packed, *args: Any, **kwargs: Any) -> Packed:
    """Multiply the Jacobian of ``f`` by ``eval_points``."""
    return pytensor.gradient.pushforward(f, wrt, eval_points, *args, **kwargs)


def Lop(f: Packed, wrt: Packed, eval_points: Packed, *args: Any, **kwargs: Any) -> Packed:
    """Multiply ``eval_points`` by the Jacobian of ``f``."""
    return pytensor.gradient.pullback(f, wrt, eval_points, *args, **kwargs)


def jacobian(
    expression: Variable,
    wrt: Packed,
    consider_constant: Held = None,
    disconnected_inputs: str = "raise",
) -> Packed:
    """Return the gradient of each entry of a vector, as rows."""
    if not isinstance(expression, Variable) or expression.ndim > 1:
        raise AssertionError(f"jacobian takes a symbolic scalar or vector, not {expression!r}.")

    def gradients(entry: Variable) -> list[Variable]:
        return grad(entry, pack(wrt), consider_constant, disconnected_inputs)

    if expression.ndim == 0:
        return _like(wrt, gradients(expression))
    positions = pt.arange(expression.shape[0])
    rows, _ = scan(lambda i: gradients(expression[i]), positions, return_list=True)
    return _like(wrt, rows)


def hessian(
    cost: Variable, wrt: Packed, consider_constant: Held = None, disconnected_inputs: str = "raise"
) -> Packed:
    """Return the second derivatives of ``cost`` for a vector, or for each of several."""
    if cost.ndim or any(x.ndim != 1 for x in pack(wrt)):
        raise AssertionError("hessian takes a scalar cost, and vectors to differentiate by.")
    firsts = grad(cost, pack(wrt), consider_constant, disconnected_inputs)
    pairs = zip(firsts, pack(wrt), strict=True)
    return _like(wrt, [jacobian(first, x, consider_constant, "ignore") for first, x in pairs])


def verify_grad(
    fun: Callable[..., Variable],
    pt: Sequence[ArrayLike],
    n_tests: int = 2,
    rng: np.random.Generator | np.random.RandomState | None = None,
    *args: Any,
    mode: object = None,
    **kwargs: Any,
) -> None:
    """Raise ``GradientError`` unless the gradient of ``fun`` at ``pt`` fits finite differences."""
    mode = translated(mode) or backend_named("numpy").mode()
    rng = np.random.default_rng(0) if rng is None else rng
    with compiler_for(mode):
        pytensor.gradient.verify_grad(fun, pt, n_tests, rng, *args, mode=mode, **kwargs)

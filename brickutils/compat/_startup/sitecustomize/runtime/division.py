"""Python 2's ``/``, and the one for a project whose version is not known."""

import numbers
import operator
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn, Self

Operator = Callable[[Any, Any], Any]


def _is_integer(x: Any, beside: object) -> bool:
    """Whether ``x`` is one, or holds them. pandas never floored, so it does not count."""
    if issubclass(type(x), int | Whole):
        return True
    if (np := sys.modules.get("numpy")) is None:
        return False
    if type(x) in (list, tuple) and issubclass(type(beside), np.ndarray | np.generic):
        x = np.asarray(x)
    if issubclass(type(x), np.ndarray | np.generic):
        return x.dtype.kind in "iub"
    graphs = sys.modules.get("pytensor.graph.basic")
    is_symbolic = graphs is not None and issubclass(type(x), graphs.Variable)
    return is_symbolic and getattr(x.type, "dtype", "").startswith(("int", "uint", "bool"))


def _are_integers(a: object, b: object) -> bool:
    return _is_integer(a, b) and _is_integer(b, a)


def _by_hooks(a: object, b: object, *names: str) -> object:
    """Ask the operands' own classes, whose ``__truediv__`` may mean something else."""
    for name in names:
        owner, other = (b, a) if name == "__rdiv__" else (a, b)
        hook = getattr(type(owner), name, None) if type(owner) not in (int, float) else None
        if hook and (result := hook(owner, other)) is not NotImplemented:
            return result
    return NotImplemented


def divide(a: Any, b: Any) -> Any:
    if (result := _by_hooks(a, b, "__div__", "__rdiv__")) is not NotImplemented:
        return result
    return a // b if _are_integers(a, b) else a / b


def idivide(a: Any, b: Any) -> Any:
    if (result := _by_hooks(a, b, "__idiv__", "__div__", "__rdiv__")) is not NotImplemented:
        return result
    return operator.ifloordiv(a, b) if _are_integers(a, b) else operator.itruediv(a, b)


class Whole(float):
    """A quotient that is the same number under both versions. It goes on counting as an integer."""

    def __index__(self) -> int:
        return int(self)

    def __neg__(self) -> Self:
        return type(self)(-float(self))


def _staying_whole(plain: Operator) -> Operator:
    def operate(self: Whole, other: object) -> object:
        result = plain(self, other)
        return Whole(result) if isinstance(other, int | Whole) else result

    return operate


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    for _hook in (f"__{_name}__", f"__r{_name}__"):
        setattr(Whole, _hook, _staying_whole(getattr(float, _hook)))


def question(place: str) -> str:
    return (
        f"{place} divides two integers, which Python 2 rounds down and Python 3 does not. "
        "Say which the project was written for: brickutils run --python 2, or --python 3."
    )


def _ask() -> NoReturn:
    frame = sys._getframe(3)
    message = question(f"{os.path.relpath(frame.f_code.co_filename)}:{frame.f_lineno}")
    # An exit cannot be caught by mistake. But in a worker it would leave the others waiting.
    processes = sys.modules.get("multiprocessing")
    is_worker = processes is not None and processes.parent_process() is not None
    if is_worker or threading.current_thread() is not threading.main_thread():
        raise RuntimeError(message)
    raise SystemExit(f"brickutils: {message}")


def _unless_it_differs(plain: Operator, a: Any, b: Any) -> Any:
    if not _are_integers(a, b):
        return plain(a, b)
    if all(isinstance(x, numbers.Real) for x in (a, b)) and not a % b:
        return Whole(a / b)
    _ask()


def divide_or_ask(a: Any, b: Any) -> Any:
    return _unless_it_differs(operator.truediv, a, b)


def idivide_or_ask(a: Any, b: Any) -> Any:
    return _unless_it_differs(operator.itruediv, a, b)

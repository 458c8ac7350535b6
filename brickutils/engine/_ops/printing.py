"""An identity that prints, on every back end."""

import functools
import importlib
import warnings
from collections.abc import Callable, Sequence

import pytensor.printing
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._types import Array


class Print(pytensor.printing.Print):
    """An operation that prints a value as it is computed: ``Print("x")(x)`` stands for ``x``.

    Gradients pass through. Like any operation, it runs only if the function needs its result.
    Compiling does not merge the operations on its two sides.

    Args:
        message: The text before each value.
        attrs: The names of the array's attributes or methods to print, such as
            ``["shape", "max"]``. By default it prints the whole array.
        global_fn: Called as ``global_fn(op, value)``, in place of printing.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> total = function([x], Print("x", ["shape", "max"])(x).sum())([1.0, 2.0])
    x shape = (2,)
    x max = 2.0
    """

    def make_node(self, variable: Variable) -> Apply:
        _quieten_numba()
        return super().make_node(variable)

    def __str__(self) -> str:
        return f"Print{{{self.message}}}"


def put_hook(variable: Variable, hook_fn: Callable[..., object], *args: object) -> Variable:
    """Return a copy of ``variable`` that calls ``hook_fn(value, *args)`` as it is computed."""
    return Print(global_fn=functools.partial(_call_hook, hook_fn, args))(variable)


def _call_hook(
    hook_fn: Callable[..., object], args: Sequence[object], op: Print, value: Array
) -> None:
    hook_fn(value, *args)


@functools.cache
def _quieten_numba() -> None:
    """In ``eval``, PyTensor would warn that a `Print` calls Python, which is its whole purpose."""
    dispatch = importlib.import_module("pytensor.link.numba.dispatch.basic")

    @dispatch.numba_funcify.register(Print)
    def call_python(op: Print, **kwargs: object) -> object:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            return dispatch.generate_fallback_impl(op, **kwargs)

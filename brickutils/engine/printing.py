"""An identity that prints, on every back end."""

import functools
from collections.abc import Callable
from typing import Any

import pytensor.printing
from pytensor.graph.basic import Apply, Variable


class Print(pytensor.printing.Print):
    """``Print(message, attrs, global_fn)(x)`` is ``x``, and prints as it is computed.

    Each of ``attrs`` names an attribute or a method of the value. ``global_fn(op, value)`` is
    called in place of printing. Gradients pass through. Like any operation, it runs only if the
    function needs its result, and it keeps a rewrite from matching across it.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> total = function([x], Print("x", ["shape", "max"])(x).sum())([1.0, 2.0])
    x shape = (2,)
    x max = 2.0
    """

    def make_node(self, xin: Variable) -> Apply:
        _register_numba_kernel()
        return super().make_node(xin)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _register_numba_kernel()
        super().__setstate__(state)

    def __str__(self) -> str:
        return f"Print{{{self.message}}}"


@functools.cache
def _register_numba_kernel() -> None:
    """Numba's fallback would warn at each compilation. The import is slow, so it waits."""
    import numba
    from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

    @register_funcify_and_cache_key(Print)
    def _print(op: Print, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], None]:
        def show(value: Any) -> None:
            op.global_fn(op, value)

        @numba_njit
        def identity(value: Any) -> Any:
            with numba.objmode():
                show(value)
            return value

        # No cache key: the kernel holds a Python function.
        return identity, None

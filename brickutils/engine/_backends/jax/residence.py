"""Where the value of a shared variable lives: on the device or on the host, with its last user."""

import functools
from typing import Any

import jax
import numpy as np
from pytensor.compile.executor import Function
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.link.basic import Container

from brickutils.engine._compiling import before_call


class OnDevice:
    """The only reference to a device array, which may thus be donated. A copy is a NumPy array."""

    __slots__ = ("array",)

    def __init__(self, array: jax.Array) -> None:
        self.array = array

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.array, dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray, (np.array(self.array),)


def on_device(cell: list[Any]) -> jax.Array:
    """Move the value in a variable's storage to the device, and return it."""
    if type(cell[0]) is not OnDevice:
        # On a CPU the device would share the memory, which its owner may yet write to.
        cell[0] = OnDevice(jax.device_put(np.array(cell[0])))
    return cell[0].array


def on_host(cell: list[Any]) -> Any:
    """Move the value in a variable's storage to the host, and return it."""
    if type(cell[0]) is OnDevice:
        cell[0] = np.array(cell[0].array)
    return cell[0]


class _FetchingContainer(Container):
    """What ``get_value`` reads from, once a JAX function uses the variable."""

    def _fetch(self) -> Any:
        return on_host(self.storage)

    data = value = property(_fetch, Container.__set__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # The pickle must load where JAX is not installed.
        on_host(self.storage)
        return object.__new__, (Container,), vars(self)


def allow_on_device(variable: SharedVariable) -> None:
    """Make every reader of ``variable`` fetch its value, should that be on the device."""
    _make_functions_fetch()
    variable.container.__class__ = _FetchingContainer


def _fetch_inputs(function: Function) -> None:
    if not getattr(function.vm, "reads_device", False):
        for container in function.input_storage:
            on_host(container.storage)


@functools.cache
def _make_functions_fetch() -> None:
    before_call.append(_fetch_inputs)
    # `Variable.eval` and `pytensor.function` read the storage directly, and offer no hook.
    call = Function.__call__

    @functools.wraps(call)
    def fetching(self: Function, *args: Any, **kwargs: Any) -> Any:
        _fetch_inputs(self)
        return call(self, *args, **kwargs)

    Function.__call__ = fetching

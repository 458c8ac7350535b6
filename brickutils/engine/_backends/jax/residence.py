"""Where the value of a shared variable lives: on the device or on the host, with its last user.

On the device, a key of two 32-bit words stands for a NumPy generator.
"""

import copyreg
import gc
import threading
from types import SimpleNamespace
from typing import Any, SupportsIndex

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from pytensor.compile.executor import Function
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.link.basic import Container

from brickutils.engine._backends.base import before_call
from brickutils.engine._types import Storage

# Set while functions may exist that read a variable's storage, and have not been made to fetch.
_lent = threading.Event()


class OnDevice:
    """The only reference to a device array, which may thus be donated. A copy is a NumPy array."""

    __slots__ = ("array",)

    def __init__(self, array: jax.Array) -> None:
        self.array = array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return np.asarray, (np.array(self.array),)


def on_device(cell: Storage) -> jax.Array:
    """Move the value in a variable's storage to the device, and return it."""
    if type(cell[0]) is not OnDevice:
        if _lent.is_set():
            _make_readers_fetch()
        # On a CPU the device would share the memory, which its owner may yet write to.
        cell[0] = OnDevice(jax.device_put(np.array(cell[0])))
    return cell[0].array


def on_host(cell: Storage) -> object:
    """Move the value in a variable's storage to the host, and return it."""
    if type(cell[0]) is OnDevice:
        cell[0] = np.array(cell[0].array)
    return cell[0]


class _FetchingContainer(Container):
    """What holds the storage of a variable, once a JAX function uses that."""

    def _fetch(self) -> object:
        return on_host(vars(self)["storage"])

    def _store(self, value: object) -> None:
        # By way of a stand-in, since this lends the storage to nobody.
        Container.__set__(SimpleNamespace(**vars(self)), value)

    def _lend(self) -> Storage:
        """PyTensor asks for the storage to compile a function that reads it directly."""
        self._fetch()
        _lent.set()
        return vars(self)["storage"]

    def _adopt(self, storage: Storage) -> None:
        self.__dict__["storage"] = storage

    data = value = property(_fetch, _store)
    storage = property(_lend, _adopt)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        # The pickle must load where JAX is not installed.
        self._fetch()
        return object.__new__, (Container,), vars(self)


class _FetchingFunction(Function):
    """What a plain function of PyTensor's becomes, once it shares a variable with JAX."""

    __slots__ = ()

    def __call__(self, *args: object, **kwargs: object) -> object:
        _fetch_inputs(self)
        return super().__call__(*args, **kwargs)

    def __reduce__(self) -> str | tuple[object, ...]:
        return copyreg.dispatch_table[Function](self)


def allow_on_device(variable: SharedVariable) -> None:
    """Make every reader of ``variable`` fetch its value, should that be on the device."""
    variable.container.__class__ = _FetchingContainer
    _lent.set()


def _make_readers_fetch() -> None:
    """`Variable.eval` and ``pytensor.function`` offer no hook, and no list of their functions."""
    _lent.clear()
    for found in gc.get_referrers(Function):
        # It has no maker while another thread is still building it.
        inputs = found.maker.inputs if type(found) is Function and hasattr(found, "maker") else ()
        if any(type(x.value) is _FetchingContainer for x in inputs):
            found.__class__ = _FetchingFunction


def _fetch_inputs(function: Function) -> None:
    if not getattr(function.vm, "reads_device", False):
        for container in function.input_storage:
            on_host(container.storage)


def as_key(value: Any) -> Any:
    """Return the key of a generator, which stays as it is. Any other value passes."""
    if not isinstance(value, np.random.Generator):
        return value
    state = value.bit_generator.state
    try:
        return value.bit_generator.random_raw(2).astype(np.uint32)
    finally:
        value.bit_generator.state = state


def as_generator(
    key: ArrayLike, kind: type[np.random.BitGenerator] = np.random.PCG64
) -> np.random.Generator:
    """Return the generator that ``key`` determines, on a bit generator of this ``kind``."""
    return np.random.Generator(kind(np.array(key)))


before_call.append(_fetch_inputs)

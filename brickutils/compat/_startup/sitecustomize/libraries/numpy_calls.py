"""Arguments that NumPy used to take: whole floats as sizes, ragged lists, and text as a buffer."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..runtime.arrays import choose, whole
from ..runtime.text import as_bytes
from .callers import IN_PYTHON_2, amend

# Each function's first parameters. Those that hold sizes are named.
# RandomState hands its sizes to `numpy.empty`, from compiled code, but for those of `choice`.
_SIZES = {
    **dict.fromkeys(["empty", "full", "ones", "zeros"], "shape"),
    **dict.fromkeys(["array_split", "hsplit", "split", "vsplit"], "_ indices_or_sections"),
    **dict.fromkeys(["linspace", "logspace"], "_ _ num"),
    **dict.fromkeys(["eye", "tri"], "N M k"),
    **dict.fromkeys(["tril_indices", "triu_indices"], "n k m"),
    "bincount": "_ _ minlength",
    "broadcast_to": "_ shape",
    "delete": "_ obj",
    "histogram": "_ bins",
    "identity": "n",
    "indices": "dimensions",
    "insert": "_ obj",
    "pad": "_ pad_width",
    "repeat": "_ repeats",
    "reshape": "_ shape",
    "resize": "_ new_shape",
    "roll": "_ shift",
    "tile": "_ reps",
    "unravel_index": "_ shape",
}


def _with_sizes(
    names: list[str], real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    try:
        return real(*args, **kwargs)
    except (TypeError, IndexError):
        pass
    first = [x if name == "_" else whole(x) for name, x in zip(names, args, strict=False)]
    if real is np.reshape and "newshape" in kwargs:
        first.append(whole(kwargs.pop("newshape")))
    kwargs |= {name: whole(kwargs[name]) for name in names if name in kwargs}
    return real(*first, *args[len(names) :], **kwargs)


def _with_ragged(real: Callable[..., object], /, *args: object, **kwargs: Any) -> object:
    """Make an array, which is one of objects if the rows differ in length and no dtype is given."""
    if kwargs.get("copy") is False:
        # It meant: only if need be.
        kwargs["copy"] = None
    try:
        return real(*args, **kwargs)
    except ValueError as error:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        if dtype is not None or "inhomogeneous" not in str(error):
            raise
    if len(args) > 1:
        return real(args[0], object, *args[2:], **kwargs)
    return real(*args, **kwargs | {"dtype": object})


def list_as_array(value: object) -> object:
    return _with_ragged(np.asanyarray, value) if isinstance(value, list | tuple) else value


def amend_random(module: ModuleType) -> None:
    amend(module, {"choice": choose})


def amend_calls(module: ModuleType) -> None:
    calls: dict[str, Callable[..., object]] = {
        name: functools.partial(_with_sizes, sizes.split()) for name, sizes in _SIZES.items()
    }
    calls |= dict.fromkeys(["array", "asanyarray", "asarray"], _with_ragged)
    calls["frombuffer"] = lambda real, /, *args, **kwargs: real(
        *map(as_bytes, args[:1]), *args[1:], **kwargs
    )
    # A RandomState's `permutation` asks this of its list.
    calls["may_share_memory"] = lambda real, /, *args, **kwargs: real(
        *map(list_as_array, args), **kwargs
    )
    amend(module, calls)
    if IN_PYTHON_2:
        # Scalars in a list print as plain numbers, as in the name of a run.
        module.set_printoptions(legacy="1.25")

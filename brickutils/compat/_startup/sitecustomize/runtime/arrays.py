"""NumPy's old rules for operands, indices and truth. Nothing here imports NumPy."""

import functools
import sys
from collections.abc import Callable
from typing import Any

_PLAIN = frozenset([int, float, bool, str, list, tuple, dict, set, type(None)])
_NUMBERS = (int, float)
METHODS = frozenset(["clip", "choice", "reshape", "repeat", "tostring", "ptp"])


def is_array(x: object) -> bool:
    return (
        type(x) not in _PLAIN
        and (np := sys.modules.get("numpy")) is not None
        and (issubclass(type(x), np.ndarray))
    )


def promoted(a: Any, b: Any) -> tuple[Any, Any]:
    """Return operands that give the dtype which NumPy 1 gave. No array is changed.

    A Python number counted as 64 bits wide beside another scalar, and beside an array any scalar
    counted only by its value.
    """
    if (type(a) in _PLAIN and type(b) in _PLAIN) or (np := sys.modules.get("numpy")) is None:
        return a, b
    left, right = _rank(np, a), _rank(np, b)
    if left is None or right is None or left == right or (left > 0 and right > 0):
        return a, b
    return (a, _beside(np, a, b)) if left > right else (_beside(np, b, a), b)


def _rank(np: Any, x: Any) -> int | None:
    """Return the count of axes; -1 for a number of Python's, and ``None`` for no number."""
    if type(x) in _NUMBERS:
        return -1
    return x.ndim if issubclass(type(x), (np.ndarray, np.number)) else None


def _beside(np: Any, other: Any, scalar: Any) -> Any:
    kind = other.dtype.kind
    if kind not in "iuf":
        return scalar
    if not other.ndim:
        # An array without axes may be the target of +=, which must keep its dtype.
        is_narrow = other.dtype.itemsize < 8 and isinstance(other, np.generic)
        return np.array(scalar)[()] if is_narrow and abs(scalar) < 2**63 else scalar
    if type(scalar) not in _NUMBERS:
        if scalar.dtype.kind not in ("iuf" if kind == "f" else "iu") or np.ma.is_masked(scalar):
            return scalar
        scalar = scalar.item()
    if kind == "f" or type(scalar) is float:
        return scalar
    is_signed = kind == "i" or scalar < 0
    for size in (x for x in (1, 2, 4, 8) if x >= other.dtype.itemsize):
        half = 1 << 8 * size - 1
        if -half <= scalar < (half if is_signed else 2 * half):
            return np.dtype(f"{'i' if is_signed else 'u'}{size}").type(scalar)
    return scalar


def with_old_dtypes(first: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of NumPy, whose operands begin at the position ``first``."""
    operands = list(args)
    for i in range(first + 1, min(len(args), 3)):
        operands[first], operands[i] = promoted(operands[first], operands[i])
    return function(*operands, **kwargs)


def unless_empty(x: Any) -> Any:
    return False if type(x) not in _PLAIN and is_array(x) and not x.size else x


def whole(x: Any) -> Any:
    """Return a size or an index with its whole floats as integers."""
    if type(x) is list and any(type(y) is slice for y in x):
        return whole(tuple(x))
    if type(x) in (tuple, list):
        return type(x)(map(whole, x))
    if type(x) is slice:
        return slice(whole(x.start), whole(x.stop), whole(x.step))
    if is_array(x) and x.dtype.kind == "f" and (x == x.round()).all():
        return x.astype(int)
    np = sys.modules.get("numpy")
    is_real = isinstance(x, float) or (np is not None and isinstance(x, np.floating))
    return int(x) if is_real and x.is_integer() else x


class _Key:
    def __getitem__(self, index: object) -> object:
        return index


key = _Key()


class _Indexed:
    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, index: object) -> object:
        try:
            return self.array[index]
        except (IndexError, TypeError):
            pass
        return self.array[whole(index)]

    def __setitem__(self, index: object, value: object) -> None:
        try:
            self.array[index] = value
            return
        except (IndexError, TypeError):
            pass
        self.array[whole(index)] = value


def indexed(x: Any) -> Any:
    """Return what takes whole floats as indices, for an array in memory or in HDF5."""
    if type(x) in _PLAIN:
        return x
    is_stored = type(x).__name__ == "Dataset" and type(x).__module__.startswith("h5py")
    return _Indexed(x) if is_stored or is_array(x) else x


def _with_whole(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    try:
        return function(*args, **kwargs)
    except TypeError:
        pass
    return function(*map(whole, args), **kwargs)


def choose(
    choice: Callable[..., object],
    /,
    a: object,
    size: object = None,
    *args: object,
    **kwargs: object,
) -> object:
    """Draw once: a first try with a float would use up random numbers before it failed."""
    return choice(a, whole(size), *args, **kwargs)


def method(owner: Any, name: str) -> object:
    """Return one of the `METHODS`."""
    if name == "choice" and type(owner).__module__ == "numpy.random.mtrand":
        return functools.partial(choose, owner.choice)
    if not is_array(owner):
        if name == "clip" and owner is sys.modules.get("numpy"):
            return functools.partial(with_old_dtypes, 0, sys.modules["numpy"].clip)
        return getattr(owner, name)
    if name == "clip":
        return functools.partial(with_old_dtypes, 0, sys.modules["numpy"].clip, owner)
    if name == "ptp":
        return functools.partial(sys.modules["numpy"].ptp, owner)
    if name == "tostring":
        return owner.tobytes
    return functools.partial(_with_whole, getattr(owner, name))

"""The names that NumPy has removed since 2017."""

import sys
from collections.abc import Callable
from types import ModuleType

from ..runtime.text import as_bytes

_RENAMED = {
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], "inf"),
    **dict.fromkeys(["NAN", "NaN"], "nan"),
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "int0": "intp",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "product": "prod",
    "rank": "ndim",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "unicode_": "str_",
}


class _Casts:
    """``numpy.cast[dtype](value)``."""

    def __getitem__(self, dtype: object) -> Callable[[object], object]:
        return lambda value: sys.modules["numpy"].asarray(value).astype(dtype)


def restore(np: ModuleType) -> None:
    """Answer for the old names. They stay out of ``dir(numpy)``, which libraries read."""
    if not hasattr(np, "trapezoid"):
        return
    old = {name: getattr(np, new) for name, new in _RENAMED.items()}
    old |= {kind.__name__: kind for kind in (complex, float, int, object, str)}
    old |= {
        "NINF": -np.inf,
        "alen": len,
        "asfarray": lambda a, dtype=float: np.asarray(a, dtype),
        "asscalar": lambda a: a.item(),
        "cast": _Casts(),
        "in1d": lambda a, b, *args, **kwargs: np.isin(a, b, *args, **kwargs).ravel(),
        "msort": lambda a: np.sort(a, axis=0),
        "unicode": str,
    }
    missing, from_text = np.__getattr__, np.fromstring

    def fromstring(
        string: str | bytes, dtype: object = float, count: int = -1, sep: str = ""
    ) -> object:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        return np.frombuffer(as_bytes(string), dtype, count).copy()

    vars(np)["__getattr__"] = lambda name: old[name] if name in old else missing(name)
    vars(np)["fromstring"] = fromstring

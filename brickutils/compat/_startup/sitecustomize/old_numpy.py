"""The names that NumPy has removed since 2017."""

from types import ModuleType
from typing import Any

_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "PINF": "inf",
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "infty": "inf",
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

    def __init__(self, np: Any) -> None:
        self._np = np

    def __getitem__(self, dtype: Any) -> Any:
        return lambda value: self._np.asarray(value).astype(dtype)


def restore(numpy: ModuleType) -> None:
    """Answer for the old names. They stay out of ``dir(numpy)``, which libraries read."""
    np: Any = numpy
    if not hasattr(np, "trapezoid"):
        return
    old = {name: getattr(np, new) for name, new in _RENAMED.items()}
    old |= {kind.__name__: kind for kind in (complex, float, int, object, str)}
    old |= {
        "NINF": -np.inf,
        "alen": len,
        "asfarray": lambda a, dtype=float: np.asarray(a, dtype),
        "asscalar": lambda a: a.item(),
        "cast": _Casts(np),
        "in1d": lambda a, b, *args, **kwargs: np.isin(a, b, *args, **kwargs).ravel(),
        "msort": lambda a: np.sort(a, axis=0),
        "unicode": str,
    }
    missing, from_text = np.__getattr__, np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        return np.frombuffer(string, dtype, count).copy()

    np.__getattr__ = lambda name: old[name] if name in old else missing(name)
    np.fromstring = fromstring

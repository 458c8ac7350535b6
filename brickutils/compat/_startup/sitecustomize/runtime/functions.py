"""Python 2's built-in functions, and those of its library that have changed their results."""

import atexit
import builtins
import functools
import importlib
import io
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import files, ordering, running, text
from .arrays import promoted
from .division import divide, idivide


def _map(function: Callable[..., Any] | None, *iterables: Iterable[Any]) -> list[Any]:
    if len(iterables) == 1:
        items = files.lines(iterables[0])
        return list(items) if function is None else [function(x) for x in items]
    rows = itertools.zip_longest(*iterables)
    return list(rows) if function is None else [function(*row) for row in rows]


def _filter(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> object:
    kept = [x for x in items if (x if function is None else function(x))]
    return (
        "".join(kept) if isinstance(items, str) else tuple(kept) if type(items) is tuple else kept
    )


def _zip(*iterables: Iterable[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*iterables, strict=False))


def _range(*bounds: int) -> list[int]:
    return list(range(*bounds))


def _xrange(*bounds: float) -> range:
    return range(*map(int, bounds))


def _round(number: float, ndigits: int = 0) -> float:
    """Halves go away from zero, and the result is a float."""
    import decimal

    if not math.isfinite(number := float(number)):
        return number
    context = decimal.Context(prec=1000, rounding=decimal.ROUND_HALF_UP)
    step = decimal.Decimal(1).scaleb(-max(-400, min(400, operator.index(ndigits))))
    return float(context.quantize(decimal.Decimal(number), step))


def _hasattr(owner: object, name: str) -> bool:
    try:
        getattr(owner, name)
    except Exception:
        return False
    return True


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "chr": text.old_chr,
    "cmp": ordering.compare,
    "eval": running.evaluate,
    "execfile": running.execute_file,
    "filter": _filter,
    "format": text.old_format,
    "hasattr": _hasattr,
    "input": running.evaluate_input,
    "map": _map,
    "max": functools.partial(ordering.extreme, max),
    "min": functools.partial(ordering.extreme, min),
    "open": files.old_open,
    "ord": text.old_ord,
    "print": files.old_print,
    "range": _range,
    "round": _round,
    "sorted": ordering.old_sorted,
    "str": text.old_str,
    "unicode": text.old_unicode,
    "xrange": _xrange,
    "zip": _zip,
}
# These are types too.
CALLED_ONLY = frozenset(["str", "unicode", "xrange"])


def builtin(name: str, found: object) -> object:
    """Return the old function, unless the script has given the name to something else."""
    return REPLACEMENTS[name] if found is vars(builtins).get(name, builtin) else found


def _as_float(rounding: Callable[[float], int], x: float) -> float:
    return math.copysign(rounding(x), x) if math.isfinite(x) else float(x)


def _numpy_divide(a: object, b: object, *args: object, **kwargs: object) -> object:
    np = sys.modules["numpy"]
    are_integers = all(np.asarray(x).dtype.kind in "iub" for x in (a, b))
    return (np.floor_divide if are_integers else np.divide)(*promoted(a, b), *args, **kwargs)


def _check_output(*args: Any, **kwargs: Any) -> object:
    return files.with_text(sys.modules["subprocess"].check_output, *args, **kwargs)


def _writer_for(encoding: str) -> Callable[..., object]:
    plain = sys.modules["codecs"].getwriter(encoding)
    return lambda stream, *args: plain(getattr(stream, "buffer", stream), *args)


OF_MODULES: dict[tuple[str, str], Callable[..., Any]] = {
    ("codecs", "getwriter"): _writer_for,
    ("math", "ceil"): functools.partial(_as_float, math.ceil),
    ("math", "floor"): functools.partial(_as_float, math.floor),
    ("numpy", "divide"): _numpy_divide,
    ("operator", "div"): divide,
    ("operator", "idiv"): idivide,
    ("os", "fdopen"): files.old_open,
    ("subprocess", "check_output"): _check_output,
}


def of_module(module: str, name: str) -> object:
    return OF_MODULES[module, name]


@functools.cache
def start_python_2() -> None:
    """Make the few changes that have to hold for the whole process."""
    vars(builtins)["file"] = files.File
    atexit.register(files.end_open_line)
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    # So a seed gives the old shuffles, choices and integers.
    generator = importlib.import_module("random").Random
    unbiased = generator._randbelow
    generator._randbelow = lambda self, n: (
        int(self.random() * n) if n < 2**53 else unbiased(self, n)
    )

"""Python 2's built-in functions."""

import builtins
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import files, ordering, running, text
from .arrays import unless_empty
from .attributes import ADAPTERS, attribute


def _map(function: Callable[..., Any] | None, *iterables: Iterable[Any]) -> list[Any]:
    if len(iterables) == 1:
        items = files.lines(iterables[0])
        return list(items) if function is None else [function(x) for x in items]
    rows = itertools.zip_longest(*iterables)
    return list(rows) if function is None else [function(*row) for row in rows]


def _filter(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> object:
    kept = [x for x in items if unless_empty(x if function is None else function(x))]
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


def _getattr(owner: object, name: str, *default: object) -> object:
    try:
        if name == "__iter__" and issubclass(type(owner), str):
            # Scripts tell a string from a list by this.
            raise AttributeError("'str' object has no attribute '__iter__'")
        return attribute(owner, name) if name in ADAPTERS else getattr(owner, name)
    except AttributeError:
        if not default:
            raise
    return default[0]


def _hasattr(owner: object, name: str) -> bool:
    try:
        _getattr(owner, name)
    except Exception:
        return False
    return True


def _isinstance(x: object, kinds: Any) -> bool:
    """NumPy's usual integer was an ``int``, and bytes were a ``str``."""
    if isinstance(x, kinds):
        return True
    np, listed = sys.modules.get("numpy"), kinds if type(kinds) is tuple else (kinds,)
    was = str if issubclass(type(x), bytes) else int if np and type(x) is np.int64 else None
    return any(kind is was for kind in listed)


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "chr": text.old_chr,
    "cmp": ordering.compare,
    "eval": running.evaluate,
    "execfile": running.execute_file,
    "filter": _filter,
    "format": text.old_format,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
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

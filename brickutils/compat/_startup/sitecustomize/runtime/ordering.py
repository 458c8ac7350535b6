"""Python 2's order, in which anything can be compared with anything."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

Relation = Callable[[Any, Any], Any]
Key = Callable[[Any], Any]


def _rank(x: object) -> tuple[int, str]:
    """``None`` comes first, then the numbers, and then the rest by the names of their types."""
    if x is None:
        return 0, ""
    return (1, "") if isinstance(x, numbers.Real) else (2, type(x).__name__)


def _by_kind(a: Any, b: Any) -> int:
    for kind in (list, tuple):
        if isinstance(a, kind) and isinstance(b, kind):
            pairs = (compare(x, y) for x, y in zip(a, b, strict=False) if x is not y)
            return next(filter(None, pairs), compare(len(a), len(b)))
    if isinstance(a, dict) and isinstance(b, dict):
        return compare(*((len(x), old_sorted(x.items())) for x in (a, b)))
    return compare((_rank(a), id(a)), (_rank(b), id(b)))


def compare(a: Any, b: Any) -> int:
    """The built-in ``cmp``."""
    try:
        return -1 if a < b else 1 if a > b else 0
    except TypeError:
        return _by_kind(a, b)


def ordered(relation: Relation, a: object, b: object) -> Any:
    try:
        return relation(a, b)
    except TypeError as error:
        # Any other comes from inside somebody's method.
        if "not supported between" not in str(error):
            raise
    return relation(_by_kind(a, b), 0)


class Ordered:
    """An operand in a chain of comparisons, or a key to sort by."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __lt__(self, other: "Ordered") -> Any:
        return ordered(operator.lt, self.value, other.value)

    def __le__(self, other: "Ordered") -> Any:
        return ordered(operator.le, self.value, other.value)

    def __gt__(self, other: "Ordered") -> Any:
        return ordered(operator.gt, self.value, other.value)

    def __ge__(self, other: "Ordered") -> Any:
        return ordered(operator.ge, self.value, other.value)


def _by_keys(choose: Callable[..., Any], items: list[Any], keys: list[Any]) -> Any:
    """Return the positions that ``choose`` gives. The old order is slower, so it comes second."""
    try:
        return choose(range(len(items)), key=keys.__getitem__)
    except TypeError:
        pass
    return choose(range(len(items)), key=lambda i: Ordered(keys[i]))


def old_sorted(
    iterable: Iterable[Any],
    cmp: Relation | None = None,
    key: Key | None = None,
    reverse: object = False,
) -> list[Any]:
    items = list(iterable)
    keys = list(map(key, items)) if key else items
    keys = list(map(functools.cmp_to_key(cmp), keys)) if cmp else keys
    order = _by_keys(functools.partial(sorted, reverse=bool(reverse)), items, keys)
    return [items[i] for i in order]


def sort(items: list[Any], *args: Any, **kwargs: Any) -> None:
    items[:] = old_sorted(items, *args, **kwargs)


def extreme(choose: Callable[..., Any], *args: Any, key: Key | None = None, **rest: Any) -> Any:
    """``min`` or ``max``."""
    if not (items := list(args[0] if len(args) == 1 else args)):
        return choose(items, **rest)
    return items[_by_keys(choose, items, list(map(key, items)) if key else items)]

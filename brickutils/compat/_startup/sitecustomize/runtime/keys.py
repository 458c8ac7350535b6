"""Finding a string under either of its types. NumPy and HDF5 give bytes for what is text here."""

from typing import Any

from .arrays import is_array
from .text import as_bytes, as_text

_COLLECTIONS = (dict, set, frozenset, list, tuple)


def spelt_for(collection: Any, key: object) -> object:
    """Return ``key``, or the same string of the other type if ``collection`` has only that."""
    if not issubclass(type(key), (str, bytes)) or key in collection:
        return key
    other = as_bytes(key) if isinstance(key, str) else as_text(key)
    return other if other in collection else key


def is_in(item: Any, collection: Any) -> bool:
    if type(collection) in _COLLECTIONS or is_plain_table(collection):
        return item in collection or spelt_for(collection, item) is not item
    return (
        as_text(item) in as_text(collection)
        if _are_strings(item, collection)
        else item in collection
    )


def _are_strings(a: object, b: object) -> bool:
    return issubclass(type(a), (str, bytes)) and issubclass(type(b), (str, bytes))


def alike(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the operands of ``==``, of one type if they hold strings."""
    if type(a) is type(b):
        return a, b
    if _are_strings(a, b):
        return as_text(a), as_text(b)
    return (as_bytes(a), as_bytes(b)) if _holds_bytes(a) or _holds_bytes(b) else (a, b)


def _holds_bytes(x: Any) -> bool:
    return is_array(x) and x.dtype.kind == "S"


def get(table: dict[Any, Any], key: object, *default: object, **named: object) -> object:
    return table.get(spelt_for(table, key), *default, **named)


class _Keyed:
    __slots__ = ("table",)

    def __init__(self, table: dict[Any, Any]) -> None:
        self.table = table

    def __getitem__(self, key: object) -> object:
        return self.table[spelt_for(self.table, key)]

    def __setitem__(self, key: object, value: object) -> None:
        self.table[spelt_for(self.table, key)] = value


def is_plain_table(x: object) -> bool:
    """Whether ``x`` is a dictionary of Python's own, which may be asked twice."""
    return issubclass(type(x), dict) and type(x).__module__ in ("builtins", "collections")


def keyed(x: Any) -> Any:
    return _Keyed(x) if is_plain_table(x) else x

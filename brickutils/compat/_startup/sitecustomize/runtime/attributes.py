"""The methods and attributes that Python 2's own types had.

What an object has is asked of its type, since a project's ``__getattr__`` may raise anything.
"""

import contextlib
from collections.abc import Callable, ItemsView, Iterable, KeysView, Mapping, ValuesView
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from . import files, keys, ordering, text
from .library import OF_MODULES

Adapter = Callable[[Any, str], Any]

_OF_FUNCTIONS = {
    **{f"func_{x}": f"__{x}__" for x in ("closure", "code", "defaults", "dict", "doc", "globals")},
    "func_name": "__name__",
    "im_func": "__func__",
    "im_self": "__self__",
}
_OF_STRINGS: dict[str, Callable[..., Any]] = {
    "decode": text.decode,
    "encode": text.encode,
    "format": text.formatted,
    "translate": text.translate,
}
_TAKING_TEXT = (
    "endswith",
    "find",
    "partition",
    "replace",
    "rstrip",
    "split",
    "startswith",
    "strip",
)


def _has(owner: object, name: str) -> bool:
    return hasattr(owner if issubclass(type(owner), type | super) else type(owner), name)


def _listed(method: Callable[..., Any], *args: object, **kwargs: object) -> object:
    result = method(*args, **kwargs)
    return list(result) if isinstance(result, KeysView | ValuesView | ItemsView) else result


def _view(owner: Any, name: str) -> object:
    found = getattr(owner, name)
    kind = owner if issubclass(type(owner), type) else type(owner)
    return (
        partial(_listed, found) if issubclass(kind, Mapping | super) and callable(found) else found
    )


def _inherited(owner: Any, new: str, old: str) -> Any:
    """Return the method ``new``, passing over a project's own that is written by ``old``."""
    if not issubclass(type(owner), type | super):
        for kind in type(owner).__mro__:
            found = vars(kind).get(new)
            if found and not (isinstance(found, FunctionType) and old in found.__code__.co_consts):
                return found.__get__(owner, type(owner))
    return getattr(owner, new)


def _iterated(method: Callable[..., Any], *args: object) -> object:
    return iter(method(*args))


def _of_mapping(owner: Any, name: str) -> object:
    new = "__contains__" if name == "has_key" else name[4:]
    if _has(owner, name) or not _has(owner, new):
        return getattr(owner, name)
    if name == "has_key" and keys.is_plain_table(owner):
        return partial(keys.is_in, collection=owner)
    found = _inherited(owner, new, name)
    return partial(_iterated, found) if name.startswith("iter") else found


def _get(owner: Any, name: str) -> object:
    return partial(keys.get, owner) if keys.is_plain_table(owner) else getattr(owner, name)


def _next(owner: Any, name: str) -> object:
    is_file = files.is_file(owner) and _has(owner, "__next__")
    if is_file:
        return partial(files.with_text, owner.__next__)
    is_renamed = _has(owner, "__next__") and not _has(owner, name)
    return getattr(owner, "__next__" if is_renamed else name)


def _message(owner: Any, name: str) -> object:
    if not issubclass(type(owner), BaseException) or hasattr(owner, name):
        return getattr(owner, name)
    return owner.args[0] if len(owner.args) == 1 else ""


def _of_function(owner: Any, name: str) -> object:
    if type(owner) not in (FunctionType, MethodType):
        return getattr(owner, name)
    # A method that was read from its class is a plain function now.
    if type(owner) is FunctionType and name.startswith("im_"):
        return owner if name == "im_func" else None
    return getattr(owner, _OF_FUNCTIONS[name])


def _of_string(owner: Any, name: str) -> object:
    is_string = issubclass(type(owner), str | bytes)
    is_own = is_string and isinstance(getattr(type(owner), name, None), FunctionType)
    if is_string and not is_own:
        return partial(_OF_STRINGS[name], text.as_text(owner))
    return getattr(owner, name)


def _on_bytes(data: bytes, name: str, *args: object) -> object:
    with contextlib.suppress(TypeError):
        return getattr(data, name)(*args)
    return getattr(text.as_text(data), name)(*map(text.as_text, args))


def _taking_text(owner: Any, name: str) -> object:
    return (
        partial(_on_bytes, owner, name) if issubclass(type(owner), bytes) else getattr(owner, name)
    )


def _of_file(owner: Any, name: str) -> object:
    if not files.is_file(owner):
        return getattr(owner, name)
    if name == "xreadlines":
        return partial(files.lines, owner)
    own: dict[str, Callable[..., Any]] = {
        "read": files.read,
        "write": files.write_by_hand,
        "writelines": files.write_lines,
    }
    return (
        partial(own[name], owner) if name in own else partial(files.with_text, getattr(owner, name))
    )


def _write_rows(writer: Any, rows: Iterable[Iterable[object]]) -> None:
    writer.writerows(map(text.as_text, row) for row in rows)


def _of_csv(owner: Any, name: str) -> object:
    """Bytes, as from HDF5, would be written as their ``repr``."""
    if type(owner).__module__ != "_csv":
        return getattr(owner, name)
    return partial(_write_rows, owner) if name == "writerows" else lambda x: _write_rows(owner, [x])


def _sort(owner: Any, name: str) -> object:
    if issubclass(type(owner), list) and type(owner).sort is list.sort:
        return partial(ordering.sort, owner)
    return ordering.sort if owner is list else getattr(owner, name)


def _communicate(owner: Any, name: str) -> object:
    is_process = type(owner).__module__ == "subprocess"
    return partial(files.communicate, owner) if is_process else getattr(owner, name)


def _of_module(owner: Any, name: str) -> object:
    found = OF_MODULES.get((owner.__name__, name)) if issubclass(type(owner), ModuleType) else None
    return found or getattr(owner, name)


ADAPTERS: dict[str, Adapter] = {
    **dict.fromkeys(["keys", "values", "items"], _view),
    **{f"{kind}{x}": _of_mapping for kind in ("iter", "view") for x in ("keys", "values", "items")},
    "has_key": _of_mapping,
    "get": _get,
    "next": _next,
    "message": _message,
    "sort": _sort,
    **dict.fromkeys(["writerow", "writerows"], _of_csv),
    "communicate": _communicate,
    **dict.fromkeys(_OF_FUNCTIONS, _of_function),
    **dict.fromkeys(_OF_STRINGS, _of_string),
    **dict.fromkeys(_TAKING_TEXT, _taking_text),
    **dict.fromkeys(["read", "readline", "readlines", "xreadlines"], _of_file),
    **dict.fromkeys(["write", "writelines"], _of_file),
    **{name: _of_module for _, name in OF_MODULES},
}


def attribute(owner: object, name: str) -> object:
    return ADAPTERS[name](owner, name)

"""The names that Python has removed, where today's Python has their meaning."""

import builtins
import collections
import collections.abc
import functools
import importlib
import itertools
import math
import os
import sys
import time
import types
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from ..runtime.text import translate
from .callers import IN_PYTHON_2, Later, offer


def _execfile(
    path: str,
    global_names: dict[str, object] | None = None,
    local_names: Mapping[str, object] | None = None,
) -> None:
    if global_names is None:
        caller = sys._getframe(1)
        global_names, local_names = caller.f_globals, caller.f_locals
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), global_names, local_names)


def _apply(
    function: Callable[..., object], args: Iterable[object] = (), kwargs: Mapping[str, object] = {}
) -> object:
    return function(*args, **kwargs)


def _join(words: Iterable[str], sep: str = " ") -> str:
    return sep.join(words)


_LOWER = "abcdefghijklmnopqrstuvwxyz"
_METHODS = """capitalize center count expandtabs find index ljust lower lstrip replace rfind rindex
    rjust rsplit rstrip split strip swapcase upper"""
_TYPES = {
    "Boolean": bool,
    "Class": type,
    "Complex": complex,
    "Dict": dict,
    "Dictionary": dict,
    "Float": float,
    "Int": int,
    "List": list,
    "Long": int,
    "Object": object,
    "Slice": slice,
    "String": str,
    "Tuple": tuple,
    "Type": type,
    "UnboundMethod": types.FunctionType,
    "Unicode": str,
    "XRange": range,
}

# Libraries ask for these to learn which Python they are in, so only the project gets them.
ADDED: dict[str, dict[str, object]] = {
    "operator": {"isCallable": callable},
    "os": {"errno": Later("errno"), "getcwdu": os.getcwd},
    "string": {
        **{name: getattr(str, name) for name in _METHODS.split()},
        "atof": float,
        "atoi": int,
        "atol": int,
        "join": _join,
        "joinfields": _join,
        "letters": _LOWER + _LOWER.upper(),
        "lowercase": _LOWER,
        "maketrans": str.maketrans,
        "translate": translate,
        "uppercase": _LOWER.upper(),
        "zfill": lambda x, width: str(x).zfill(width),
    },
    "sys": {"exc_clear": lambda: None, "setdefaultencoding": lambda name: None},
    "types": {f"{name}Type": kind for name, kind in _TYPES.items()} | {"StringTypes": (str,)},
}


def add(module: ModuleType) -> None:
    names = ADDED[module.__name__]
    # In Python 3, a star would hide a script's own `join` or `split`.
    if module.__name__ in ("string", "types") and IN_PYTHON_2:
        names = names | {"__all__": [*module.__all__, *names]}
    offer(module, names)


def add_getargspec(inspect: Any) -> None:
    inspect.ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")  # type: ignore[misc]
    inspect.getargspec = lambda function: inspect.ArgSpec(*inspect.getfullargspec(function)[:4])


def add_gcd(fractions: ModuleType) -> None:
    vars(fractions)["gcd"] = math.gcd


def restore() -> None:
    abstract = set(collections.abc.__all__) - {"ByteString"}
    vars(collections).update({name: getattr(collections.abc, name) for name in abstract})
    vars(itertools).update(izip=zip, imap=map, ifilter=filter)
    vars(itertools).update(ifilterfalse=itertools.filterfalse, izip_longest=itertools.zip_longest)
    vars(builtins).update(
        xrange=range,
        unicode=str,
        basestring=str,
        long=int,
        unichr=chr,
        raw_input=input,
        reduce=functools.reduce,
        reload=importlib.reload,
        execfile=_execfile,
        cmp=lambda a, b: int(a > b) - int(a < b),
        intern=sys.intern,
        apply=_apply,
        StandardError=Exception,
    )
    vars(sys)["maxint"] = sys.maxsize
    vars(time)["clock"] = time.process_time

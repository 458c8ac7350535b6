"""The names that Python has removed, where today's Python has their meaning."""

import builtins
import collections
import collections.abc
import functools
import importlib
import io
import itertools
import math
import sys
import time
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from typing import Any

_RENAMED_MODULES = {
    "ConfigParser": "configparser",
    "Queue": "queue",
    "__builtin__": "builtins",
    "cPickle": "pickle",
    "copy_reg": "copyreg",
}


class _RenamedModules:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in _RENAMED_MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        current = importlib.import_module(_RENAMED_MODULES[module.__name__])
        vars(module).update({k: x for k, x in vars(current).items() if not k.startswith("__")})
        if module.__name__ == "cPickle":
            # Its files are likely Python 2's, whose arrays and strings only latin-1 can read.
            module.loads = functools.partial(current.loads, encoding="latin1")
            module.load = lambda file, **kw: current.load(_raw(file), **{"encoding": "latin1"} | kw)
            module.dump = lambda obj, file, *args, **kw: current.dump(obj, _raw(file), *args, **kw)


def _raw(file: object) -> object:
    """Python 2 let a pickle's file be opened without ``"b"``."""
    return file.buffer if isinstance(file, io.TextIOWrapper) else file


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


def _add_getargspec(inspect: Any) -> None:
    inspect.ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")  # type: ignore[misc]
    inspect.getargspec = lambda function: inspect.ArgSpec(*inspect.getfullargspec(function)[:4])


AFTER_IMPORT = {"inspect": _add_getargspec, "fractions": lambda x: setattr(x, "gcd", math.gcd)}


def restore() -> None:
    sys.meta_path.append(_RenamedModules())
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
    )
    vars(sys)["maxint"] = sys.maxsize
    vars(time)["clock"] = time.process_time

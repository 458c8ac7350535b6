"""The modules that Python has renamed, split or removed."""

import builtins
import collections
import collections.abc
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

from .callers import Later, is_project, offer

_RENAMED = {
    "BaseHTTPServer": "http.server",
    "HTMLParser": "html.parser",
    "Queue": "queue",
    "SimpleHTTPServer": "http.server",
    "SocketServer": "socketserver",
    "Tkinter": "tkinter",
    "UserList": "collections",
    "UserString": "collections",
    "__builtin__": "builtins",
    "cookielib": "http.cookiejar",
    "copy_reg": "copyreg",
    "htmlentitydefs": "html.entities",
    "httplib": "http.client",
    "thread": "_thread",
    "urlparse": "urllib.parse",
    "xmlrpclib": "xmlrpc.client",
}
# Libraries try the other names to learn which Python they are in.
_FOR_LIBRARIES_TOO = {"ConfigParser", "Queue", "__builtin__", "cPickle", "copy_reg", "scipy.misc"}
_URLLIB = {
    "error": "ContentTooShortError",
    "parse": "quote quote_plus unquote unquote_plus urlencode",
    "request": "getproxies pathname2url url2pathname urlcleanup urlopen urlretrieve",
}


def amend_urllib(urllib: ModuleType) -> None:
    offer(
        urllib, {x: Later(f"urllib.{k}", x) for k, names in _URLLIB.items() for x in names.split()}
    )


def import_pickle(compiled: ModuleType) -> None:
    """``_pickle`` is amended along with ``pickle``."""
    importlib.import_module("pickle")


def _names_of(*modules: str) -> dict[str, Any]:
    found = (vars(importlib.import_module(module)) for module in modules)
    return {name: x for names in found for name, x in names.items() if name[0] != "_"}


def _pickle() -> dict[str, object]:
    names = _names_of("pickle")
    from . import pickles

    return names | pickles.NAMES


def _string_io() -> dict[str, object]:
    from .string_io import StringIO

    return dict.fromkeys(["InputType", "OutputType", "StringIO"], StringIO)


def _config_parser() -> dict[str, object]:
    names = _names_of("configparser")
    if not hasattr(raw := names["RawConfigParser"], "readfp"):
        raw.readfp = raw.read_file
    return names | {"SafeConfigParser": names["ConfigParser"]}


def _commands() -> dict[str, object]:
    import subprocess

    def getstatusoutput(command: str) -> tuple[int, str]:
        # The status is that of `wait`, with the exit code in its second byte.
        code, output = subprocess.getstatusoutput(command)
        return code << 8 if code >= 0 else -code, output

    return {"getoutput": subprocess.getoutput, "getstatusoutput": getstatusoutput}


def _exceptions() -> dict[str, object]:
    classes = {name: x for name, x in vars(builtins).items() if isinstance(x, type)}
    return {name: x for name, x in classes.items() if issubclass(x, BaseException)}


class DictMixin(collections.abc.MutableMapping[Any, Any]):
    """A mapping from ``keys`` and ``__getitem__``, and whichever others a subclass has."""

    def keys(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs the method keys.")

    def __iter__(self) -> collections.abc.Iterator[object]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(f"{type(self).__name__} has no __setitem__.")

    def __delitem__(self, key: object) -> None:
        raise TypeError(f"{type(self).__name__} has no __delitem__.")


def _load_source(name: str, pathname: str, file: object = None) -> ModuleType:
    loader = SourceFileLoader(name, pathname)
    spec: Any = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    # A module of that name runs again, and keeps what the file does not set.
    is_new, module = name not in sys.modules, importlib.util.module_from_spec(spec)
    vars(sys.modules.setdefault(name, module)).update(vars(module))
    try:
        loader.exec_module(sys.modules[name])
    except BaseException:
        if is_new:
            del sys.modules[name]
        raise
    return sys.modules[name]


_MADE: dict[str, Callable[[], dict[str, object]]] = {
    "ConfigParser": _config_parser,
    "StringIO": _string_io,
    "UserDict": lambda: {
        **dict.fromkeys(["IterableUserDict", "UserDict"], collections.UserDict),
        "DictMixin": DictMixin,
    },
    "cPickle": _pickle,
    "cStringIO": _string_io,
    "commands": _commands,
    "exceptions": _exceptions,
    "imp": lambda: {
        "load_source": _load_source,
        "new_module": ModuleType,
        "reload": importlib.reload,
    },
    "scipy.misc": dict,
    "sets": lambda: {"ImmutableSet": frozenset, "Set": set},
    "urllib2": lambda: _names_of("urllib.error", "urllib.request"),
}


def _importer() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    machinery = ("importlib", "_frozen_importlib", "sitecustomize")
    while frame and str(frame.f_globals.get("__name__")).startswith(machinery):
        frame = frame.f_back
    return frame


class Finder:
    """Comes last, so that a module which does exist is never hidden."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _RENAMED and name not in _MADE:
            return None
        loader: Any = self
        is_welcome = name in _FOR_LIBRARIES_TOO or is_project(_importer())
        return ModuleSpec(name, loader) if is_welcome else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if (name := module.__name__) in _RENAMED:
            sys.modules[name] = importlib.import_module(_RENAMED[name])
        else:
            vars(module).update(_MADE[name]())

"""``yaml.load`` without a loader. It reads data, and calls nothing that a file names."""

import argparse
import collections
import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import yaml

from ..runtime.text import as_bytes

_PYTHON = "tag:yaml.org,2002:python/"


def _refuse(loader: yaml.FullLoader, tag: str, node: yaml.Node) -> NoReturn:
    raise yaml.constructor.ConstructorError(
        problem=f"yaml.load without a loader reads only data, and !!python/{tag} could run code. "
        "If you trust the file, pass Loader=yaml.UnsafeLoader.",
        problem_mark=node.start_mark,
    )


def _call(loader: yaml.FullLoader, node: yaml.Node) -> dict[Any, Any]:
    """Return the parts of a call, which has a short form for arguments alone."""
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return {"args": loader.construct_sequence(node, deep=True)}


def _ordered(loader: yaml.FullLoader, node: yaml.Node) -> object:
    call = _call(loader, node)
    return collections.OrderedDict(*call.get("args", ())) | call.get("dictitems", {})


def _namespace(loader: yaml.FullLoader, node: yaml.MappingNode) -> object:
    namespace = argparse.Namespace()
    vars(namespace).update(loader.construct_mapping(node, deep=True))
    return namespace


def _dtype(loader: yaml.FullLoader, node: yaml.Node) -> object:
    import numpy as np

    call = _call(loader, node)
    if not re.fullmatch(r"[biufc]\d+", code := str(call["args"][0])):
        _refuse(loader, f"object/apply:numpy.dtype of {code}", node)
    return np.dtype(code).newbyteorder(call["state"][1])


def _scalar(loader: yaml.FullLoader, node: yaml.Node) -> object:
    import numpy as np

    dtype, data = _call(loader, node)["args"]
    return np.frombuffer(as_bytes(data), dtype)[0]


# What `yaml.dump` writes for the settings and results of an experiment.
_DATA: dict[str, Callable[..., object]] = {
    "object/apply:collections.OrderedDict": _ordered,
    "object/apply:numpy._core.multiarray.scalar": _scalar,
    "object/apply:numpy.core.multiarray.scalar": _scalar,
    "object/apply:numpy.dtype": _dtype,
    "object:argparse.Namespace": _namespace,
}


def _loader() -> type:
    """Make it anew, since a script adds its own tags to the loader that was the default."""
    old = yaml.Loader
    prefixes = {
        k: x for k, x in old.yaml_multi_constructors.items() if not str(k).startswith(_PYTHON)
    }
    tables = {
        "yaml_constructors": {_PYTHON + k: x for k, x in _DATA.items()} | old.yaml_constructors,
        "yaml_multi_constructors": {_PYTHON: _refuse} | prefixes,
        "yaml_implicit_resolvers": old.yaml_implicit_resolvers,
        "yaml_path_resolvers": old.yaml_path_resolvers,
    }
    return type("DataLoader", (yaml.FullLoader,), tables)


def _with_default(real: Callable[[object, type], object]) -> Callable[..., object]:
    @functools.wraps(real)
    def load(stream: object, Loader: type | None = None) -> object:
        return real(stream, Loader or _loader())

    return load


def amend_yaml(module: ModuleType) -> None:
    vars(module).update({name: _with_default(vars(module)[name]) for name in ("load", "load_all")})

"""Old calls of libraries that have drifted, Python's own among them.

A module is amended when it is imported, and only then is the file that amends it read.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import callers, python_modules, python_names

# For each module, the files here and their functions that amend it.
_AMENDMENTS = {
    **dict.fromkeys(python_names.ADDED, "python_names:add"),
    **dict.fromkeys(["bz2", "struct", "zlib"], "binary:take_text"),
    "PIL.Image": "science:amend_pillow",
    "_pickle": "python_modules:import_pickle",
    "base64": "binary:amend_base64",
    "fractions": "python_names:add_gcd",
    "h5py": "science:amend_h5py",
    "hashlib": "binary:amend_hashlib",
    "inspect": "python_names:add_getargspec",
    "matplotlib.pyplot": "science:amend_pyplot",
    "numpy": "numpy_names:restore numpy_calls:amend_calls numpy_files:amend_files",
    "numpy.random": "numpy_calls:amend_random",
    "pandas": "science:amend_pandas",
    "pickle": "pickles:amend_pickle",
    "scipy": "science:amend_scipy",
    "scipy.misc": "science:fill_misc",
    "scipy.ndimage": "science:amend_ndimage",
    "urllib": "python_modules:amend_urllib",
    "yaml": "yaml_files:amend_yaml",
}


def install() -> None:
    python_names.restore()
    loaded = [sys.modules[name] for name in _AMENDMENTS if name in sys.modules]
    sys.meta_path.insert(0, _Finder())
    sys.meta_path.append(python_modules.Finder())
    for module in loaded:
        _amend(module)


def _amend(module: ModuleType) -> None:
    for entry in _AMENDMENTS[module.__name__].split():
        file, function = entry.split(":")
        getattr(importlib.import_module(f".{file}", __name__), function)(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # A module that is reloaded has been amended.
        if name not in _AMENDMENTS or target:
            return None
        specs = (x.find_spec(name, path) for x in sys.meta_path if x is not self)
        spec = next(filter(None, specs), None)
        if (
            spec
            and spec.loader
            and not (spec.has_location and callers.is_project_file(str(spec.origin)))
        ):
            loader: Any = _Loader(spec.loader)
            spec.loader = loader
        return spec


class _Loader:
    """Stands in for a loader until the module runs. Built-in modules share theirs."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        _amend(module)

"""What Python runs as it starts under ``brickutils run``.

It imports neither NumPy nor brickutils, since a script may first set variables that those read.
"""

import builtins
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

from . import hints, hooks, libraries, runtime
from .translation.loading import Translator


def _start() -> None:
    here = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    sys.meta_path.insert(0, hooks.Hooks())
    # This package hides the system's own module of the same name.
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    vars(builtins)["__old__"] = runtime
    root = os.environ.get("BRICKUTILS_PROJECT")
    Translator(Path(root) if root else None, os.environ.get("BRICKUTILS_PYTHON", "3")).install()
    libraries.install()
    hints.install()


if __name__ == "sitecustomize":
    _start()

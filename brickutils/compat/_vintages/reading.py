"""A project's files and their trees: by the translator under ``run``, and elsewhere as Python 3."""

import ast
import importlib
import sys
import warnings
from pathlib import Path

# The name under which `run` has loaded it. It imports this package, and so cannot be imported here.
_TRANSLATOR = "sitecustomize.translation"


def scripts_in(root: Path) -> set[Path]:
    """Return the project's own files, resolved as ``root`` must be."""
    if _TRANSLATOR in sys.modules:
        found = importlib.import_module(f"{_TRANSLATOR}.project").python_files(root)
    else:
        found = root.rglob("*.py")
    return {x for x in map(Path.resolve, found) if x.is_relative_to(root)}


def tree_of(path: Path) -> ast.Module | None:
    """Return a file's tree, unless it cannot be read."""
    try:
        if _TRANSLATOR in sys.modules:
            return importlib.import_module(f"{_TRANSLATOR}.sources").read(path).tree
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (SyntaxError, OSError, ValueError):
        return None

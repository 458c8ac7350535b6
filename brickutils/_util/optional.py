"""Imports of packages that plain training does not need."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say which extra of brickutils installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which comes with the extra '{extra}'. "
            f'Install it from your clone of brickutils, with: pip install ".[{extra}]"',
            name=error.name,
        ) from error

"""The entries of the alias tables.

An entry is a module, which offers all its public names, or ``module:names``, where a name may be
``legacy=actual``. Of a legacy module's entries, later ones win.
"""

import importlib
from types import ModuleType
from typing import Any


def native(*entries: str) -> list[str]:
    """Return entries for modules of brickutils."""
    return [f"brickutils.{entry}" for entry in entries]


def exports(source: str) -> dict[str, Any]:
    """Return what one entry of a table offers."""
    module_name, _, chosen = source.partition(":")
    module = importlib.import_module(module_name)
    if chosen:
        renames = [word.partition("=") for word in chosen.split()]
        return {name: getattr(module, actual or name) for name, _, actual in renames}
    # A module's own sub-modules would hide the legacy ones of the same names.
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    }

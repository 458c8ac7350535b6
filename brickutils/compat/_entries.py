"""The entries of the alias tables.

An entry is ``module:names``, where a name may be ``legacy=actual``, or a module that lists its
names in ``__all__``. Of a legacy module's entries, later ones win.
"""

import importlib
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from brickutils.compat._patching import native_of


def native(*entries: str) -> list[str]:
    """Return entries for modules of brickutils."""
    return [f"brickutils.{entry}" for entry in entries]


def exports(source: str) -> dict[str, Any]:
    module_name, _, chosen = source.partition(":")
    module = importlib.import_module(module_name)
    if not chosen and module_name.startswith("pytensor"):
        return {name: x for name, x in vars(module).items() if _is_of_pytensor(name, x)}
    renames = [word.partition("=") for word in chosen.split() or module.__all__]
    return {name: getattr(module, actual or name) for name, _, actual in renames}


def _is_of_pytensor(name: str, value: object) -> bool:
    """Its modules seldom list their names, and also hold what they import for themselves."""
    # A module's own sub-modules would hide the legacy ones of the same names.
    if name.startswith("_") or isinstance(value, ModuleType):
        return False
    home = str(getattr(value, "__module__", "pytensor"))
    is_definition = inspect.isclass(value) or inspect.isroutine(value) or home == "typing"
    return home.startswith("pytensor") or not is_definition


def with_old_meanings(names: dict[str, Any], sources: Iterable[str]) -> dict[str, Any]:
    """Return ``names`` with each class and function replaced that ``sources`` have an older of."""
    older = [x for source in sources for x in exports(source).values()]
    classes = {native_of(x): x for x in older if native_of(x)}
    functions = {x.__name__: x for x in older if inspect.isfunction(x)}

    def old(value: object) -> object:
        if inspect.isfunction(value):
            return functions.get(value.__name__, value)
        return classes.get(value, value) if inspect.isclass(value) else value

    return {name: old(value) for name, value in names.items()}

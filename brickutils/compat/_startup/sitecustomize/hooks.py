"""Acting on an import only when a script makes it."""

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import Any

LEGACY_PACKAGES = {"theano", "blocks", "blocks_extras", "fuel", "picklable_itertools"}


class Hooks:
    """Installs the old import names when one is asked for, and amends modules once they load."""

    def __init__(self, after_import: Mapping[str, Callable[[ModuleType], None]]) -> None:
        self._amendments = dict(after_import)
        for name in set(after_import) & set(sys.modules):
            self._amendments.pop(name)(sys.modules[name])

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in LEGACY_PACKAGES:
            return _facade(name)
        if name not in self._amendments:
            return None
        specs = (x.find_spec(name, None) for x in sys.meta_path if not isinstance(x, Hooks))
        spec: Any = next(filter(None, specs), None)
        if spec:
            load = spec.loader.exec_module

            def load_and_amend(module: ModuleType) -> None:
                load(module)
                self._amendments[name](module)

            spec.loader.exec_module = load_and_amend
        return spec


def _facade(name: str) -> ModuleSpec | None:
    own = None if "." in name else PathFinder.find_spec(name)
    # A project's own blocks.py is no copy of Blocks. And a child may be another Python altogether.
    if (own and own.submodule_search_locations is None) or not find_spec("brickutils"):
        return None
    return importlib.import_module("brickutils.compat._importing").Finder().find_spec(name)

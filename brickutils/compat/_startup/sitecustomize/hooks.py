"""Installing the old import names only when a script asks for one."""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

LEGACY_PACKAGES = {"theano", "blocks", "blocks_extras", "fuel", "picklable_itertools"}


class Hooks:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        return _facade(name, path) if name.partition(".")[0] in LEGACY_PACKAGES else None


def _facade(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    own = None if "." in name else PathFinder.find_spec(name)
    # A project's own blocks.py is no copy of Blocks. And a child may be another Python altogether.
    if (own and own.submodule_search_locations is None) or not find_spec("brickutils"):
        return None
    return importlib.import_module("brickutils.compat._importing").Finder().find_spec(name, path)

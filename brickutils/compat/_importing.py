"""The import hook that builds the legacy modules from the alias tables."""

import functools
import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from datetime import date
from types import ModuleType
from typing import Any

from brickutils.compat import _settings as settings
from brickutils.compat._blocks import aliases as of_blocks
from brickutils.compat._entries import exports, with_old_meanings
from brickutils.compat._fuel import aliases as of_fuel
from brickutils.compat._omissions import advice_for, refusal, stand_ins
from brickutils.compat._theano import aliases as of_theano
from brickutils.compat._vintages import setting as vintage

MODULES = {**of_theano.MODULES, **of_blocks.MODULES, **of_fuel.MODULES}
PACKAGES = {"theano": of_theano, "blocks": of_blocks, "fuel": of_fuel}
# The original module lacked these, and a star import would put them over others of their names.
_NOT_BY_STAR = {"blocks.bricks": ("Merge",)}
_OLD_MEANINGS = {"blocks": of_blocks.OLD_MEANINGS, "fuel": of_fuel.OLD_MEANINGS}


class _Facade(ModuleType):
    """A legacy module. Its sub-modules are imported when they are first read as attributes."""

    def __getattr__(self, name: str) -> Any:
        dotted = f"{self.__name__}.{name}"
        if dotted in MODULES:
            return importlib.import_module(dotted)
        if advice_for(dotted) and not name.startswith("__"):
            raise AttributeError(refusal(dotted))
        raise AttributeError(f"module {self.__name__!r} (by brickutils) has no attribute {name!r}")

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle saves a script's class with the modules that it names, and knows plain ones.
        return importlib.import_module, (self.__name__,)

    def __call__(self, *args: object, **kwargs: object) -> object:
        """Stand in for the function of the module's own name, as ``recurrent`` is both."""
        return getattr(self, self.__name__.rpartition(".")[2])(*args, **kwargs)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        # Projects carry copies of this package, with modules of their own that need only Blocks.
        is_extra = fullname.partition(".")[0] == "blocks_extras"
        own = importlib.machinery.PathFinder.find_spec(fullname, path) if is_extra else None
        if fullname not in MODULES:
            if advice_for(fullname) and not own:
                # Not ModuleNotFoundError, whose message `from package import name` would drop.
                raise ImportError(refusal(fullname), name=fullname)
            return None
        spec = importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        if own and own.submodule_search_locations:
            spec.submodule_search_locations = list(own.submodule_search_locations)
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Facade(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in PACKAGES:
            _set_up(module.__name__)
        names = {k: x for entry in MODULES[module.__name__] for k, x in exports(entry).items()}
        names = with_old_meanings(names, _OLD_MEANINGS.get(module.__name__.partition(".")[0], ()))
        names.update(stand_ins(module.__name__))
        hidden = _NOT_BY_STAR.get(module.__name__, ())
        starred = [x for x in names if not x.startswith("__") and x not in hidden]
        vars(module).update(names, __all__=starred)


@functools.cache
def _set_up(package: str) -> None:
    """Read the package's settings only now, as a script may set their variables before it."""
    # Both others took floatX from Theano.
    settings.apply("theano")
    settings.apply(package)
    # All are imported before any is called, so that no hook sees a class of ours being made.
    for adapt in [x for entry in PACKAGES[package].ADAPTERS for x in exports(entry).values()]:
        adapt()


def install(as_of: str | int | date | None = None) -> None:
    """Make ``import theano``, ``import blocks`` and ``import fuel`` work in this process.

    ``blocks`` and ``fuel`` then offer the objects of brickutils, or where a meaning differs their
    subclasses, and ``theano`` those of PyTensor. ``blocks_extras`` and ``picklable_itertools`` come
    with them. It can be called again. If a real package of one of these names is already
    imported, this raises ``RuntimeError`` and changes nothing.

    Args:
        as_of: A day, or a month such as ``"2015-05"`` or a year, which stand for their last day.
            What is built from now on, here and in child processes, gets that day's meanings.
            Without it they stay as they are: the last ones, unless a date has been given before.

    >>> install()
    >>> import blocks.bricks, brickutils.bricks
    >>> issubclass(blocks.bricks.Linear, brickutils.bricks.Linear)
    True
    """
    for package in PACKAGES:
        module = sys.modules.get(package)
        if module is not None and not isinstance(module, _Facade):
            origin = getattr(module, "__file__", None) or "an unknown place"
            raise RuntimeError(
                f"A package named {package} is already imported, from {origin}, and brickutils "
                "will not shadow it. Call install() before that import, or rename the package."
            )
    if as_of is not None:
        vintage.choose(as_of)
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())

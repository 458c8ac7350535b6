"""Names of a module that only the project sees. Libraries keep the real ones."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType, ModuleType
from typing import NamedTuple

from ..runtime.running import Process

_RUNTIME = os.path.join(os.path.dirname(os.path.dirname(__file__)), "runtime", "")
IN_PYTHON_2 = os.environ.get("BRICKUTILS_PYTHON") == "2"
_LIBRARY_FILES: set[str] = set()


@functools.cache
def is_project_file(path: str) -> bool:
    """Tell whether ``run`` translates a file. What translated code calls acts for it."""
    return path.startswith(_RUNTIME) or Process.translator.version_for(path) is not None


def is_project(frame: FrameType | None) -> bool:
    """Tell whether a frame runs the project's code, or that of ``run -c``."""
    if frame is None:
        return False
    path = frame.f_code.co_filename
    if path[:1] == "<":
        file = frame.f_globals.get("__file__")
        is_main = frame.f_globals.get("__name__") == "__main__"
        return is_project_file(file) if isinstance(file, str) else is_main
    if not is_project_file(path):
        _LIBRARY_FILES.add(path)
    return path not in _LIBRARY_FILES


class Later(NamedTuple):
    """A module, or a name in it, that is imported when it is asked for."""

    module: str
    name: str = ""

    def get(self) -> object:
        module = importlib.import_module(self.module)
        return getattr(module, self.name) if self.name else module


def offer(module: ModuleType, names: Mapping[str, object]) -> None:
    """Answer with ``names`` when the project looks them up in ``module``.

    Compiled code has no frame, so what the project calls directly gets them too.
    """
    if added := {name: x for name, x in names.items() if name not in vars(module)}:
        _add(module, added)
    # A property is the one thing that is asked before a module's own dictionary.
    if both := {name: _either(module, name, x) for name, x in names.items() if name not in added}:
        kept = {f"_amended_{name}": x for name, x in names.items() if isinstance(x, Amended)}
        module.__class__ = type(
            "module", (type(module),), {**both, **kept, "__reduce__": _by_import}
        )


def _by_import(module: ModuleType) -> tuple[object, ...]:
    return importlib.import_module, (module.__name__,)


def _add(module: ModuleType, names: Mapping[str, object]) -> None:
    otherwise = vars(module).get("__getattr__")

    def find(name: str) -> object:
        if name in names and is_project(sys._getframe().f_back):
            return found.get() if isinstance(found := names[name], Later) else found
        if otherwise:
            return otherwise(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


def _either(module: ModuleType, name: str, old: object) -> property:
    own = vars(module)
    real = own[name]

    def get(_: ModuleType) -> object:
        try:
            # This is on the way of each `np.asarray` in a library, so it asks as little as it can.
            if sys._getframe(1).f_code.co_filename in _LIBRARY_FILES:
                return own[name]
            return old if own[name] is real and is_project(sys._getframe(1)) else own[name]
        except KeyError:
            raise AttributeError(name) from None
        except ValueError:  # No Python is calling.
            return own[name]

    return property(
        get, lambda _, x: own.update({name: real if x is old else x}), lambda _: own.pop(name)
    )


class Amended:
    """Calls ``amendment(real, ...)``, and otherwise passes for that function of ``module``."""

    def __init__(self, module: ModuleType, name: str, amendment: Callable[..., object]) -> None:
        self._module, self._name, self._amendment = module, name, amendment
        self._real = getattr(module, name)
        functools.update_wrapper(self, self._real, updated=())

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._amendment(self._real, *args, **kwargs)

    def __getattr__(self, name: str) -> object:
        if name == "_numba_type_":
            context = sys.modules["numba.core.registry"].cpu_target.typing_context
            return context.resolve_value_type(self._real)
        return getattr(self._real, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> tuple[object, ...]:
        # A plain Python loads it as the real one.
        return getattr, (self._module, f"_amended_{self._name}", self._real)


def amend(module: ModuleType, amendments: Mapping[str, Callable[..., object]]) -> None:
    """Send the project's calls of these functions to their amendments."""
    offer(module, {name: Amended(module, name, x) for name, x in amendments.items()})

"""The names under which classes and functions are stored. To find one, nothing is imported."""

import sys
from collections.abc import Callable
from typing import Any

from brickutils._state.kinds import is_users
from brickutils._util.state import UnsavableStateError


def name_of(definition: Callable[..., object]) -> list[str]:
    """Return its module and its name. For one of ours that is a public module, where one has it."""
    name = getattr(definition, "__qualname__", definition.__name__)
    module = getattr(definition, "__module__", None) or "numpy"
    if is_users(definition):
        return [module, name]
    top = name.partition(".")[0]
    offering = [k for k, x in _our_modules().items() if top in x.get("__all__", ())]
    public = [x for x in offering if "._" not in x and _within(x, name) is definition]
    return [max(sorted(public), key=lambda x: _shared(x, module), default=module), name]


def named(stored: list[str]) -> Any:
    """Return what `name_of` gave this name, or ``None``."""
    module, name = stored
    if "<locals>" in name:
        todo, same = [object], []
        while todo:
            todo += (below := type.__subclasses__(todo.pop()))
            same += [x for x in below if x.__qualname__ == name and x.__module__ == module]
        return same[-1] if same else None
    if (found := _within(module, name)) is not None or module.partition(".")[0] != "brickutils":
        return found
    # A private module has moved. The nearest that defines the name counts, unless two are as near.
    homes = [x for x in _our_modules() if getattr(_within(x, name), "__module__", None) == x]
    nearest = [x for x in homes if _shared(x, module) == max(_shared(y, module) for y in homes)]
    return _within(nearest[0], name) if len(nearest) == 1 else None


def found_by(stored: list[str]) -> Any:
    """As `named`, for what has to be there."""
    if (found := named(stored)) is None:
        raise UnsavableStateError(f"the script no longer has {'.'.join(stored)}")
    return found


def _our_modules() -> dict[str, dict[str, Any]]:
    return {k: vars(x) for k, x in list(sys.modules.items()) if k.partition(".")[0] == "brickutils"}


def _within(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _shared(first: str, second: str) -> int:
    """Count the words that two modules' names have in common."""
    words = [{x.lstrip("_") for x in name.split(".")} for name in (first, second)]
    return len(words[0] & words[1])

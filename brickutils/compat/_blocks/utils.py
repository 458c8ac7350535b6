"""Helpers that ``blocks.utils`` once had."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input


def named_copy(variable: Variable, new_name: str) -> Variable:
    """Return a copy of ``variable`` under another name."""
    return variable.copy(new_name)


def graph_inputs(
    variables: Iterable[Variable], blockers: Iterable[Variable] | None = None
) -> list[Variable]:
    """Return what ``variables`` need data for, without looking behind ``blockers``."""
    return [x for x in variables_of(variables, set(blockers or ())) if is_graph_input(x)]


def update_instance(self: Any, kwargs: Mapping[str, Any], ignore: bool = True) -> None:
    """Set attributes from ``locals()``; with ``ignore``, not ``self``, ``args`` or ``kwargs``."""
    for name, value in kwargs.items():
        if not (ignore and name in ("self", "args", "kwargs", "__class__")):
            setattr(self, name, value)

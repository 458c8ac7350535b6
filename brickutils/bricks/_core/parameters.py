"""The list of a brick's parameters, in which one may be tied to another brick's."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from pytensor.graph.basic import Variable

from brickutils._util.annotating_list import AnnotatingList
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._annotations import bricks_of


class Holder(Protocol):
    """The brick, as its list of parameters knows it."""

    @property
    def parameters(self) -> Sequence[Variable]: ...

    def _adopt(self, parameter: Variable) -> None: ...

    def _follow_replacements(self, before: Sequence[object]) -> None: ...


class Parameters(AnnotatingList):
    """A brick's parameters. What enters gains the role `PARAMETER`, and the brick's annotation.

    To tie weights, put another brick's parameter, or an expression of it, in the place of one.
    It stays that brick's: by its path, and for initialization.
    """

    def __init__(self, brick: Holder, items: Iterable[Variable] | None = None) -> None:
        self.brick = brick
        super().__init__(items)

    def _setitem(self, key: int, value: object) -> None:
        if isinstance(value, Variable):
            self.brick._adopt(value)

    def __setitem__(self, key: int | slice, value: Any) -> None:
        before = list(self)
        super().__setitem__(key, value)
        self.brick._follow_replacements(before)


def is_own(parameter: Variable, brick: Holder) -> bool:
    """Whether ``parameter`` holds a value, and belongs to ``brick`` or to no brick."""
    owners = bricks_of(parameter)
    return is_shared_variable(parameter) and (brick in owners or not owners)


def own_parameters_in(expression: Variable, brick: Holder) -> list[Variable]:
    """Return what ``brick`` has to store for ``expression``, in the order of its parameters."""
    if is_shared_variable(expression):
        return [expression] if is_own(expression, brick) else []
    stored = [x for x in variables_of([expression]) if is_shared_variable(x)]
    own = [x for x in stored if brick in bricks_of(x)]
    listed = [x for x in brick.parameters if x in own]
    return listed + [x for x in own if x not in listed]

"""Picking variables by role, brick, application or name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.graph._annotations import (
    SHORT_NAME,
    BrickAnnotation,
    bricks_of,
    get_application_call,
)
from brickutils.graph._computation import ComputationGraph
from brickutils.graph.roles import VariableRole, has_roles


@dataclass(eq=False)
class VariableFilter:
    """Keeps the variables that meet every criterion given.

    Attributes:
        roles: The variable has one of these, or all of them if ``each_role``.
        bricks: Its brick is one of these, or an instance of one of these classes.
        name: Its short name, such as ``output``. ``name_regex`` matches from the start.
        theano_name: Its full name, such as ``linear_apply_output``; likewise with a regex.
        call_id: It comes from a call that was given this ``call_id``.
        applications: It comes from one of these, such as ``mlp.apply`` or ``Linear.apply``.
    """

    roles: Sequence[VariableRole] | None = None
    bricks: Sequence[Any] | None = None
    each_role: bool = False
    name: str | None = None
    name_regex: str | None = None
    theano_name: str | None = None
    theano_name_regex: str | None = None
    call_id: Any = None
    applications: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        for brick in self.bricks or ():
            if not issubclass(brick if isinstance(brick, type) else type(brick), BrickAnnotation):
                raise ValueError(f"bricks= takes bricks and brick classes; got {brick!r}.")
        for application in self.applications or ():
            if not hasattr(application, "application_function"):
                raise ValueError(
                    f"applications= takes applications, such as mlp.apply; got {application!r}."
                )

    def __call__(self, variables: Iterable[Variable]) -> list[Variable]:
        """Filter ``variables``. A whole graph also offers the variables inside its loops.

        A recurrent application has its inputs and outputs twice: as sequences, and within a step.
        Of a whole graph, those within a step come back only if nothing else matches.
        """
        if not isinstance(variables, ComputationGraph):
            return [variable for variable in variables if self._accepts(variable)]
        found = self(variables.all_variables)
        return [variable for variable in found if not _is_of_a_step(variable)] or found

    def _accepts(self, variable: Variable) -> bool:
        short_name, call = SHORT_NAME.of(variable), get_application_call(variable)
        return (
            (not self.roles or has_roles(variable, self.roles, self.each_role))
            and (self.bricks is None or any(map(self._wants_brick, bricks_of(variable))))
            and _is_named(short_name, self.name, self.name_regex)
            and _is_named(variable.name, self.theano_name, self.theano_name_regex)
            and (self.call_id is None or (call and call.metadata.get("call_id") == self.call_id))
            and (not self.applications or (call and self._wants_application(call.application)))
        )

    def _wants_brick(self, brick: BrickAnnotation) -> bool:
        return any(
            isinstance(brick, wanted) if isinstance(wanted, type) else brick is wanted
            for wanted in self.bricks or ()
        )

    def _wants_application(self, bound: Any) -> bool:
        return any(wanted in (bound, bound.application) for wanted in self.applications or ())


def _is_of_a_step(variable: Variable) -> bool:
    call = get_application_call(variable)
    return bool(call and call.caller and call.caller.application is call.application)


def _is_named(name: str | None, exactly: str | None, regex: str | None) -> bool:
    return (exactly is None or name == exactly) and (
        regex is None or (name is not None and re.match(regex, name) is not None)
    )

"""The one way of picking variables and bricks, behind `find`, `VariableFilter` and `Selector`."""

import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pytensor.graph.basic import Variable

from brickutils._util.patterns import Location, Pattern, repeat_numbers
from brickutils.graph._addresses import Addresses
from brickutils.graph._annotations import (
    SHORT_NAME,
    Applied,
    BrickAnnotation,
    bricks_of,
    get_application_call,
)
from brickutils.graph._paths import locate
from brickutils.graph.roles import VariableRole, has_roles

Item = TypeVar("Item", bound=Variable | BrickAnnotation)
BrickChoice = BrickAnnotation | type[BrickAnnotation]


@dataclass(eq=False)
class Query:
    """Criteria, which `VariableFilter` describes, and the search by them and by a pattern."""

    roles: Sequence[VariableRole] | None = None
    bricks: Sequence[BrickChoice] | None = None
    each_role: bool = False
    name: str | None = None
    name_regex: str | None = None
    theano_name: str | None = None
    theano_name_regex: str | None = None
    call_id: object = None
    applications: Sequence[object] | None = None

    def __post_init__(self) -> None:
        for brick in self.bricks or ():
            if not issubclass(brick if isinstance(brick, type) else type(brick), BrickAnnotation):
                raise ValueError(f"bricks= takes bricks and brick classes; got {brick!r}.")
        for application in self.applications or ():
            if not hasattr(application, "application_function"):
                raise ValueError(
                    f"applications= takes applications, such as mlp.apply; got {application!r}."
                )

    def among(
        self,
        items: Iterable[Item],
        pattern: str | None = None,
        locations: Sequence[Location] | None = None,
    ) -> list[Item]:
        """Return the ``items`` that meet the criteria, and whose own or given location matches.

        Repeats and applications are counted among all items, whatever the criteria leave.
        """
        items = list(items)
        if pattern is not None:
            items = _matching(items, Pattern(pattern), locations)
        return [x for x in items if (self._accepts if isinstance(x, Variable) else self._wants)(x)]

    def _accepts(self, variable: Variable) -> bool:
        short_name, call = SHORT_NAME.of(variable), get_application_call(variable)
        return bool(
            (not self.roles or has_roles(variable, self.roles, self.each_role))
            and (self.bricks is None or any(map(self._wants, bricks_of(variable))))
            and _is_named(short_name, self.name, self.name_regex)
            and _is_named(variable.name, self.theano_name, self.theano_name_regex)
            and (self.call_id is None or (call and call.metadata.get("call_id") == self.call_id))
            and (not self.applications or (call and self._wants_application(call.application)))
        )

    def _wants(self, brick: BrickAnnotation) -> bool:
        return self.bricks is None or any(
            isinstance(brick, wanted) if isinstance(wanted, type) else brick is wanted
            for wanted in self.bricks
        )

    def _wants_application(self, bound: Applied) -> bool:
        return any(wanted in (bound, bound.application) for wanted in self.applications or ())


def _matching(items: list[Item], pattern: Pattern, given: Sequence[Location] | None) -> list[Item]:
    locations = given or [locate(item) for item in items]
    hits = list(map(pattern.matches, locations, repeat_numbers(locations)))
    if "@" in pattern.text and not given and all(isinstance(x, Variable) for x in items):
        calls = list(map(Addresses(items).numbers_of, items))
        repeats = repeat_numbers(zip(locations, calls, strict=True))
        by_address = map(pattern.matches_address, locations, calls, repeats)
        hits = list(map(operator.or_, hits, by_address))
    return list(itertools.compress(items, hits))


def _is_named(name: str | None, exactly: str | None, regex: str | None) -> bool:
    return (exactly is None or name == exactly) and (
        regex is None or (name is not None and re.match(regex, name) is not None)
    )

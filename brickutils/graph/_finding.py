"""The one way of picking variables and bricks, behind `find`, `VariableFilter` and `Selector`."""

import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from pytensor.graph.basic import Variable

from brickutils._util import patterns
from brickutils._util.collections import pack
from brickutils._util.patterns import Location, NoMatchError, Pattern, numbered
from brickutils.graph._annotations import (
    SHORT_NAME,
    Applied,
    BrickAnnotation,
    bricks_of,
    get_application_call,
)
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import Addresses, all_bricks, locate, path_of, short_name
from brickutils.graph.roles import VariableRole, has_roles, roles_of

Item = TypeVar("Item", bound=Variable | BrickAnnotation)
BrickChoice = BrickAnnotation | type[BrickAnnotation]
Searchable: TypeAlias = (
    ComputationGraph | Variable | BrickAnnotation | Iterable[Variable | BrickAnnotation]
)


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
    hits = list(map(pattern.matches, locations, patterns.repeat_numbers(locations)))
    if "@" in pattern.text and not given and all(isinstance(x, Variable) for x in items):
        calls = list(map(Addresses(items).numbers_of, items))
        repeats = patterns.repeat_numbers(zip(locations, calls, strict=True))
        by_address = map(pattern.matches_address, locations, calls, repeats)
        hits = list(map(operator.or_, hits, by_address))
    return list(itertools.compress(items, hits))


def _is_named(name: str | None, exactly: str | None, regex: str | None) -> bool:
    return (exactly is None or name == exactly) and (
        regex is None or (name is not None and re.match(regex, name) is not None)
    )


def find(
    source: Searchable,
    pattern: str | Sequence[str] | None = None,
    roles: VariableRole | Iterable[VariableRole] | None = None,
    *,
    bricks: BrickChoice | Iterable[BrickChoice] | None = None,
) -> list[Any]:
    """Return the variables of a graph, or the bricks under some bricks, that meet all criteria.

    No match is a ``ValueError``, which lists the nearest paths.

    Args:
        source: A graph, a model or its output variables; or else a brick or several.
        pattern: A path, or a list of which one must match. ``*`` stays within a name, and ``**``
            crosses levels. Where a brick was applied several times, its path matches the variables
            of all those calls. ``tanh@i`` keeps those of call ``i``, and ``[i]`` at the end keeps
            match ``i`` in the order of the graph; both count from 0.
        roles: A role, or several of which a variable must have one.
        bricks: A brick or a class of bricks, or several of which one must have made the variable.

    >>> import pytensor.tensor as pt
    >>> from brickutils import get_path
    >>> from brickutils.bricks import MLP, Tanh
    >>> mlp = MLP([Tanh(), Tanh()], [4, 3, 2])
    >>> output = mlp.apply(pt.matrix("x"))
    >>> [get_path(weights) for weights in find(output, "/mlp/*/W")]
    ['/mlp/linear_0/W', '/mlp/linear_1/W']
    >>> find(output, "/mlp/tanh@1/output") == find(output, "**/output", bricks=mlp.activations[1])
    True
    """
    if pattern is None and roles is None and bricks is None:
        raise TypeError("find needs roles, bricks, or a pattern, which is a string such as '**'.")
    items = _candidates(source, with_unnamed=pattern is None)
    query = Query(
        None if roles is None else _listed(roles), None if bricks is None else _listed(bricks)
    )
    if query.roles and items and isinstance(items[0], BrickAnnotation):
        raise ValueError("Only variables have roles. Pass find a graph or a model, not bricks.")
    return find_among(items, pattern, query)


def find_among(
    items: Sequence[Item], pattern: str | Sequence[str] | None, query: Query | None = None
) -> list[Item]:
    """Like `find`, among exactly these variables or bricks."""
    query, chosen = query or Query(), set()
    for text in pack(pattern):
        if not (found := query.among(items, text)):
            raise _no_match(items, text, query)
        chosen.update(found)
    return [item for item in items if item in chosen]


class VariableFilter(Query):
    """A function that keeps those of a list of variables which meet every criterion given.

    A criterion that is ``None`` is not checked. `find` does the same job by paths.

    Args:
        roles: A list of roles, of which the variable has one.
        bricks: A list of bricks or classes of bricks, to one of which the variable belongs.
        each_role: The variable needs all of ``roles``.
        name: Its short name within its brick, such as ``output``.
        name_regex: A regular expression that matches that name from its start.
        theano_name: Its full name, such as ``linear_apply_output``.
        theano_name_regex: A regular expression that matches the full name from its start.
        call_id: It comes from a call that was given this ``call_id``.
        applications: It comes from one of these, such as ``mlp.apply`` or ``Linear.apply``.
    """

    def __call__(self, variables: Iterable[Variable]) -> list[Variable]:
        """Filter ``variables``. A whole graph also offers the variables inside its loops.

        A recurrent application has its inputs and outputs twice: as sequences, and within a step.
        Of a whole graph, those within a step come back only if nothing else matches.
        """
        if not isinstance(variables, ComputationGraph):
            return self.among(variables)
        found = self.among(variables.all_variables)
        return [variable for variable in found if not _is_of_a_step(variable)] or found


def _is_of_a_step(variable: Variable) -> bool:
    call = get_application_call(variable)
    return bool(call and call.caller and call.caller.application is call.application)


def _no_match(items: Sequence[Item], text: str | None, query: Query) -> NoMatchError:
    if all(isinstance(item, Variable) for item in items):
        paths = Addresses(items).distinct()
    else:
        paths = dict(zip(items, numbered([*map(path_of, items)]), strict=True))
    near = patterns.nearest(text or "", (paths[x] for x in query.among(items)))
    bricks = [x.__name__ if isinstance(x, type) else path_of(x) for x in query.bricks or ()]
    return NoMatchError(
        ("Nothing was found" if text is None else f"No path matches {text!r}")
        + (f" with a role among {query.roles}" if query.roles else "")
        + (f" of the bricks {', '.join(bricks)}" if bricks else "")
        + (f". The nearest are: {', '.join(near)}" if near else ". There are no such paths.")
    )


def _listed(choice: object) -> list[Any]:
    return (
        list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
    )


def _candidates(source: Searchable, with_unnamed: bool) -> list[Any]:
    if not isinstance(source, ComputationGraph):
        # A tensor can be iterated too.
        items = [source] if isinstance(source, Variable) else _listed(source)
        if all(isinstance(item, BrickAnnotation) for item in items):
            return all_bricks(items)
        if strays := [item for item in items if not isinstance(item, Variable)]:
            raise TypeError(
                "find searches a graph, a model, variables or bricks; "
                f"got {type(strays[0]).__name__}."
            )
        source = ComputationGraph(items)
    variables = source.all_variables
    return [x for x in variables if short_name(x) is not None or (with_unnamed and roles_of(x))]

"""From paths, patterns and roles back to variables and bricks."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from pytensor.graph.basic import Variable

from brickutils._util.collections import pack
from brickutils._util.patterns import NoMatchError, nearest, numbered
from brickutils.graph._addresses import Addresses
from brickutils.graph._annotations import BrickAnnotation, get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import all_bricks, path_of, short_name
from brickutils.graph._query import BrickChoice, Item, Query
from brickutils.graph.roles import VariableRole, roles_of

Searchable: TypeAlias = (
    ComputationGraph | Variable | BrickAnnotation | Iterable[Variable | BrickAnnotation]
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
            crosses levels. A path that repeats matches all its bearers; ``tanh@i`` only those of
            the i-th application, in the order of the calls; ``[i]`` the i-th in graph order.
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
    """Keeps the variables that meet every criterion given.

    Attributes:
        roles: The variable has one of these, or all of them if ``each_role``.
        bricks: Its brick is one of these, or an instance of one of these classes.
        name: Its short name, such as ``output``. ``name_regex`` matches from the start.
        theano_name: Its full name, such as ``linear_apply_output``; likewise with a regex.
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
    near = nearest(text or "", (paths[x] for x in query.among(items)))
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

"""From paths and patterns back to variables and bricks."""

from collections.abc import Iterable, Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import pack
from brickutils._util.patterns import NoMatchError, Pattern, nearest, numbered, repeat_numbers
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import all_bricks, locate, short_name
from brickutils.graph.roles import VariableRole, has_roles


def find(
    source: Any,
    pattern: str | Sequence[str],
    roles: VariableRole | Iterable[VariableRole] | None = None,
) -> list[Any]:
    """Return the variables of a graph, or the bricks under some bricks, whose paths match.

    ``source`` is a graph, a model or its output variables; or else a brick or several.
    In ``pattern``, or each of a list of them, ``*`` stays within a name and ``**`` crosses levels.
    A path that repeats matches all its bearers, and with ``[i]`` only the i-th in graph order.
    ``roles`` keeps the variables that have one of them. No match is a ``ValueError``.

    >>> import pytensor.tensor as pt
    >>> from brickutils import get_path
    >>> from brickutils.bricks import MLP, Tanh
    >>> mlp = MLP([Tanh(), Tanh()], [4, 3, 2])
    >>> output = mlp.apply(pt.matrix("x"))
    >>> [get_path(weights) for weights in find(output, "/mlp/*/W")]
    ['/mlp/linear_0/W', '/mlp/linear_1/W']
    >>> find(mlp, "/mlp/tanh[1]") == [mlp.activations[1]]
    True
    """
    return find_among(_candidates(source), pattern, roles)


def find_among(
    items: Sequence[Any],
    pattern: str | Sequence[str],
    roles: VariableRole | Iterable[VariableRole] | None = None,
) -> list[Any]:
    """Like `find`, among exactly these variables or bricks."""
    wanted = None if roles is None else [roles] if isinstance(roles, VariableRole) else list(roles)
    if wanted and items and isinstance(items[0], BrickAnnotation):
        raise ValueError("Only variables have roles. Pass find a graph or a model, not bricks.")
    locations = [locate(item) for item in items]
    eligible = [i for i, item in enumerate(items) if not wanted or has_roles(item, wanted)]
    repeats = repeat_numbers(locations)
    chosen: set[int] = set()
    for matcher in map(Pattern, pack(pattern)):
        matches = [i for i in eligible if matcher.matches(locations[i], repeats[i])]
        if not matches:
            paths = numbered([location.spell() for location in locations])
            near = nearest(matcher.text, (paths[i] for i in eligible))
            raise NoMatchError(
                f"No path matches {matcher.text!r}"
                + (f" with a role among {wanted}. " if wanted else ". ")
                + (f"The nearest are: {', '.join(near)}" if near else "There are no such paths.")
            )
        chosen.update(matches)
    return [item for i, item in enumerate(items) if i in chosen]


def _candidates(source: Any) -> list[Any]:
    if not isinstance(source, ComputationGraph):
        single = isinstance(source, Variable | BrickAnnotation) or not isinstance(source, Iterable)
        items = [source] if single else list(source)
        if all(isinstance(item, BrickAnnotation) for item in items):
            return all_bricks(items)
        if strays := [item for item in items if not isinstance(item, Variable)]:
            raise TypeError(
                "find searches a graph, a model, variables or bricks; "
                f"got {type(strays[0]).__name__}."
            )
        source = ComputationGraph(items)
    return [variable for variable in source.all_variables if short_name(variable) is not None]

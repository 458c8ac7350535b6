"""The path of a brick or a variable, such as ``/mlp/linear_0/W``."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.patterns import Location
from brickutils._util.stack import warn
from brickutils.graph._annotations import SHORT_NAME, BrickAnnotation, CallAnnotation, bricks_of

Located: TypeAlias = Variable | BrickAnnotation | CallAnnotation


def all_bricks(bricks: BrickAnnotation | Iterable[BrickAnnotation]) -> list[Any]:
    """Return a brick or several, and their descendants, breadth first and each once.

    >>> from brickutils.bricks import MLP, Tanh
    >>> [brick.name for brick in all_bricks([MLP([Tanh(), None], [4, 3, 2])])]
    ['mlp', 'linear_0', 'tanh', 'linear_1']
    """
    found: list[Any] = dedup([bricks] if isinstance(bricks, BrickAnnotation) else bricks)
    seen = set(map(id, found))
    for brick in found:
        for child in brick.children:
            if id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


def lineage(brick: BrickAnnotation) -> list[BrickAnnotation]:
    """Return the bricks from the top down to ``brick``, by the parents whose names sort first."""
    chain = {brick: None}
    while brick.parents:
        brick = min(brick.parents, key=lambda parent: parent.name)
        if brick in chain:
            raise ValueError(f"The brick {brick.name!r} is among its own descendants.")
        chain[brick] = None
    return list(reversed(chain))


def short_name(variable: Variable) -> str | None:
    """Return the last part of the path of ``variable``, where it has a name."""
    is_given = SHORT_NAME.is_on(variable) and bricks_of(variable)
    return SHORT_NAME.of(variable) if is_given else variable.name


def origin_of(variable: Variable) -> BrickAnnotation | None:
    """Return the brick in whose path ``variable`` lies."""
    origins = bricks_of(variable)
    if len(origins) > 1:
        origins.sort(key=lambda brick: (brick.name, locate(brick)))
    return origins[0] if origins else None


def locate(x: Located) -> Location:
    """Return the names that make up the path of ``x``. Unlike `get_path`, it never warns."""
    brick = _brick_at(x)
    names = () if brick is None else tuple(link.name for link in lineage(brick))
    if not isinstance(x, Variable):
        return Location(names)
    name = short_name(x)
    return Location(names, "unnamed" if name is None else name)


def path_of(x: Located) -> str:
    """Return the path of ``x``, without a warning where there are several."""
    return locate(x).spell()


def get_path(x: Located) -> str:
    """Return the path of a brick, an application call or a variable.

    A variable of no brick gives its name, or ``"unnamed"``. Where there are several parents or
    origins, the path goes through the one whose name sorts first, and a warning lists them all.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import MLP, Tanh
    >>> mlp = MLP([Tanh()], [4, 2])
    >>> output, linear = mlp.apply(pt.matrix("x")), mlp.children[0]
    >>> get_path(linear), get_path(linear.W), get_path(output)
    ('/mlp/linear_0', '/mlp/linear_0/W', '/mlp/output')
    """
    path, brick = path_of(x), _brick_at(x)
    choices = [("it has the origins", bricks_of(x))] if isinstance(x, Variable) else []
    for link in [] if brick is None else lineage(brick):
        choices.append((f"{link.name} has the parents", dedup(link.parents)))
    forks = [(label, sorted(map(path_of, bricks))) for label, bricks in choices if len(bricks) > 1]
    if listed := "; ".join(f"{label} {', '.join(paths)}" for label, paths in forks):
        warn(f"{path} is one of several paths: {listed}.")
    return path


def _brick_at(x: Located) -> BrickAnnotation | None:
    if isinstance(x, Variable):
        return origin_of(x)
    if isinstance(x, CallAnnotation):
        return x.brick
    if isinstance(x, BrickAnnotation):
        return x
    raise TypeError(
        f"Only a brick, an application call or a variable has a path; got {type(x).__name__}."
    )

"""The path of a brick or a variable, such as ``/mlp/linear_0/W``.

An address is a path that tells the applications of a brick apart, as in ``/mlp@1/tanh@0/output``.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.patterns import Location, Pattern, numbered
from brickutils._util.stack import warn
from brickutils.graph._annotations import (
    SHORT_NAME,
    BrickAnnotation,
    CallAnnotation,
    bricks_of,
    get_application_call,
)

Located: TypeAlias = Variable | BrickAnnotation | CallAnnotation
# For each brick of a path, which of its applications is meant.
Numbers = tuple[int | None, ...]


def all_bricks(bricks: BrickAnnotation | Iterable[BrickAnnotation]) -> list[Any]:
    """Return a brick or several, and their descendants, breadth first and each once.

    Args:
        bricks: The brick or the bricks to start from.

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

    Args:
        x: A brick, a call of one of its applications, or a variable such as a parameter or an
            output.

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


class Addresses:
    """Numbers the calls behind ``variables`` in the order in which they were made.

    The calls with one path are counted from 0 within the call of the brick above them. What a brick
    calls of itself, as a recurrent one does its step, is part of the call that it is in.
    """

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._variables = list(variables)
        innermost = map(get_application_call, self._variables)
        calls = {outer.serial: outer for call in innermost for outer in _outwards(call)}
        by_path = defaultdict(list)
        for _, call in sorted(calls.items()):
            if _whole(call) is call:
                by_path[locate(call)].append((call, _above(call)))
        # By a call's serial: its number, and whether there are others to tell it from.
        self._places: dict[int, tuple[int, bool]] = {}
        for found in by_path.values():
            # A brick that is also called from elsewhere has no one call to be counted within.
            is_nested = len({above and locate(above) for _, above in found}) == 1
            rivals = defaultdict(list)
            for call, above in found:
                rivals[above.serial if above and is_nested else None].append(call.serial)
            for serials in rivals.values():
                self._places |= {x: (i, len(serials) > 1) for i, x in enumerate(serials)}

    def numbers_of(self, x: Variable | CallAnnotation, is_brief: bool = False) -> Numbers:
        """Return the numbers for the path of ``x``; if ``is_brief``, only those that it needs."""
        numbers: list[int | None] = [None] * len(locate(x).bricks)
        call = x if isinstance(x, CallAnnotation) else get_application_call(x)
        if call and isinstance(x, Variable) and origin_of(x) is not call.brick:
            call = None
        while call and (call := _whole(call)).serial in self._places:
            number, is_needed = self._places[call.serial]
            numbers[len(lineage(call.brick)) - 1] = number if is_needed or not is_brief else None
            call = _above(call)
        return tuple(numbers)

    def of(self, x: Variable | CallAnnotation) -> str:
        """Return the address of a variable or a call. Where none repeats, that is its path."""
        return locate(x).with_calls(self.numbers_of(x, is_brief=True)).spell()

    def distinct(self) -> dict[Variable, str]:
        """Return the address of each variable, with ``[i]`` where one call has several alike."""
        return dict(zip(self._variables, numbered([*map(self.of, self._variables)]), strict=True))


def _outwards(call: CallAnnotation | None) -> Iterator[CallAnnotation]:
    while call:
        yield call
        call = call.caller


def _whole(call: CallAnnotation) -> CallAnnotation:
    """Return the outermost call of the same brick that ``call`` is in."""
    return [outer for outer in _outwards(call) if outer.brick is call.brick][-1]


def _above(call: CallAnnotation) -> CallAnnotation | None:
    """Return the call around ``call`` of the nearest brick on its path."""
    ancestors = lineage(call.brick)[:-1]
    return next((_whole(x) for x in _outwards(call) if x.brick in ancestors), None)


def lies_at(variable: Variable, pattern: str) -> bool:
    """Whether the variable's path matches, or that of a brick above it."""
    return any(Pattern(text).matches(locate(variable)) for text in (pattern, f"{pattern}/**"))

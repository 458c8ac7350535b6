"""Addresses: paths that tell the applications of a brick apart, as in ``/mlp@1/tanh@0/output``."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pytensor.graph.basic import Variable

from brickutils._util.patterns import numbered
from brickutils.graph._annotations import CallAnnotation, get_application_call
from brickutils.graph._paths import lineage, locate, origin_of

# For each brick of a path, which of its applications is meant.
Numbers = tuple[int | None, ...]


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

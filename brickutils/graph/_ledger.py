"""What has become of each brick that the process has built, to tell which were left out.

A graph leads only to the bricks that it uses, and the others may be gone by the time that anyone
asks. So an entry holds plain facts, and keeps neither its brick nor any variable alive.
"""

import itertools
import weakref
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.stack import user_frame
from brickutils.engine._variables import is_graph_input, is_shared_variable
from brickutils.graph._annotations import BrickAnnotation, bricks_of, get_application_call
from brickutils.graph._paths import all_bricks, lineage, path_of
from brickutils.graph.roles import OUTPUT, has_roles

# How far back from an application to look for what feeds it.
_REACH = 300


@dataclass(eq=False)
class Entry:
    """The facts of one brick. Those from ``path`` on are kept up only while it has no parent.

    Attributes:
        era: How many algorithms had been made before it.
        layers: How many bricks with parameters it is made of.
        fed_by: The calls with parameters whose results it was applied to, by their serials.
        fed_with: The input variables that it was applied to.
        has_purpose: Whether an algorithm trains it, or a brick has made a cost of its result.
    """

    brick: "weakref.ref[BrickAnnotation]"
    source: tuple[str, int]
    era: int
    is_top: bool = True
    path: str = ""
    layers: int = 0
    parameters: int = 0
    is_initialized: bool = False
    applied_at: tuple[str, int] | None = None
    fed_by: dict[int, "Entry"] = field(default_factory=dict)
    fed_with: "weakref.WeakSet[Variable]" = field(default_factory=weakref.WeakSet)
    has_purpose: bool = False


# In the order of building.
entries: deque[Entry] = deque(maxlen=10_000)
_by_brick: dict[int, Entry] = {}
_first_values: "weakref.WeakKeyDictionary[Variable, bytes]" = weakref.WeakKeyDictionary()
_trained: "weakref.WeakSet[Variable]" = weakref.WeakSet()
_era = 0


def entry_of(brick: BrickAnnotation) -> Entry | None:
    """Return the entry of ``brick``. One that was unpickled has none."""
    return _by_brick.get(id(brick))


def note_built(brick: BrickAnnotation) -> None:
    frame, key, known = user_frame()[0], id(brick), _by_brick
    reference = weakref.ref(brick, lambda _: known.pop(key, None))
    known[key] = Entry(reference, (frame.f_code.co_filename, frame.f_lineno), _era)
    entries.append(known[key])


def note_adopted(brick: BrickAnnotation) -> None:
    if entry := entry_of(brick):
        entry.is_top = False


def note_initialized(brick: Any) -> None:
    _first_values.update((x, _mark(x)) for x in brick.parameters if is_shared_variable(x))
    if (entry := entry_of(brick)) and entry.is_top:
        _describe(entry, brick)
        entry.is_initialized = True


def note_applied(
    brick: Any, arguments: Iterable[object], is_cost: bool, at: tuple[str, int]
) -> None:
    """Note a call that was made outside any other."""
    if (entry := entry_of(top := lineage(brick)[0])) is None:
        return
    if not entry.layers:
        _describe(entry, top)
    entry.applied_at = at
    # A brick without parameters may serve several models.
    fed_by = entry.fed_by if entry.layers else {}
    todo = [x for x in arguments if isinstance(x, Variable)] if entry.layers or is_cost else []
    seen = set(todo)
    for x in itertools.islice(todo, _REACH):
        call = get_application_call(x) if has_roles(x, [OUTPUT]) else None
        if call and (feeder := entry_of(lineage(call.brick)[0])) and feeder.layers:
            fed_by[call.serial] = feeder
        elif x.owner:
            todo += (new := [y for y in x.owner.inputs if y not in seen])
            seen.update(new)
        elif is_graph_input(x):
            entry.fed_with.add(x)
    if is_cost:
        _give_purpose([entry, *fed_by.values()])


def note_trained(parameters: Iterable[Variable]) -> None:
    global _era
    _era += 1
    _trained.update(parameters := list(parameters))
    tops = {lineage(brick)[0] for x in parameters for brick in bricks_of(x)}
    _give_purpose(list(filter(None, map(entry_of, tops))))


def is_untouched(parameter: Variable) -> bool:
    """Whether no algorithm has been given ``parameter``, and it is as it was initialized."""
    if parameter in _trained:
        return False
    first = _first_values.get(parameter)
    return first == _mark(parameter) if bricks_of(parameter) else True


def _give_purpose(todo: list[Entry]) -> None:
    for entry in todo:
        if not entry.has_purpose:
            entry.has_purpose = True
            todo += entry.fed_by.values()


def _describe(entry: Entry, brick: BrickAnnotation) -> None:
    held = [list(filter(is_shared_variable, x.parameters)) for x in all_bricks(brick)]
    entry.path, entry.layers = path_of(brick), sum(map(bool, held))
    entry.parameters = sum(np.size(x.get_value(borrow=True)) for own in held for x in own)


def _mark(parameter: Variable) -> bytes:
    value = np.asarray(parameter.get_value(borrow=True))
    return value.flat[:: max(1, value.size // 16)].tobytes()

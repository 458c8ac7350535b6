"""A difference from the start, and whether it may be a stream's examples."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from brickutils._state import leaves
from brickutils._state.holders import Attributes, Globals, Holder, Items, Row
from brickutils._state.kinds import VALUES, belongs_to_script
from brickutils._util.state import GENERATORS

# An object's id, and one of its keys or `WHOLE`.
Spot = tuple[int, Hashable]
WHOLE, ORDER, ABSENT = object(), object(), object()


class Change(NamedTuple):
    """That ``node`` now holds ``value`` under ``key``, or has changed as a whole."""

    node: Any
    key: Hashable
    value: Any = None

    @property
    def path(self) -> str:
        return self.node.path if self.key in (WHOLE, ORDER) else self.node.path_of(self.key)

    @property
    def spot(self) -> Spot:
        return id(self.node.subject), self.key

    def is_of_the_script(self) -> bool:
        value = self.value
        if isinstance(value, (*VALUES, list, tuple, dict, np.ndarray)) or value is ABSENT:
            return False
        return leaves.has_ended(value) or belongs_to_script(value)

    def may_be_examples(self, paths: Mapping[int, str]) -> bool:
        node, key, value = self
        if isinstance(node, leaves.Leaf):
            first = node.first
            is_short = isinstance(first, np.ndarray) and first.ndim < 2 and 0 < first.size <= 1024
            # Such as running sums.
            began_level = is_short and np.all(first == np.asarray(first).flat[0])
            return node.may_be_examples and not (began_level or leaves.are_indices(node.subject))
        if isinstance(node, Items) and not isinstance(node, Globals) and key not in node.start:
            # A cache grows by such keys.
            return not isinstance(key, str) or not isinstance(value, VALUES)
        if isinstance(node, Attributes) and hasattr(node.subject, "get_request_iterator"):
            return False
        if isinstance(value, str | bytes):
            return len(value) > 40
        is_small = value is ABSENT or isinstance(value, (*VALUES, *GENERATORS)) or callable(value)
        is_old = key is not WHOLE and id(value) in paths
        return not (is_small or is_old or leaves.are_indices(value) or self.is_of_the_script())


def changes_of(holder: Holder) -> Iterator[Change]:
    start, now = holder.start, holder.slots()
    if isinstance(holder, Row) and len(now) != len(start):
        yield Change(holder, WHOLE, holder.subject)
        return
    differing = [k for k, x in now.items() if not is_same(start.get(k, ABSENT), x)]
    if isinstance(holder, Row) and not all(isinstance(now[k], VALUES) for k in differing):
        yield Change(holder, WHOLE, holder.subject)
        return
    yield from (Change(holder, key, now[key]) for key in differing)
    yield from (Change(holder, key, ABSENT) for key in start if key not in now)
    if type(holder) is Items:
        expected = [*(k for k in start if k in now), *(k for k in now if k not in start)]
        if any(a is not b and a != b for a, b in zip(expected, now, strict=True)):
            yield Change(holder, ORDER, list(now))


def is_same(first: object, second: object) -> bool:
    if first is second:
        return True
    if type(first) is not type(second) or not isinstance(first, VALUES):
        return False
    return bool(first == second or (first != first and second != second))

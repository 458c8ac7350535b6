"""Changing several things so that no interruption can come between.

Python runs a signal's handler, and lets go of the GIL, only while it runs bytecode. A list of calls
that is worked off by C code, and that itself leads only into C code, is therefore applied whole.
"""

import operator
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

from pytensor.graph.fg import FunctionGraph

from brickutils.engine._types import Storage

# A function that has no Python code and cannot fail, and then its arguments.
Call = tuple[Any, ...]


def commit(calls: Iterable[Call]) -> None:
    """Make all of ``calls``, which must be a list or an iterator of C's."""
    deque(starmap(operator.call, calls), 0)


def update_targets(fgraph: FunctionGraph, cells: list[Storage]) -> list[tuple[Storage, int]]:
    """Return the cell of each input that is updated, with the position of its new value."""
    return [(cells[i], position) for position, i in (fgraph.update_mapping or {}).items()]


def stores(targets: Iterable[tuple[Storage, int]], values: Sequence[object]) -> list[Call]:
    """Return the calls that put into each storage cell the value at its position."""
    return [(operator.setitem, cell, 0, values[position]) for cell, position in targets]

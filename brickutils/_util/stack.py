"""The call stack: how deep it may grow, and where the user's code is in it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_LIBRARIES = ("brickutils", "pytensor", "contextlib", "functools")


@contextmanager
def change_recursion_limit(limit: int) -> Iterator[None]:
    """Raise Python's recursion limit to at least ``limit`` inside the block."""
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, previous))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)


def user_frame() -> tuple[FrameType, int]:
    """Return the nearest frame of the user's code, and how many calls above the caller it is."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def warn(message: str) -> None:
    """Issue a ``UserWarning`` that points at the user's own line."""
    warnings.warn(message, stacklevel=user_frame()[1] + 1)

"""Who gets a callback when, so that a loop can be saved in the middle of one."""

from types import FunctionType
from typing import Any, NamedTuple

from brickutils._state.kinds import is_users
from brickutils.training._loop.extension import with_subextensions


class Unfinished(NamedTuple):
    """A callback in the middle of which the loop was saved, and those who have yet to get it.

    After ``before_batch`` the step follows. ``is_counted`` says that it failed, and was counted.
    """

    callback: str
    arguments: tuple[Any, ...]
    extensions: list[Any]
    is_counted: bool = False


def called_after(running: Any, extensions: list[Any]) -> list[Any]:
    """Return those among ``extensions`` and their parts that act later than ``running``."""
    order = with_subextensions(extensions)
    later = order[order.index(running) + 1 :] if running in order else []
    # A composite extension may act before its own have, or after.
    if _acts_last(running):
        later = [x for x in later if x not in with_subextensions([running])]
    return later + [
        x
        for x in order
        if x is not running and _acts_last(x) and running in with_subextensions([x])
    ]


def may_reach_the_data(extension: Any) -> bool:
    """Whether it runs a user's code, reads a stream or sets a variable that the data may use."""
    for part in with_subextensions([extension]):
        inner = part.watched_objects() if hasattr(type(part), "watched_objects") else {}
        tests = [test for _, test, _ in inner.pop("conditions", None) or ()]
        own = [part, *tests, *inner.values()]
        if (
            hasattr(part, "data_stream")
            or hasattr(part, "parameter")
            or any(is_users(x if isinstance(x, FunctionType) else type(x)) for x in own)
        ):
            return True
    return False


def _acts_last(extension: Any) -> bool:
    return not getattr(extension, "run_before_children", True)

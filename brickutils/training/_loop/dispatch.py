"""Calling extensions back, in such a way that a loop can be saved in the middle of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

from brickutils._state.kinds import is_users
from brickutils.training._loop.endings import TrainingFinish
from brickutils.training._loop.extension import (
    CALLBACKS,
    BaseLoop,
    CallbackName,
    TrainingExtension,
    declared,
    with_subextensions,
)
from brickutils.training._loop.triggers import ABOUT_A_BATCH, Predicate, SimpleExtension, is_due

_BY_NAME, _BY_CONDITION = TrainingExtension.dispatch, SimpleExtension.dispatch
_EMPTY_CALLBACKS = {name: vars(TrainingExtension)[name] for name in CALLBACKS}


class Unfinished(NamedTuple):
    """A callback in the middle of which the loop was saved, and those who have yet to get it.

    After ``before_batch`` the step follows. ``is_counted`` says that it failed, and was counted.
    """

    callback: str
    arguments: tuple[Any, ...]
    extensions: list[TrainingExtension]
    is_counted: bool = False


class Dispatcher:
    """Gives callbacks to the extensions of a loop, and knows how far it has come with one.

    Attributes:
        pending: What the run that saved the loop left to do.
        failed: What an exception has left to do.
    """

    def __init__(self, pending: Unfinished | None = None) -> None:
        self.pending = pending
        self.failed: Unfinished | None = None
        self._arguments: tuple[object, ...] = ()
        self._visitors: set[int] = set()

    def start(self, loop: BaseLoop) -> None:
        self.failed = None
        self._visitors = {id(x) for x in loop.extensions if _may_reach_the_data(x)}

    def call(
        self, loop: BaseLoop, extension: TrainingExtension, name: str, args: tuple[object, ...]
    ) -> None:
        loop.callback, self._arguments, loop.log.writer = name, args, extension
        if id(extension) in self._visitors:
            loop.position.visit((id(extension), name), is_rare=name not in ABOUT_A_BATCH)
            if name == "before_batch":
                loop.position.before_changing(*args)
        try:
            loop.profile.timed(extension.name, extension.dispatch, CallbackName(name), *args)
        except TrainingFinish:
            loop.log.finish_requester = loop.log.writer
            raise
        except Exception:
            if name != "on_error" and (rest := self.unfinished(loop)):
                self.failed = rest._replace(extensions=[loop.log.writer, *rest.extensions])
            raise
        finally:
            loop.callback, self._arguments, loop.log.writer = None, (), None

    def unfinished(self, loop: BaseLoop) -> Unfinished | None:
        """Return what is left to do of the callback that is running."""
        if loop.callback == "on_error":
            return self.failed
        if loop.callback is None or not loop.callback.endswith(("batch", "epoch")):
            return self.pending
        later = _called_after(loop.log.writer, loop)
        due = [x for x in later if loop.waiting is None or x in loop.waiting]
        return Unfinished(loop.callback, self._arguments, due)


@contextmanager
def completing(loop: BaseLoop, unfinished: Unfinished) -> Iterator[list[TrainingExtension]]:
    """Take ``loop`` back into a callback, and yield the extensions that are to get it now."""
    if unfinished.is_counted:
        loop.log.current_row.clear()
        loop.status["iterations_done"] -= 1
    loop.waiting = unfinished.extensions
    try:
        yield [x for x in loop.extensions if is_due(x, loop.waiting)]
    finally:
        loop.waiting = None


def acting(
    extensions: Iterable[TrainingExtension], name: str, loop: BaseLoop
) -> Iterator[TrainingExtension]:
    """Yield each extension for which the callback ``name`` could do anything when its turn comes.

    No answer is kept, since methods and conditions may be replaced at any time.
    """
    for extension in extensions:
        method: Any = extension.dispatch
        function = getattr(method, "__func__", None)
        if function is _BY_CONDITION:
            owner = method.__self__
            for on, test, _ in owner._conditions:
                # A user's own test may have effects, so only dispatch may ask it.
                if on == name and (type(test) is not Predicate or test(loop.log)):
                    break
            else:
                if name in ABOUT_A_BATCH or type(owner)._attend is SimpleExtension._attend:
                    continue
        elif function is _BY_NAME and name in _EMPTY_CALLBACKS:
            own = getattr(method.__self__, name)
            if getattr(own, "__func__", None) is _EMPTY_CALLBACKS[name]:
                continue
        yield extension


def _called_after(running: TrainingExtension, loop: BaseLoop) -> list[TrainingExtension]:
    """Return the extensions and their parts that act later than ``running``."""
    order = with_subextensions(loop.extensions)
    later = order[order.index(running) + 1 :] if running in order else []
    # A composite extension may act before its own have, or after.
    if not declared(running).run_before_children:
        later = [x for x in later if x not in with_subextensions([running])]
    last = [x for x in order if x is not running and not declared(x).run_before_children]
    return later + [x for x in last if running in with_subextensions([x])]


def _may_reach_the_data(extension: TrainingExtension) -> bool:
    """Whether it says so, or runs a user's code."""
    for part in with_subextensions([extension]):
        inner = declared(part).watched_objects()
        tests = [test for _, test, _ in inner.pop("conditions", None) or ()]
        objects = part, *tests, *inner.values()
        code = [x if isinstance(x, FunctionType) else type(x) for x in objects]
        if declared(part).reaches_the_data or any(map(is_users, code)):
            return True
    return False

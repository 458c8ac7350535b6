"""What a loop that starts again has to catch up on, and whether it is over for good."""

from collections.abc import Iterator
from contextlib import contextmanager

from brickutils._util.console import tell
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.dispatch import Unfinished
from brickutils.training._loop.extension import (
    BaseLoop,
    TrainingExtension,
    declared,
    with_subextensions,
)
from brickutils.training._loop.triggers import is_due


class Ending:
    """The request of ``extension`` to end the run. It stands until that is changed or removed."""

    def __init__(self, extension: TrainingExtension) -> None:
        self.extension, self.settings = extension, _settings_of(extension)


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


def is_over(loop: BaseLoop, ending: Ending | None) -> bool:
    """Whether an extension's limit has been reached, or what ended the last run still stands."""
    without_limit = []
    for extension in with_subextensions(loop.extensions):
        if is_reached := declared(extension).limit_reached():
            return True
        if is_reached is None:
            without_limit.append(extension)
    if not ending or ending.extension not in without_limit:
        return False
    if stands := ending.settings == _settings_of(ending.extension):
        tell(
            f"{ending.extension.name} has ended this run. To train on, change its limit, or take "
            "it out of the loop's extensions."
        )
    return stands


def forget_ending(log: TrainingLogBase) -> None:
    """Clear what ended an earlier run, or it would end this one too."""
    log.status.update(epoch_interrupt_received=False, batch_interrupt_received=False)
    if log.peek(log.status["iterations_done"]):
        for record in ("training_finish_requested", "training_finished"):
            log.current_row.pop(record, None)


def _settings_of(extension: TrainingExtension) -> dict[str, str]:
    attributes = vars(extension).items()
    return {k: repr(x) for k, x in attributes if isinstance(x, int | float | str | list | dict)}

"""What ends a run, be it an extension or a signal, and whether it is then over for good."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from brickutils._util.console import tell
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.extension import (
    BaseLoop,
    TrainingExtension,
    declared,
    with_subextensions,
)


class TrainingFinish(Exception):
    """Ends the run at once, and without an error, when an extension raises it."""


class Ending:
    """The request of ``extension`` to end the run. It stands until that is changed or removed."""

    def __init__(self, extension: TrainingExtension) -> None:
        self.extension, self.settings = extension, _settings_of(extension)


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


class Interrupts:
    """Notes Ctrl-C and SIGTERM, for the loop to act on between batches.

    A handler can run in the middle of anything, so it only sets these flags.
    """

    after_epoch = after_batch = terminated = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Handle the signals inside the block. Only the main thread can."""
        self.after_epoch = self.after_batch = self.terminated = False
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and self.after_batch:
            raise KeyboardInterrupt
        if number == signal.SIGINT and not self.after_epoch:
            self.after_epoch = True
            tell("Stopping after this epoch. Ctrl-C again stops after this batch.")
        else:
            self.after_batch = True
            self.terminated |= number == signal.SIGTERM
            tell("Stopping after this batch. Ctrl-C stops at once.")


def stop_if_asked(
    loop: BaseLoop, interrupts: Interrupts, has_peers: bool, epoch_is_over: bool
) -> None:
    """Raise `TrainingFinish` if an extension or a signal, of any process, ends the run here."""
    log, status = loop.log, loop.log.status
    after_epoch, after_batch = interrupts.after_epoch, interrupts.after_batch
    requested = log.peek(status["iterations_done"]).get("training_finish_requested")
    if has_peers:
        wishes = [after_epoch, after_batch, bool(requested)]
        after_epoch, after_batch, requested = loop.peers.any_of(wishes, "asked to go on")
        if requested:
            log.current_row["training_finish_requested"] = True
    if after_epoch:
        _note_once(log, "epoch_interrupt_received")
    if after_batch:
        _note_once(log, "batch_interrupt_received")
    ends_with_the_epoch = epoch_is_over and status["epoch_interrupt_received"]
    if status["batch_interrupt_received"] or ends_with_the_epoch or requested:
        raise TrainingFinish


def _note_once(log: TrainingLogBase, record: str) -> None:
    if not log.status[record]:
        log.status[record] = log.current_row[record] = True

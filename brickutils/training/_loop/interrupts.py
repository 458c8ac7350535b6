"""Signals that end a run gracefully."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from brickutils._util.console import tell


class Interrupts:
    """Notes Ctrl-C and SIGTERM, for the loop to act on between batches.

    A handler can run in the middle of anything, so it only sets these flags.
    """

    def __init__(self) -> None:
        self.after_epoch = False
        self.after_batch = False
        self.terminated = False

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

"""Showing in a terminal how far a compilation has come, once it has taken a while."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from rich.status import Status

from brickutils._util.console import console, is_watched

_PATIENCE = 2.0


class _Display:
    def __init__(self, notice: str, resources: ExitStack, patience: float) -> None:
        self.notice, self.resources, self.due = notice, resources, time.monotonic() + patience
        self.stage, self.kernels = "", 0
        self.status: Status | None = None

    def show(self) -> None:
        if time.monotonic() < self.due:
            return
        details = [self.stage, f"new kernels: {self.kernels}" if self.kernels else ""]
        text = " · ".join(filter(None, [self.notice, *details]))
        if self.status is None:
            self.status = self.resources.enter_context(console().status(text))
        self.status.update(text)


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def showing(notice: str, at_once: bool = False) -> Iterator[None]:
    """Show ``notice`` and the `progress` of the block. ``at_once`` is for one that reports none."""
    if _display.get() or not is_watched():
        yield
        return
    with ExitStack() as resources:
        display = _Display(notice, resources, 0 if at_once else _PATIENCE)
        resources.callback(_display.reset, _display.set(display))
        display.show()
        yield


def progress(stage: str | None = None, kernels: int = 0) -> None:
    """Say what is being done, or that so many more kernels have to be compiled."""
    if display := _display.get():
        display.stage = display.stage if stage is None else stage
        display.kernels += kernels
        display.show()

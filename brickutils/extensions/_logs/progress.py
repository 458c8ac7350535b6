"""Showing how far an epoch has come."""

import time
from typing import Any

from rich import progress

from brickutils._util.console import console
from brickutils._util.types import Batch
from brickutils.data._streams.parts import epoch_length
from brickutils.training._loop.extension import TrainingExtension

_SECONDS_BETWEEN_LINES = 10


class ProgressBar(TrainingExtension):
    """A bar for each epoch in a terminal; elsewhere a line for each, and one every ten seconds.

    The length of an epoch is that of the last one, or else what the stream expects. Where it is
    unknown, or turns out wrong, the bar only counts.

    Args:
        **kwargs: The ``name`` of every `TrainingExtension`. It takes no triggers.
    """

    first_rank_only = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._bar: progress.Progress | None = None
        self._started: float | None = None
        self._total: int | None = None
        self._done = 0
        self._last_line = 0.0

    def get_iter_per_epoch(self) -> int | None:
        """Return the number of batches that this epoch is expected to have, if that is known."""
        ends = [0, *self.main_loop.status["_epoch_ends"][-2:]]
        return ends[-1] - ends[-2] if len(ends) > 1 else epoch_length(self.main_loop.data_stream)

    def before_epoch(self) -> None:
        self._close()

    def before_batch(self, batch: Batch) -> None:
        if self._started is None:
            self._open()

    def after_batch(self, batch: Batch) -> None:
        if self._started is None:
            return
        self._done += 1
        if self._total is not None and self._done > self._total:
            self._total = None
            if self._bar:
                self._bar.tasks[0].total = None
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._print_line()

    def after_epoch(self) -> None:
        self._total = None if self._started is None else self._done
        self._close()

    def after_training(self) -> None:
        self._close()

    def on_error(self, exception: BaseException) -> None:
        self._close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bar": None, "_started": None}

    def _open(self) -> None:
        status = self.main_loop.status
        self._label = f"Epoch {status['epochs_done'] + 1}"
        self._total = self.get_iter_per_epoch()
        # A resumed run may start inside an epoch.
        self._done = status["iterations_done"] - [0, *status["_epoch_ends"]][-1]
        self._started = self._last_line = time.monotonic()
        if console().is_terminal:
            self._bar = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TimeRemainingColumn(),
                console=console(),
                transient=True,
            )
            self._bar.add_task(self._label, total=self._total, completed=self._done)
            self._bar.start()

    def _close(self) -> None:
        if self._bar:
            self._bar.stop()
        elif self._started is not None:
            self._print_line()
        self._bar = self._started = None

    def _print_line(self) -> None:
        self._last_line = time.monotonic()
        count = self._done if self._total is None else f"{self._done}/{self._total}"
        seconds = self._last_line - (self._started or 0)
        print(f"{self._label}: {count} batches in {seconds:.1f} s", flush=True)

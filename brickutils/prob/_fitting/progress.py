"""Showing and filing the objective as `optimize` goes, at most so often."""

import math
from collections.abc import Mapping
from time import monotonic

from brickutils._util.files import PathLike
from brickutils.extensions import CSVWriter, SimpleExtension

_COLUMNS = ("index", "iter", "time", "objective")


class _Throttle:
    """The test of a trigger. It holds the first time, and then every ``milliseconds`` at most."""

    def __init__(self, milliseconds: float) -> None:
        self._interval, self._due = milliseconds / 1000, -math.inf

    def __call__(self, log: object) -> bool:
        if is_due := (now := monotonic()) >= self._due:
            self._due = now + self._interval
        return is_due


class ShowProgress(SimpleExtension):
    """Prints a line with the step and its objective: the first, one every 200 ms, and the last."""

    def __init__(self, steps: int) -> None:
        super().__init__(on_resumption=True, after_training=True, on_error=True)
        self.add_condition(["after_batch"], _Throttle(200))
        self.steps, self._shown = steps, 0

    def do(self, which_callback: str, *args: object) -> None:
        done, row = self.main_loop.status["iterations_done"], self.main_loop.log.current_row
        if which_callback != "on_resumption" and done != self._shown and "objective" in row:
            print(f"Step {done}/{self.steps}: objective {row['objective']:.6g}", flush=True)
        self._shown = done


class LogProgress(SimpleExtension):
    """Keeps a CSV file: the number of the row, that of the step, seconds, and the objective.

    Both numbers count from 0. A resumed run goes on with the ``rows`` that its checkpoint holds.
    """

    state_attributes = ("rows",)

    def __init__(self, path: PathLike, milliseconds: float) -> None:
        super().__init__(
            before_training=True, on_resumption=True, after_training=True, on_error=True
        )
        self.add_condition(["after_batch"], _Throttle(milliseconds))
        self.rows: list[list[float]] = []
        # Not among the loop's extensions, where each callback of each step would reach it.
        self._writer = _RowWriter(path, self)
        self._start_clock()

    def do(self, which_callback: str, *args: object) -> None:
        loop = self._writer.main_loop = self.main_loop
        step, row = loop.status["iterations_done"] - 1, loop.log.current_row
        if which_callback in ("before_training", "on_resumption"):
            loop.once_set_up(self._start_clock)
        elif "objective" in row and not (self.rows and self.rows[-1][1] == step):
            seconds = round(monotonic() - self._started, 6)
            self.rows.append([len(self.rows), step, seconds, row["objective"]])
        self._writer.dispatch(which_callback, *args)

    def _start_clock(self) -> None:
        self._started = monotonic() - (self.rows[-1][2] if self.rows else 0)


class _RowWriter(CSVWriter):
    """Writes the rows of ``progress`` in place of those of the log."""

    def __init__(self, path: PathLike, progress: LogProgress) -> None:
        super().__init__(path, after_batch=True)
        self._progress = progress

    def _rows(self, since: int | None) -> dict[int, dict[str, float]]:
        # It is called for each new row, so only the last two can be unwritten or open.
        rows = self._progress.rows[0 if since is None else -2 :]
        timed = {int(row[1]) + 1: dict(zip(_COLUMNS, row, strict=True)) for row in rows}
        return {time: row for time, row in timed.items() if time >= (since or 0)}

    def _heading(self, rows: Mapping[int, Mapping[str, object]]) -> str:
        self._columns = {name: name for name in _COLUMNS}
        return self._line(self._columns)

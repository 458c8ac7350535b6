"""Showing and filing the objective as `optimize` goes, at most so often."""

import csv
import math
from abc import abstractmethod
from time import monotonic
from typing import Any

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.state import State
from brickutils.training._loop.extension import TrainingExtension


class _Throttled(TrainingExtension):
    """Reports the first step, then one every ``milliseconds`` at most, and the last."""

    def __init__(self, milliseconds: float) -> None:
        super().__init__()
        self._interval = milliseconds / 1000
        self._last = -math.inf
        self._unreported = False

    def after_batch(self, batch: Any) -> None:
        self._unreported = True
        if monotonic() - self._last >= self._interval:
            self._flush()

    def after_training(self) -> None:
        self._flush()

    def on_error(self, exception: BaseException) -> None:
        self._flush()

    def _flush(self) -> None:
        if self._unreported:
            self._last, self._unreported = monotonic(), False
            log = self.main_loop.log
            self._report(log.status["iterations_done"], log.current_row["objective"])

    @abstractmethod
    def _report(self, done: int, objective: float) -> None: ...


class ShowProgress(_Throttled):
    """Prints a line with the step and its objective."""

    def __init__(self, steps: int) -> None:
        super().__init__(200)
        self.steps = steps

    def _report(self, done: int, objective: float) -> None:
        print(f"Step {done}/{self.steps}: objective {objective:.6g}", flush=True)


class LogProgress(_Throttled):
    """Keeps a CSV file: the number of the row, that of the step, seconds, and the objective.

    Both numbers count from 0. A resumed run goes on with the rows that its checkpoint holds.
    """

    def __init__(self, path: PathLike, milliseconds: float) -> None:
        super().__init__(milliseconds)
        check_writable(path)
        self.path = path
        self._rows: list[list[Any]] = []
        self._started: float | None = None
        self._is_begun = False

    def before_batch(self, batch: Any) -> None:
        if self._started is None:
            self._started = monotonic() - (self._rows[-1][2] if self._rows else 0)

    def state_dict(self) -> State:
        return {"rows": [list(row) for row in self._rows]}

    def load_state_dict(self, state: State) -> None:
        self._rows = [list(row) for row in state["rows"]]

    def _report(self, done: int, objective: float) -> None:
        self.before_batch(None)
        assert self._started is not None
        self._rows.append(
            [len(self._rows), done - 1, round(self._last - self._started, 6), objective]
        )
        if self._is_begun:
            _append(self.path, self._rows[-1:])
            return
        with replacing(self.path) as staging:
            _append(staging, [["index", "iter", "time", "objective"], *self._rows])
        self._is_begun = True


def _append(path: PathLike, rows: list[list[Any]]) -> None:
    with open(path, "a", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)

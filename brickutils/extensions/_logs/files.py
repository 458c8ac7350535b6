"""Extensions that keep a copy of the log in a text file."""

import bisect
import csv
import io
import json
import math
import os
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from brickutils._util.files import PathLike, check_writable, is_device_or_pipe, replacing
from brickutils.training._loop.triggers import SimpleExtension, Test


class LogCopy(SimpleExtension):
    """Brings a copy of the log up to date: after each epoch, and when a run ends or fails.

    A run's first update writes the copy anew from the log, so a resume neither repeats nor drops a
    row. Names that start with ``_`` are left out.
    """

    first_rank_only = True

    def __init__(self, path: PathLike, **kwargs: Any) -> None:
        defaults = {"after_epoch": True, "after_training": True, "on_error": True}
        super().__init__(**(defaults | kwargs))
        self.path = os.fspath(path)
        # The iteration of the last update, whose row may have grown since; None before the first.
        self._open_row: int | None = None

    def _attend(self, name: str) -> None:
        if name in ("before_training", "on_resumption"):
            self._check_destination()
            self._open_row = None

    def _holds(self, test: Test) -> bool:
        # A run that fails before it is set up has no log, and must not erase an earlier run's.
        return self.main_loop.status["training_started"] and super()._holds(test)

    def do(self, which_callback: str, *args: object) -> None:
        self._update(self._open_row)
        self._open_row = self.main_loop.status["iterations_done"]

    def _check_destination(self) -> None:
        check_writable(self.path)

    @abstractmethod
    def _update(self, since: int | None) -> None:
        """Write the rows from the iteration ``since`` on; all of them anew, if it is ``None``."""

    def _rows(self, since: int | None) -> dict[int, dict[str, Any]]:
        rows = {
            time: {str(k): x for k, x in row.items() if not str(k).startswith("_")}
            for time, row in self.main_loop.log.rows(since or 0)
        }
        return {time: row for time, row in rows.items() if row}


class _TextCopy(LogCopy):
    """A line for each row. The line of the current row is written again at the next update.

    A pipe cannot take a line back, so it gets each row once that is complete.
    """

    _open_offset = 0
    _pipe: BinaryIO | None = None
    _has_ended = False

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        self._has_ended = str(callback_invoked) in ("after_training", "on_error")
        try:
            super().dispatch(callback_invoked, *from_main_loop)
        finally:
            if self._has_ended and self._pipe:
                pipe, self._pipe = self._pipe, None
                pipe.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pipe": None}

    def _send(self, since: int | None) -> None:
        # It stays open, as its reader would take a closing for the end.
        self._pipe = self._pipe or open(self.path, "wb")  # noqa: SIM115
        now, rows = self.main_loop.status["iterations_done"], self._rows(since)
        needs_heading = since is None or not self._can_append(rows)
        text = self._heading(self._rows(None)) if needs_heading else ""
        text += "".join(self._row_line(t, x) for t, x in rows.items() if t < now or self._has_ended)
        self._pipe.write(text.encode())
        self._pipe.flush()

    def _row_line(self, time: int, row: Mapping[str, Any]) -> str:
        epochs = bisect.bisect(self.main_loop.status["_epoch_ends"], time)
        return self._line({"iterations_done": time, "epochs_done": epochs, **row})

    def _update(self, since: int | None) -> None:
        if is_device_or_pipe(self.path):
            self._send(since)
            return
        now, rows = self.main_loop.status["iterations_done"], self._rows(since)
        if since is not None and not (self._can_append(rows) and os.path.exists(self.path)):
            since, rows = None, self._rows(None)
        settled = self._heading(rows) if since is None else ""
        settled += "".join(self._row_line(time, row) for time, row in rows.items() if time < now)
        current = self._row_line(now, rows[now]) if now in rows else ""
        content = (settled + current).encode()
        if since is None:
            self._open_offset = 0
            with replacing(self.path) as staging:
                staging.write_bytes(content)
        else:
            with open(self.path, "r+b") as file:
                file.seek(self._open_offset)
                file.write(content)
                file.truncate()
        self._open_offset += len(settled.encode())

    def _can_append(self, rows: Mapping[int, Mapping[str, Any]]) -> bool:
        return True

    def _heading(self, rows: Mapping[int, Mapping[str, Any]]) -> str:
        return ""

    @abstractmethod
    def _line(self, row: Mapping[str, Any]) -> str: ...


class JSONLinesWriter(_TextCopy):
    """Keeps the log in a file with one JSON object for each row. NaN and infinities are strings.

    It brings the file up to date after each epoch, and when a run ends or fails. Records whose
    names start with ``_`` are left out.

    Args:
        path: The file. A run first writes it anew from the log, so a resume neither repeats nor
            drops a row.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def _line(self, row: Mapping[str, Any]) -> str:
        return json.dumps(_as_json(row), ensure_ascii=False) + "\n"


class CSVWriter(_TextCopy):
    """Keeps the log in a CSV file, with a column for each record.

    Text that a spreadsheet would run as a formula gets an apostrophe before it.

    It brings the file up to date after each epoch, and when a run ends or fails. Records whose
    names start with ``_`` are left out.

    Args:
        path: The file. A run first writes it anew from the log, so a resume neither repeats nor
            drops a row.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def _can_append(self, rows: Mapping[int, Mapping[str, Any]]) -> bool:
        return all(name in self._columns for row in rows.values() for name in row)

    def _heading(self, rows: Mapping[int, Mapping[str, Any]]) -> str:
        names = ["iterations_done", "epochs_done", *(name for row in rows.values() for name in row)]
        self._columns: dict[str, str] = {name: name for name in names}
        return self._line(self._columns)

    def _line(self, row: Mapping[str, Any]) -> str:
        text = io.StringIO()
        csv.writer(text).writerow(_as_cell(row.get(name)) for name in self._columns)
        return text.getvalue()


def _as_json(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or value is None or isinstance(value, int) else str(value)


def _as_cell(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

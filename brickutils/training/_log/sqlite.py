"""A log that lives in an SQLite database, where it can be queried during the run."""

import itertools
import json
import os
import sqlite3
import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import closing
from functools import cached_property
from numbers import Integral
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from brickutils._util.config import config
from brickutils._util.files import PathLike
from brickutils._util.group import is_first
from brickutils._util.plain_json import Encoder, decode
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.training._log.base import _OF_THE_LOOP, Records, TrainingLogBase, checked_time

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (
    uuid TEXT, time INT, key TEXT, value, PRIMARY KEY (uuid, time, key)
);
CREATE TABLE IF NOT EXISTS status (uuid TEXT, key TEXT, value, PRIMARY KEY (uuid, key));
CREATE TABLE IF NOT EXISTS epoch_ends (uuid TEXT, epoch INT, time INT, PRIMARY KEY (uuid, epoch));
"""
# A list that grows with each epoch, and so has a table in which only its new end is written.
_EPOCH_ENDS = "_epoch_ends"


class SQLiteLog(TrainingLogBase, Mapping[int, Records]):
    """A log in the tables ``entries(uuid, time, key, value)`` and ``status(uuid, key, value)``.

    Several runs can share a database; each keeps the ``uuid`` that it began with. Numbers and text
    are stored as such, and the rest as JSON.

    Args:
        database: The SQLite file, which is made if need be. ``None`` means
            ``config.sqlite_database``.
        **kwargs: ``uuid=``, with the ``UUID`` of an earlier run, opens that run's log again.
    """

    def __init__(self, database: PathLike | None = None, **kwargs: Any) -> None:
        self.database = os.fspath(database or config.sqlite_database)
        self.run_id = (kwargs.get("uuid") or uuid4()).hex
        self._is_new = not kwargs.get("uuid")
        self.status = SQLiteStatus(self)
        super().__init__(**kwargs)
        self.uuid = UUID(self.run_id)

    @cached_property
    def conn(self) -> sqlite3.Connection:
        """The connection. Each write is committed at once. Ranks but 0 have a copy in memory."""
        try:
            database = self.database if is_first() else ":memory:"
            conn = sqlite3.connect(database, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, conn.close)
            if not (is_first() or self._is_new) and os.path.exists(self.database):
                with closing(sqlite3.connect(self.database)) as source:
                    source.backup(conn)
            conn.executescript(_SCHEMA)
        except sqlite3.Error as error:
            error.add_note(f"While opening {self.database} as an SQLite log.")
            raise
        return conn

    def __getitem__(self, time: int) -> "SQLiteEntry":
        return SQLiteEntry(self, checked_time(time))

    def __iter__(self) -> Iterator[int]:
        query = "SELECT DISTINCT time FROM entries WHERE uuid = ? ORDER BY time"
        return iter([time for (time,) in self.conn.execute(query, [self.run_id])])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, time: object) -> bool:
        return isinstance(time, Integral) and int(time) >= 0 and bool(self[int(time)])

    def resume(self) -> None:
        # A run that was killed has written rows beyond the checkpoint that it now starts from.
        query = "DELETE FROM entries WHERE uuid = ? AND time > ?"
        self.conn.execute(query, [self.run_id, self.status["iterations_done"]])
        self.encoded.forget(self.status["iterations_done"] + 1)
        super().resume()

    def heading(self) -> State:
        return {**super().heading(), "run_id": self.run_id}

    def rows_between(self, start: int, stop: int | None) -> Iterator[tuple[int, Mapping[str, Any]]]:
        query = "SELECT time, key, value FROM entries WHERE uuid = ? AND time >= ? AND time < ?"
        query += " ORDER BY time, key"
        found = self.conn.execute(query, [self.run_id, start, 2**62 if stop is None else stop])
        for time, records in itertools.groupby(found, lambda record: record[0]):
            yield time, {key: _loaded(value) for _, key, value in records}

    def load_state_dict(self, state: State) -> None:
        run_id = state.get("run_id", self.run_id)
        with self.conn:
            self.conn.execute("BEGIN")
            for table in "entries", "status", "epoch_ends":
                query = f"DELETE FROM {table} WHERE uuid IN (?, ?)"
                self.conn.execute(query, [self.run_id, run_id])
            self.run_id = run_id
            super().load_state_dict(state)

    def _replace_rows(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        query = "INSERT INTO entries VALUES (?, ?, ?, ?)"
        entries = ((time, key, value) for time, row in rows.items() for key, value in row.items())
        self.conn.executemany(query, ((self.run_id, t, k, _stored(k, x)) for t, k, x in entries))

    def __getstate__(self) -> State:
        state = {key: x for key, x in vars(self).items() if key not in ("conn", *_OF_THE_LOOP)}
        in_memory = self.database == ":memory:"
        return {**state, "_owners": {}, "_rows": self.state_dict()["rows"] if in_memory else None}

    def __setstate__(self, state: State) -> None:
        rows = state.pop("_rows")
        vars(self).update(state, _is_new=False)
        if rows:
            self._replace_rows(rows)


class SQLiteStatus(MutableMapping[str, Any]):
    """The status of an `SQLiteLog`: read from memory, and written through to the database."""

    def __init__(self, log: SQLiteLog) -> None:
        self.log = log
        rows = log.conn.execute("SELECT key, value FROM status WHERE uuid = ?", [log.run_id])
        self._values = {key: _loaded(value) for key, value in rows}
        query = "SELECT time FROM epoch_ends WHERE uuid = ? ORDER BY epoch"
        ends = [time for (time,) in log.conn.execute(query, [log.run_id])]
        # How many of the ends are in their table. The first release kept them all in the status.
        self._ends_written = len(ends)
        if ends:
            self._values[_EPOCH_ENDS] = ends

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == _EPOCH_ENDS:
            self._write_ends(value)
        self._values[key] = value
        row = [self.log.run_id, key, _stored(key, [] if key == _EPOCH_ENDS else value)]
        self.log.conn.execute("INSERT OR REPLACE INTO status VALUES (?, ?, ?)", row)

    def _write_ends(self, ends: list[int]) -> None:
        conn, run = self.log.conn, self.log.run_id
        if ends is not self._values.get(_EPOCH_ENDS) or len(ends) < self._ends_written:
            self._ends_written = 0
        # A killed run has written ends beyond those of the checkpoint that it goes on from.
        query = "DELETE FROM epoch_ends WHERE uuid = ? AND epoch >= ?"
        conn.execute(query, [run, self._ends_written])
        new = [(run, i, ends[i]) for i in range(self._ends_written, len(ends))]
        conn.executemany("INSERT INTO epoch_ends VALUES (?, ?, ?)", new)
        self._ends_written = len(ends)

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        query = "DELETE FROM status WHERE uuid = ? AND key = ?"
        self.log.conn.execute(query, [self.log.run_id, key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class SQLiteEntry(MutableMapping[str, Any]):
    """One row of an `SQLiteLog`."""

    def __init__(self, log: SQLiteLog, time: int) -> None:
        self.log = log
        self.time = time

    def __getitem__(self, key: str) -> Any:
        found = self._execute("SELECT value", "AND key = ?", key).fetchone()
        if found is None:
            raise KeyError(key)
        return _loaded(found[0])

    def __setitem__(self, key: str, value: Any) -> None:
        self.log.note_write(self.time, key)
        row = [self.log.run_id, self.time, key, _stored(key, value)]
        self.log.conn.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def __delitem__(self, key: str) -> None:
        self.log.encoded.forget(self.time)
        if not self._execute("DELETE", "AND key = ?", key).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter([key for (key,) in self._execute("SELECT key")])

    def __len__(self) -> int:
        return self._execute("SELECT COUNT(*)").fetchone()[0]

    def _execute(self, action: str, condition: str = "", *values: str) -> sqlite3.Cursor:
        query = f"{action} FROM entries WHERE uuid = ? AND time = ? {condition}"
        return self.log.conn.execute(query, [self.log.run_id, self.time, *values])


def _stored(key: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    # SQLite would turn a NaN into NULL, and True into 1.
    if type(value) is str or (type(value) in (int, float) and abs(value) < 2**63):
        return value
    blob = json.dumps((encode := Encoder())(value)).encode()
    if encode.lost:
        warn(f"The log keeps the record {key!r} only as text, as it is not plain data.")
    if len(blob) > config.max_blob_size and not key.startswith("_"):
        warn(f"The record {key!r} is over config.max_blob_size; such records slow the log down.")
    return blob


def _loaded(value: object) -> Any:
    return decode(json.loads(value), {}) if isinstance(value, bytes) else value

"""The record of a run: a row for each iteration, and the status."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from brickutils._util.optional import require
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.training._log.encoded_rows import EncodedRows, Rows

Records = MutableMapping[str, Any]

# Records that several extensions are meant to write.
_SHARED_RECORDS = frozenset({"training_finish_requested", "saved_to", "loaded_from"})
# Records of where a run was stopped, saved and resumed, as opposed to how it went.
_NOTES = _SHARED_RECORDS | {"got_exception", "training_finished"}
_NOTES |= {"batch_interrupt_received", "epoch_interrupt_received"}
# What leads from a log to extensions, and so stays out of its pickle.
_OF_THE_LOOP = ("writer", "finish_requester", "_owners")


class TrainingLogBase:
    """What all logs share. ``log[i]`` is the row of iteration ``i``, a mapping of records.

    Attributes:
        status: What holds now, as opposed to at one iteration, such as ``epochs_done``.
        writer: The extension that is running, and so owns the records that are written.
        finish_requester: The extension that has asked for the run to end.
    """

    status: Records
    writer: Any = None
    finish_requester: Any = None
    is_saved_by_the_loop = True

    def __init__(self, uuid: UUID | None = None) -> None:
        self.uuid = uuid or uuid4()
        self._owners: dict[str, Any] = {}
        self._owned_time = -1
        self.encoded = EncodedRows()
        if uuid is None:
            self.status.update(iterations_done=0, epochs_done=0, _epoch_ends=[], resumed_from=None)

    def __getitem__(self, time: int) -> Records:
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError

    @property
    def h_uuid(self) -> str:
        """The log's identifier, in hexadecimal."""
        return self.uuid.hex

    @property
    def current_row(self) -> Records:
        """The row of the iteration that was done last."""
        return self[self.status["iterations_done"]]

    @property
    def previous_row(self) -> Records:
        """The row before the current one."""
        return self[self.status["iterations_done"] - 1]

    @property
    def last_epoch_row(self) -> Records:
        """The row at which the last complete epoch ended."""
        return self[self.status["_epoch_ends"][-1]]

    def peek(self, time: int) -> Mapping[str, Any]:
        """Return the row of ``time`` for reading, without making one where there is none."""
        return self[time]

    def resume(self) -> None:
        """Go on under a new identifier, with the old one as the status ``resumed_from``."""
        previous, status = self.h_uuid, dict(self.status)
        self.uuid = uuid4()
        self.status.update(status, resumed_from=previous)

    def rows(self, start: int = 0) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each iteration from ``start`` on with its records, but for the loop's own notes."""
        for time in range(start, self.status["iterations_done"] + 1):
            if row := {k: x for k, x in self.peek(time).items() if k not in _NOTES}:
                yield time, row

    def to_dataframe(self) -> Any:
        """Return `rows` as a pandas table, indexed by iteration, with a column for each record."""
        rows = dict(self.rows())
        pandas = require("pandas", "pandas")
        return pandas.DataFrame(rows.values(), index=pandas.Index(rows, name="iteration"))

    def state_dict(self) -> State:
        """Return all rows and the status, for a checkpoint."""
        rows = {time: dict(self[time]) for time in self if self[time]}
        return {**self.heading(), "rows": rows}

    def heading(self) -> State:
        """Return all of `state_dict` but the rows."""
        return {"uuid": self.h_uuid, "status": dict(self.status)}

    def rows_between(self, start: int, stop: int | None) -> Iterator[tuple[int, Mapping[str, Any]]]:
        """Yield in order the rows that have records, from ``start`` on and before ``stop``."""
        times = sorted(t for t in self if start <= t and (stop is None or t < stop))
        return ((time, row) for time in times if (row := self.peek(time)))

    def load_state_dict(self, state: State) -> None:
        """Replace all rows and the status by those from `state_dict`."""
        self.uuid, self._owners, self._owned_time = UUID(state["uuid"]), {}, -1
        self.encoded = EncodedRows()
        self.status.clear()
        self.status.update(state["status"])
        self._replace_rows(state["rows"])

    def _replace_rows(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        raise NotImplementedError

    def note_write(self, time: int, record: str) -> None:
        """Note that `writer` sets ``record``, and warn if that replaces another extension's."""
        if time < self.encoded.stop:
            self.encoded.forget(time)
        if record == "training_finish_requested" and self.writer is not None:
            self.finish_requester = self.writer
        if self.writer is None or time < self._owned_time or record in _SHARED_RECORDS:
            return
        if time > self._owned_time:
            self._owned_time, self._owners = time, {}
        owner, self._owners[record] = self._owners.get(record, self.writer), self.writer
        if owner is not self.writer:
            warn(
                f"{self.writer.name} replaces the record {record!r} that {owner.name} wrote. "
                "Give a monitor a prefix, or the variable another name."
            )


def as_number(value: object) -> float | None:
    """Return a record as a float, if it is one number and not a flag."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def curves_of(rows: Rows) -> dict[str, dict[int, float]]:
    """Return the values by iteration of each record that is a number."""
    curves: dict[str, dict[int, float]] = {}
    for time, row in rows:
        for name, value in row.items():
            if (number := as_number(value)) is not None:
                curves.setdefault(str(name), {})[time] = number
    return curves


def checked_time(time: Any) -> int:
    if not hasattr(time, "__index__") or time < 0:
        raise ValueError(f"A log's rows are numbered by iteration, from 0; got {time!r}.")
    return operator.index(time)


class Row(dict[str, Any]):
    """A dictionary that tells its log of each write."""

    __slots__ = ("_log", "_time")

    def __init__(self, log: TrainingLogBase, time: int, records: Mapping[str, Any]) -> None:
        super().__init__(records)
        self._log, self._time = log, time

    def __setitem__(self, record: str, value: object) -> None:
        self._log.note_write(self._time, record)
        super().__setitem__(record, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for record, value in dict(*args, **kwargs).items():
            self[record] = value

    def __delitem__(self, record: str) -> None:
        self._log.encoded.forget(self._time)
        super().__delitem__(record)

    def pop(self, *args: Any) -> Any:
        self._log.encoded.forget(self._time)
        return super().pop(*args)

    def clear(self) -> None:
        self._log.encoded.forget(self._time)
        super().clear()

    def setdefault(self, record: str, default: Any = None) -> Any:
        if record not in self:
            self[record] = default
        return self[record]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class TrainingLog(defaultdict[int, Records], TrainingLogBase):
    """A log in memory.

    >>> log = TrainingLog()
    >>> log.current_row["cost"] = 0.5
    >>> log[0], log.status["iterations_done"]
    ({'cost': 0.5}, 0)
    """

    _status_class: type[dict[str, Any]] = dict
    _row_class = Row
    _last = -1

    def __init__(self) -> None:
        defaultdict.__init__(self)
        self.status = self._status_class()
        TrainingLogBase.__init__(self)

    def __missing__(self, time: int) -> Records:
        self[time] = {}
        return self[time]

    def __setitem__(self, time: int, records: Mapping[str, Any]) -> None:
        time = checked_time(time)
        if time > self._last:
            self._last = time
        elif records or time in self:
            self.encoded.forget(time)
        super().__setitem__(time, self._row_class(self, time, records))

    def peek(self, time: int) -> Mapping[str, Any]:
        return self.get(time) or {}

    def __delitem__(self, time: int) -> None:
        self.encoded.forget(time)
        super().__delitem__(time)

    def rows_between(self, start: int, stop: int | None) -> Iterator[tuple[int, Mapping[str, Any]]]:
        times = range(start, self._last + 1 if stop is None else stop)
        return ((time, row) for time in times if (row := self.get(time)))

    def _replace_rows(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        self.clear()
        for time, row in rows.items():
            self[time] = row

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {name: x for name, x in vars(self).items() if name not in _OF_THE_LOOP}
        return type(self), (), kept, None, iter(self.items())

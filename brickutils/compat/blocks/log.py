"""Records as attributes, as in ``log.current_row.cost`` and ``status.epochs_done``."""

from typing import Any

from brickutils.training.log import Row, Status, TrainingLogBase

# NumPy and pandas tell arrays from dictionaries by asking for these.
_OF_ARRAYS = frozenset({"ndim", "shape", "size", "dtype", "dtypes", "name", "index", "columns"})


def _read_status(status: Status, name: str) -> Any:
    if name not in status:
        raise AttributeError(f"The status has no {name!r}; it has {list(status)}.")
    return status[name]


def _read_record(row: Row, name: str) -> Any:
    """Return the record, or ``None`` if the row has none of that name."""
    if name not in row and (name.startswith("_") or name in _OF_ARRAYS):
        raise AttributeError(name)
    return row.get(name)


def _write_record(row: Row, name: str, value: Any) -> None:
    if name in Row.__slots__:
        object.__setattr__(row, name, value)
    else:
        row[name] = value


def _add_record(log: TrainingLogBase, time: int, key: str, value: Any) -> None:
    log[time][key] = value


def _fetch_record(log: TrainingLogBase, time: int, key: str) -> Any:
    return log.peek(time).get(key)


def adapt() -> None:
    """Add the spellings."""
    for owner, name, method in [
        (Status, "__getattr__", _read_status),
        (Status, "__setattr__", dict.__setitem__),
        (Row, "__getattr__", _read_record),
        (Row, "__setattr__", _write_record),
        (TrainingLogBase, "add_record", _add_record),
        (TrainingLogBase, "fetch_record", _fetch_record),
    ]:
        setattr(owner, name, method)

"""Noticing when a record reaches a new best."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from brickutils.training.extension import SimpleExtension
from brickutils.util.group import is_first
from brickutils.util.patterns import nearest

logger = logging.getLogger(__name__)


@dataclass(unsafe_hash=True)
class OnLogRecord:
    """A predicate for ``add_condition``: the current row has a true record of this name."""

    record_name: str

    def __call__(self, log: Any) -> bool:
        return bool(log.peek(log.status["iterations_done"]).get(self.record_name))


class RecordReader:
    """Reads a record for an extension, and tells of a name or an order that keeps it from view."""

    def __init__(self, record_name: str) -> None:
        self.record_name = record_name
        self._missed_at: int | None = None
        self._settled = False

    def read(self, extension: SimpleExtension) -> Any:
        """Return the record from the current row, or ``None``."""
        log = extension.main_loop.log
        now = log.status["iterations_done"]
        value = log.peek(now).get(self.record_name)
        if self._missed_at not in (None, now):
            self._check_order(extension)
        self._settled |= value is not None
        self._missed_at = now if value is None else None
        return value

    def review(self, extension: SimpleExtension, callback: str) -> None:
        """If ``callback`` ends the run, say so if the record was never there."""
        if callback != "after_training":
            return
        self._check_order(extension)
        if self._missed_at is not None and not self._settled:
            others = nearest(self.record_name, extension.main_loop.log.peek(self._missed_at), 3)
            self._tell(extension, f"never found it. The nearest records are {others}.")

    def _check_order(self, extension: SimpleExtension) -> None:
        log = extension.main_loop.log
        if self._missed_at is not None and self.record_name in log.peek(self._missed_at):
            self._tell(extension, "runs before it is written. Put it after what writes it.")

    def _tell(self, extension: SimpleExtension, problem: str) -> None:
        if not self._settled and is_first():
            self._settled = True
            logger.warning(
                "%s needs the record %r, and %s", extension.name, self.record_name, problem
            )


class TrackTheBest(SimpleExtension):
    """After each epoch, notes whether a record is the best so far. A tie or a NaN is not.

    If it is, the status ``best_{record_name}`` takes its value, and the current row gets a true
    ``notification_name``, by default ``{record_name}_best_so_far``.

    Args:
        choose_best: Returns the better of two values.
    """

    def __init__(
        self,
        record_name: str,
        notification_name: str | None = None,
        choose_best: Callable[[Any, Any], Any] = min,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"after_epoch": True, **kwargs})
        self.record_name = record_name
        self.notification_name = notification_name or f"{record_name}_best_so_far"
        self.best_name = f"best_{record_name}"
        self.choose_best = choose_best
        self._reader = RecordReader(record_name)

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        super().dispatch(callback_invoked, *from_main_loop)
        self._reader.review(self, callback_invoked)

    def do(self, which_callback: str, *args: Any) -> None:
        value, status = self._reader.read(self), self.main_loop.status
        if value is not None and is_better(value, status.get(self.best_name), self.choose_best):
            status[self.best_name] = value
            self.main_loop.log.current_row[self.notification_name] = True


def is_better(value: Any, best: Any, choose_best: Callable[[Any, Any], Any]) -> bool:
    """Whether ``value`` beats ``best``, which is ``None`` at first."""
    if np.any(value != value):
        return False
    return best is None or bool(value != best and choose_best(value, best) == value)

"""Noticing when a record reaches a new best."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from brickutils._util.patterns import nearest
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._log.names import better_by_name
from brickutils.training._loop.extension import with_subextensions
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training._monitoring.monitors import MonitoringExtension

Chooser = Callable[[Any, Any], Any]


@dataclass(unsafe_hash=True)
class OnLogRecord:
    """A predicate for ``add_condition``, which holds where the current row has a true record.

    Args:
        record_name: The record to look for, such as the ``valid_cost_best_so_far`` of
            `TrackTheBest`.
    """

    record_name: str

    def __call__(self, log: TrainingLogBase) -> bool:
        return bool(log.peek(log.status["iterations_done"]).get(self.record_name))


def _chooser_for(record_name: str, choose_best: Chooser | None) -> Chooser:
    """Return ``choose_best``, or else ``max`` or ``min`` as the record's name says."""
    if choose_best is not None:
        return choose_best
    if (better := better_by_name(record_name)) is None:
        raise ValueError(
            f"The name {record_name!r} does not say whether the best is the highest or the lowest. "
            "Pass choose_best=max or choose_best=min."
        )
    return max if better == "max" else min


class RecordReader:
    """Reads a record for an extension, and refuses a name or an order that keeps it from view."""

    def __init__(self, record_name: str) -> None:
        self.record_name = record_name
        self._missed_at: int | None = None
        self._settled = self.has_read = False

    def read(self, extension: SimpleExtension) -> Any:
        """Return the record from the current row, or ``None``."""
        log = extension.main_loop.log
        now = log.status["iterations_done"]
        value = log.peek(now).get(self.record_name)
        if self._missed_at not in (None, now):
            self._check_order(extension)
        if value is not None:
            self._settled = self.has_read = True
        self._missed_at = now if value is None else None
        return value

    def check_name(self, extension: SimpleExtension) -> None:
        others, known = with_subextensions(extension.main_loop.extensions), _declared(extension)
        # A user's code may write anything. Of ours, only `Timing` has other records worth tracking.
        parts = (*others, extension.main_loop.algorithm, extension.main_loop)
        is_ours = all(type(x).__module__.startswith("brickutils.") for x in parts)
        if known and is_ours and self.record_name not in known and "time_" not in self.record_name:
            self._refuse(extension, f"no monitor writes it. {_nearest(self, known)}")

    def check_at_end(self, extension: SimpleExtension) -> None:
        self._check_order(extension)
        log = extension.main_loop.log
        cut_short = log.status["batch_interrupt_received"] or log.status["epoch_interrupt_received"]
        if self._missed_at is None or cut_short or self.record_name in _declared(extension):
            return
        self._refuse(extension, f"never found it. {_nearest(self, log.peek(self._missed_at))}")

    def _check_order(self, extension: SimpleExtension) -> None:
        log = extension.main_loop.log
        if self._missed_at is not None and self.record_name in log.peek(self._missed_at):
            self._refuse(extension, "runs before it is written. Put it after what writes it.")

    def _refuse(self, extension: SimpleExtension, problem: str) -> None:
        if not self._settled:
            self._tell(f"{extension.name} needs the record {self.record_name!r}, and {problem}")

    def _tell(self, message: str) -> None:
        raise ValueError(message)


def _declared(extension: SimpleExtension) -> list[str]:
    others = with_subextensions(extension.main_loop.extensions)
    monitors = [x for x in others if isinstance(x, MonitoringExtension)]
    return [name for monitor in monitors for name in monitor.records_at_stake()]


def _nearest(reader: RecordReader, names: Iterable[str]) -> str:
    return f"The nearest records are {nearest(reader.record_name, names, 3)}."


class FollowsRecord(SimpleExtension):
    _reader_class = RecordReader
    min_delta = 0.0

    def _follow(self, record_name: str, choose_best: Chooser | None, min_delta: float) -> None:
        if not 0 <= min_delta < np.inf:
            raise ValueError(
                f"min_delta is the size of an improvement, in either direction, so it is finite "
                f"and at least 0; got {min_delta}."
            )
        self.min_delta = min_delta
        self.choose_best = _chooser_for(record_name, choose_best)
        self._reader = self._reader_class(record_name)

    def _is_better(self, value: Any, best: Any) -> bool:
        """Whether ``value`` beats ``best``. Either is ``None`` where there is none."""
        if value is None or np.any(value != value):
            return False
        if best is None:
            return True
        beats = bool(value != best and self.choose_best(value, best) == value)
        return beats and (not self.min_delta or abs(float(value) - float(best)) > self.min_delta)

    def records_at_stake(self) -> list[str]:
        return [self._reader.record_name]

    def _attend(self, name: str) -> None:
        """Refuse a record that nothing writes: at the start if that can be told, or at the end."""
        super()._attend(name)
        if name == "before_training":
            self.main_loop.once_set_up(lambda: self._reader.check_name(self))
        elif name == "after_training":
            # Only once the others have saved the run.
            self.main_loop.once_set_up(lambda: self._reader.check_at_end(self))


class TrackTheBest(FollowsRecord):
    """After each epoch, notes whether a record is the best so far. A tie or a NaN is not.

    If it is, the status ``best_{record_name}`` takes its value. Put it after the extension that
    writes the record.

    Args:
        record_name: The record to follow, such as ``"valid_cost"``.
        notification_name: The record that is set to true at each new best. ``None`` means
            ``{record_name}_best_so_far``.
        choose_best: Returns the better of two values. ``None`` means ``max`` for a record that is
            named as an accuracy, and ``min`` for a cost, loss, error or perplexity. Others need it
            given.
        min_delta: A value counts only if it beats the best so far by more than this.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def __init__(
        self,
        record_name: str,
        notification_name: str | None = None,
        choose_best: Chooser | None = None,
        *,
        min_delta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"after_epoch": True, **kwargs})
        self.record_name = record_name
        self.notification_name = notification_name or f"{record_name}_best_so_far"
        self.best_name = f"best_{record_name}"
        self._follow(record_name, choose_best, min_delta)

    def do(self, which_callback: str, *args: object) -> None:
        value, status = self._reader.read(self), self.main_loop.status
        if self._is_better(value, status.get(self.best_name)):
            status[self.best_name] = value
            self.main_loop.log.current_row[self.notification_name] = True

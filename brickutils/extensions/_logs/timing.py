"""Extensions that record time."""

from datetime import datetime
from typing import Any

from brickutils._util.state import State
from brickutils.training._loop.triggers import SimpleExtension


class Timing(SimpleExtension):
    """Records the seconds spent in training and in reading data.

    Before the first epoch it writes ``time_initialization``. After each it writes
    ``time_train_this_epoch``, ``time_read_data_this_epoch``, and their ``_total``. Triggered on
    batches, it writes ``_this_batch``. Each is a mean over the epochs or batches since the last.

    Args:
        prefix: Goes before each of those names, with an underscore. Two of these extensions need
            different ones.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def __init__(self, prefix: str = "", **kwargs: Any) -> None:
        super().__init__(**{"before_first_epoch": True, "after_epoch": True, **kwargs})
        self.prefix = f"{prefix}_" if prefix else ""
        self._marks: dict[str, dict[str, float]] = {}

    def do(self, which_callback: str, *args: object) -> None:
        loop = self.main_loop
        row, total = loop.log.current_row, loop.profile.total
        if which_callback in ("before_training", "before_epoch"):
            row[f"{self.prefix}time_initialization"] = total.get(("initialization",), 0.0)
            return
        unit = "batch" if which_callback.endswith("batch") else "epoch"
        done = loop.status["iterations_done" if unit == "batch" else "epochs_done"]
        mark = self._marks.setdefault(unit, {"done": 0, "train": 0.0, "read_data": 0.0})
        for action in ("train", "read_data"):
            seconds = total.get(("training", "epoch", action), 0.0)
            row[f"{self.prefix}time_{action}_total"] = seconds
            if done > mark["done"]:
                mean = (seconds - mark[action]) / (done - mark["done"])
                row[f"{self.prefix}time_{action}_this_{unit}"], mark[action] = mean, seconds
        mark["done"] = done

    def records_at_stake(self) -> list[str]:
        return [f"{self.prefix}time_train_total"]

    def state_dict(self) -> State:
        return {unit: dict(mark) for unit, mark in self._marks.items()}

    def load_state_dict(self, state: State) -> None:
        self._marks = {unit: dict(mark) for unit, mark in state.items()}


class Timestamp(SimpleExtension):
    """Records the local time, in ISO 8601, after each epoch and whenever a run starts or ends.

    Args:
        log_record: The name of the record, by default ``"timestamp"``.
        separator: The one character between the date and the time, such as ``"T"``.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    DEFAULT_LOG_RECORD = "timestamp"

    def __init__(
        self, log_record: str = DEFAULT_LOG_RECORD, separator: str = " ", **kwargs: Any
    ) -> None:
        starts = ("before_training", "on_resumption")
        ends = ("after_epoch", "on_error", "on_interrupt", "after_training")
        super().__init__(**{**dict.fromkeys(starts + ends, True), **kwargs})
        self.log_record = log_record
        self.separator = separator

    def do(self, *args: object) -> None:
        self.main_loop.log.current_row[self.log_record] = self.get_timestamp()

    def get_timestamp(self) -> str:
        """Return the text to record."""
        return datetime.now().isoformat(self.separator)

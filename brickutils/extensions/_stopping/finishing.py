"""Extensions that end a run."""

from datetime import timedelta
from time import monotonic
from typing import Any, Self

import numpy as np

from brickutils._util.types import Batch
from brickutils.training._loop.extension import TrainingExtension, sits_out
from brickutils.training._loop.triggers import Condition, Predicate, SimpleExtension, always_true


class FinishAfter(SimpleExtension):
    """Ends the run when it is triggered, as in ``FinishAfter(after_n_epochs=10)``.

    The counts are of the whole run, with what was done before a resume. One that has no trigger
    and no `add_condition` when training starts is an error. ``after_n_epochs=None`` means no limit.

    Args:
        **kwargs: When to stop: the triggers of `SimpleExtension`, such as ``after_n_epochs`` or
            ``after_n_batches``. Of several, the first that is met ends the run.
    """

    # Whether any trigger was named, if only to turn it off.
    _was_told = True

    def set_conditions(self, **kwargs: float | None) -> Self:
        super().set_conditions(**kwargs)
        self._was_told = bool(kwargs)
        for trigger in self._limits_of_zero(kwargs):
            self.add_condition(["after_batch"], Predicate(trigger, 0))
        return self

    def _on_no_trigger(self) -> None:
        # A subclass with a dispatch of its own may need none.
        if type(self).dispatch is SimpleExtension.dispatch:
            raise ValueError(
                f"{self.name} has no trigger, so it would never end the run. Give it one, such as "
                "after_n_epochs=10, or call its add_condition. For no limit, pass "
                "after_n_epochs=None."
            )

    def _limits_of_zero(self, triggers: dict[str, Any]) -> list[str]:
        limits = {name: x for name, x in triggers.items() if name.startswith("after_n")}
        return [name for name, x in limits.items() if x is not False and x == 0]

    def do(self, which_callback: str, *args: object) -> None:
        self.main_loop.log.current_row["training_finish_requested"] = True

    def limit_reached(self) -> bool:
        # The loop asks this after `before_training`, in which a condition may still be added.
        if not (self._conditions or self._was_told):
            self._on_no_trigger()
        return any(map(self._is_met, self._conditions))

    def _is_met(self, condition: Condition) -> bool:
        log, (callback, test, _) = self.main_loop.log, condition
        if isinstance(test, Predicate):
            return test.condition.startswith("after") and test.count(log) >= test.num
        # A user's own test is only asked where the loop would have asked it.
        done, ends = log.status["iterations_done"], log.status["_epoch_ends"]
        due = callback == "after_batch" or (callback == "after_epoch" and done in ends)
        return bool(due and test is not always_true and done and test(log))


class FinishAfterTime(TrainingExtension):
    """Ends the run after the batch or the epoch in which its time runs out.

    All the time in ``run()`` counts, compiling and validation too. Of several ranks, the first
    keeps the clock, and all stop at the same batch.

    Args:
        duration: How long the run may take, in seconds or as a ``timedelta``.
        across_resumes: Whether a resumed run goes on from the time that its checkpoint had spent.
            Otherwise each ``run()`` has the whole duration, as a job in a queue does.
        name: What it is called in messages and checkpoints. ``None`` means the class name.

    Attributes:
        spent: The seconds so far.
    """

    first_rank_only = True
    state_attributes = ("spent",)

    def __init__(
        self, duration: float | timedelta, across_resumes: bool = True, name: str | None = None
    ) -> None:
        super().__init__(name)
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        if not (isinstance(seconds, int | float | np.number) and seconds > 0):
            raise ValueError(f"duration must be seconds or a timedelta, above 0; got {duration!r}.")
        self.seconds, self.across_resumes = float(seconds), across_resumes
        self.spent = 0.0

    def before_training(self) -> None:
        self._since = monotonic()

    def on_resumption(self) -> None:
        self._since = monotonic()
        if not self.across_resumes:
            self.spent = 0.0

    def after_batch(self, batch: Batch) -> None:
        self.after_epoch()

    def after_epoch(self) -> None:
        now = monotonic()
        self.spent, self._since = self.spent + now - self._since, now
        if self.limit_reached():
            self.main_loop.log.current_row["training_finish_requested"] = True

    def limit_reached(self) -> bool:
        # The other ranks hear of it from the first.
        return not sits_out(self) and self.spent >= self.seconds


class FinishIfNoImprovementAfter(FinishAfter):
    """Ends the run when `TrackTheBest` has found no new best for some time.

    Until there is a first best, it counts from the start. By default it checks after each epoch.

    Args:
        notification_name: The record by which `TrackTheBest` tells of a new best, such as
            ``"valid_cost_best_so_far"``.
        iterations: How many batches to wait. Give either this or ``epochs``.
        epochs: How many epochs to wait.
        patience_log_record: The record that says how many are left. ``None`` means
            ``{notification_name}_patience_epochs``, or ``_iterations``.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    state_attributes = ("last_best_iter", "last_best_epoch")

    def __init__(
        self,
        notification_name: str,
        iterations: int | None = None,
        epochs: int | None = None,
        patience_log_record: str | None = None,
        **kwargs: Any,
    ) -> None:
        if (iterations is None) == (epochs is None):
            raise ValueError("Give exactly one of iterations= and epochs=, as the patience.")
        super().__init__(**{"after_epoch": True, **kwargs})
        self.notification_name = notification_name
        self.iterations, self.epochs = iterations, epochs
        unit = "iterations" if epochs is None else "epochs"
        self.patience_log_record = patience_log_record or f"{notification_name}_patience_{unit}"
        self.last_best_iter: int | None = None
        self.last_best_epoch: int | None = None

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        # A notification may come at a batch on which this extension is not triggered.
        if str(callback_invoked) == "after_batch":
            self.update_best()
        super().dispatch(callback_invoked, *from_main_loop)

    def update_best(self) -> None:
        """Start the wait again, if the log's current row tells of a new best."""
        status = self.main_loop.status
        if self.main_loop.log.peek(status["iterations_done"]).get(self.notification_name):
            self.last_best_iter = status["iterations_done"]
            self.last_best_epoch = status["epochs_done"]

    def do(self, which_callback: str, *args: object) -> None:
        self.update_best()
        if (patience := self._patience()) is not None:
            self.main_loop.log.current_row[self.patience_log_record] = patience
            if patience <= 0:
                super().do(which_callback, *args)

    def limit_reached(self) -> bool:
        checked = self.patience_log_record in self.main_loop.log.current_row
        return checked and (patience := self._patience()) is not None and patience <= 0

    def records_at_stake(self) -> list[str]:
        return [self.notification_name]

    def _patience(self) -> int | None:
        status = self.main_loop.status
        if self.epochs is not None:
            return self.epochs - (status["epochs_done"] - (self.last_best_epoch or 0))
        return self.iterations - (status["iterations_done"] - (self.last_best_iter or 0))

"""Tracking the best, saving it, and stopping when no better comes: in one extension."""

from typing import Any

from brickutils._util.files import PathLike
from brickutils.extensions._saving.checkpoint import Checkpoint
from brickutils.extensions._stopping.best import Chooser, OnLogRecord, TrackTheBest
from brickutils.extensions._stopping.finishing import FinishIfNoImprovementAfter
from brickutils.training._loop.extension import BaseLoop, with_subextensions
from brickutils.training._loop.triggers import CompositeExtension, SimpleExtension


class EarlyStopping(CompositeExtension):
    """Ends the run once a record has not improved for some time.

    It is a `TrackTheBest` and a `FinishIfNoImprovementAfter` on the same triggers, by default after
    each epoch. Put it after the extension that writes the record.

    Args:
        record_name: The record to follow, such as ``"valid_cost"``.
        checkpoint_extension: The `Checkpoint` that saves to ``checkpoint_filename``. If it is not
            among the loop's extensions, it also runs on its own triggers from here. ``None`` makes
            one.
        checkpoint_filename: Where to save at each new best. With ``None``, nothing is saved.
        notification_name: The record that is set to true at each new best. ``None`` means
            ``{record_name}_best_so_far``.
        choose_best: ``min`` or ``max``. With ``None``, the record's name decides, as in
            `TrackTheBest`.
        iterations: How many batches to wait for a new best. Give either this or ``epochs``.
        epochs: How many epochs to wait for one.
        min_delta: A value counts only if it beats the best so far by more than this.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    _checkpoint_class: type[Checkpoint] = Checkpoint
    _tracker_class: type[TrackTheBest] = TrackTheBest
    _stopper_class: type[FinishIfNoImprovementAfter] = FinishIfNoImprovementAfter

    def __init__(
        self,
        record_name: str,
        checkpoint_extension: Checkpoint | None = None,
        checkpoint_filename: PathLike | None = None,
        notification_name: str | None = None,
        choose_best: Chooser | None = None,
        iterations: int | None = None,
        epochs: int | None = None,
        *,
        min_delta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if checkpoint_extension is not None and checkpoint_filename is None:
            raise ValueError("With checkpoint_extension=, give checkpoint_filename= for the best.")
        triggers = {"after_epoch": True, **{k: x for k, x in kwargs.items() if self._is_trigger(k)}}
        tracker = self._tracker_class(
            record_name, notification_name, choose_best, min_delta=min_delta, **triggers
        )
        notification = tracker.notification_name
        stopper = self._stopper_class(notification, iterations, epochs, **triggers)
        super().__init__([tracker, stopper], **kwargs)
        checkpoint, path = checkpoint_extension, checkpoint_filename
        if path is not None:
            if checkpoint is None:
                checkpoint = self._checkpoint_class(path, after_training=False)
            self.sub_extensions.append(_SaveOnRecord(checkpoint, path, notification, **triggers))
        self.checkpoint_extension, self.checkpoint_filename = checkpoint, path

    def _attach_to(self, main_loop: BaseLoop) -> None:
        checkpoint = self.checkpoint_extension
        if checkpoint is not None and checkpoint not in with_subextensions(main_loop.extensions):
            self.sub_extensions.append(checkpoint)
        super()._attach_to(main_loop)


class _SaveOnRecord(SimpleExtension):
    def __init__(self, checkpoint: Checkpoint, path: PathLike, record: str, **triggers: Any):
        super().__init__(name="EarlyStopping's saving", **triggers)
        self.checkpoint, self.path, self.is_best = checkpoint, path, OnLogRecord(record)

    def _attend(self, name: str) -> None:
        if name in ("before_training", "on_resumption"):
            self.checkpoint.claim(self.path)

    def do(self, which_callback: str, *args: object) -> None:
        if self.is_best(self.main_loop.log):
            self.checkpoint.do(which_callback, *args, self.path)

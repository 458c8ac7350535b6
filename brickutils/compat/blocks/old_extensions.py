"""The standard extensions with the meanings that they had in Blocks."""

import logging
from collections.abc import Callable
from typing import Any

from brickutils import extensions
from brickutils.compat.patching import StandsForNative
from brickutils.extensions.best import RecordReader
from brickutils.training.extension import with_subextensions

logger = logging.getLogger(__name__)

__all__ = ["EarlyStopping", "FinishIfNoImprovementAfter", "Load", "TrackTheBest"]


class _LenientReader(RecordReader):
    def _tell(self, message: str) -> None:
        self._settled = True
        logger.warning("%s", message)


class TrackTheBest(extensions.TrackTheBest, metaclass=StandsForNative):
    """The lowest is the best, whatever the record is named."""

    _reader_class = _LenientReader

    def __init__(
        self,
        record_name: str,
        notification_name: str | None = None,
        choose_best: Callable[[Any, Any], Any] = min,
        **kwargs: Any,
    ) -> None:
        super().__init__(record_name, notification_name, choose_best, **kwargs)


class FinishIfNoImprovementAfter(extensions.FinishIfNoImprovementAfter, metaclass=StandsForNative):
    """It counts from the record's first value, which was the best so far even as a NaN."""

    def update_best(self) -> None:
        super().update_best()
        loop = self.main_loop
        if self.last_best_iter is None and any(
            isinstance(tracker, TrackTheBest)
            and tracker.notification_name == self.notification_name
            and tracker._reader.has_read
            for tracker in with_subextensions(loop.extensions)
        ):
            self.last_best_iter = loop.status["iterations_done"]
            self.last_best_epoch = loop.status["epochs_done"]

    def _patience(self) -> int | None:
        return None if self.last_best_iter is None else super()._patience()


class EarlyStopping(extensions.EarlyStopping, metaclass=StandsForNative):
    _tracker_class, _stopper_class = TrackTheBest, FinishIfNoImprovementAfter

    def __init__(
        self,
        record_name: str,
        checkpoint_extension: Any = None,
        checkpoint_filename: Any = None,
        notification_name: str | None = None,
        choose_best: Callable[[Any, Any], Any] = min,
        iterations: int | None = None,
        epochs: int | None = None,
        **kwargs: Any,
    ) -> None:
        saving = checkpoint_extension, checkpoint_filename
        super().__init__(
            record_name, *saving, notification_name, choose_best, iterations, epochs, **kwargs
        )


class Load(extensions.Load, metaclass=StandsForNative):
    def _may_be_missing(self) -> bool:
        return True

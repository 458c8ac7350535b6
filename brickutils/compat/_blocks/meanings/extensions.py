"""The standard extensions with the meanings that they had in Blocks."""

import logging
from collections.abc import Iterable
from typing import Any

from brickutils import extensions
from brickutils._util.files import PathLike
from brickutils._util.state import State
from brickutils.compat._blocks.retired.saving import pickle_separately
from brickutils.compat._patching import StandsForNative
from brickutils.extensions._stopping.best import Chooser, RecordReader
from brickutils.training._loop.extension import with_subextensions

logger = logging.getLogger(__name__)

__all__ = [
    "Checkpoint", "EarlyStopping", "FinishAfter", "FinishIfNoImprovementAfter", "Load",
    "TrackTheBest",
]  # fmt: skip


class _LenientReader(RecordReader):
    def _tell(self, message: str) -> None:
        self._settled = True
        logger.warning("%s", message)


class Checkpoint(extensions.Checkpoint, metaclass=StandsForNative):
    """It pickles the loop, which is how a run of Blocks goes on, and it locks no path."""

    _names_obstacles = False

    def __init__(
        self,
        path: PathLike | None,
        parameters: Any = None,
        save_separately: Iterable[str] | None = None,
        save_main_loop: bool = True,
        use_cpickle: bool = False,
        **kwargs: Any,
    ) -> None:
        # `save_separately` once came right after the path.
        is_list = isinstance(parameters, list | tuple)
        if is_list and parameters and all(isinstance(x, str) for x in parameters):
            parameters, save_separately = None, parameters
        saved = parameters, save_separately, save_main_loop, use_cpickle
        super().__init__(path or "", *saved, **kwargs)
        if path is None:
            # A subclass may want only the triggers, or choose its paths later.
            vars(self)["path"] = None

    def claim(self, path: PathLike | None) -> None:
        super().claim(self._needed(path))

    def save(self, path: PathLike | None) -> None:
        super().save(self._needed(path))

    def _needed(self, path: PathLike | None) -> PathLike:
        if path is None:
            raise ValueError(f"{self.name} is to save, and its path is None. Give it a path.")
        return path

    def _write(self, path: str, state: State) -> list[str]:
        shortcomings = super()._write(path, state)
        return shortcomings + pickle_separately(self, path)

    def _lock(self, path: PathLike) -> None:
        pass


class TrackTheBest(extensions.TrackTheBest, metaclass=StandsForNative):
    """The lowest is the best, whatever the record is named."""

    _reader_class = _LenientReader

    def __init__(
        self,
        record_name: str,
        notification_name: str | None = None,
        choose_best: Chooser = min,
        **kwargs: Any,
    ) -> None:
        super().__init__(record_name, notification_name, choose_best, **kwargs)


class FinishAfter(extensions.FinishAfter, metaclass=StandsForNative):
    def _limits_of_zero(self, triggers: dict[str, Any]) -> list[str]:
        """A count of 0 was no limit."""
        return []

    def _on_no_trigger(self) -> None:
        pass


class FinishIfNoImprovementAfter(extensions.FinishIfNoImprovementAfter, FinishAfter):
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
    _checkpoint_class = Checkpoint
    _tracker_class, _stopper_class = TrackTheBest, FinishIfNoImprovementAfter

    def __init__(
        self,
        record_name: str,
        checkpoint_extension: extensions.Checkpoint | None = None,
        checkpoint_filename: PathLike | None = None,
        notification_name: str | None = None,
        choose_best: Chooser = min,
        iterations: int | None = None,
        epochs: int | None = None,
        **kwargs: Any,
    ) -> None:
        saving = checkpoint_extension, checkpoint_filename
        super().__init__(
            record_name, *saving, notification_name, choose_best, iterations, epochs, **kwargs
        )


class Load(extensions.Load, metaclass=StandsForNative):
    _needs_exactness = False

    def _may_be_missing(self) -> bool:
        return True

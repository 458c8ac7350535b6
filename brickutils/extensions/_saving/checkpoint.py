"""Extensions that write checkpoints."""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.kinds import is_users
from brickutils._util.arguments import checked_count
from brickutils._util.console import tell
from brickutils._util.files import PathLike, check_writable, is_device_or_pipe, replacing
from brickutils._util.locks import locked
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.extensions._stopping.best import Chooser, FollowsRecord
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training.checkpoints import _archive as archive
from brickutils.training.checkpoints import _snapshot as snapshot
from brickutils.training.checkpoints._serialization import write_checkpoint

SAVED_TO = "saved_to"


class Checkpoint(SimpleExtension):
    """Saves all that the run needs to go on, by default at its end, and records ``saved_to``.

    The write is atomic. Nothing that is not finite is saved: the last good file stays. A path that
    another run is using is refused.

    Args:
        path: The file to write, such as ``"run.tar"``. A condition from ``add_condition`` can name
            another, as its first argument.
        parameters: The parameters to save; by default all of the model and of the algorithm.
        save_separately: Attributes of the loop to pickle by themselves too, such as ``["log"]``.
        save_main_loop: Whether to pickle the loop, with its data, for `load`. Neither `Load` nor
            `Resume` needs that.
        use_cpickle: Has no effect. It is accepted for scripts that were written for Blocks.
        keep_last: How many checkpoints to keep. ``path`` is the newest, and older ones are named by
            their iteration, as in ``run.iteration-00001200.tar``.
        **kwargs: When else to save: the triggers of `SimpleExtension`, such as
            ``after_epoch=True``.
    """

    main_loop: MainLoop
    saves_the_loop = True
    _is_collective = True
    _names_obstacles = True

    def __init__(
        self,
        path: PathLike,
        parameters: Iterable[SharedVariable] | None = None,
        save_separately: Iterable[str] | None = None,
        save_main_loop: bool = False,
        use_cpickle: bool = False,
        *,
        keep_last: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"after_training": True, **kwargs})
        self.path = os.fspath(path)
        self.parameters = None if parameters is None else list(parameters)
        self.save_separately = list(save_separately or ())
        self.save_main_loop = save_main_loop
        self.use_cpickle = use_cpickle
        self.keep_last = checked_count("keep_last", keep_last)
        self._told: set[str] = set()

    def do(self, callback_name: str, *args: object) -> None:
        _, from_user = self.parse_args(callback_name, args)
        self.save(from_user[0] if from_user else self.path)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to ``path`` now."""
        loop, path = self.main_loop, os.fspath(path)
        has_failed = loop.callback == "on_error"
        if has_failed and (loop.is_in_doubt or not loop.status["training_started"]):
            return
        if bad := snapshot.not_finite(loop):
            if not has_failed:
                loop.check_finite()
            kept = "keeps the last good checkpoint" if os.path.exists(path) else "is not written"
            self._tell(f"{path} {kept}, as these are not finite (NaN or inf): {', '.join(bad)}.")
            return
        row = loop.log.current_row
        earlier = row.get(SAVED_TO, ())
        row[SAVED_TO] = tuple(dict.fromkeys([*earlier, path]))
        try:
            state = loop.peers.joined_state(snapshot.take(loop))
            shortcomings = self._write(path, state) if state else []
        except BaseException:
            row[SAVED_TO] = earlier
            raise
        loop.peers.once(self._prune, Path(path))
        for shortcoming in shortcomings:
            self._tell(f"{path}: {shortcoming}")

    def _write(self, path: str, state: State) -> list[str]:
        """Return what the file lacks."""
        self._set_aside(Path(path))
        lost = write_checkpoint(path, self.main_loop, self.parameters, self._objects(), state=state)
        obstacles = [x for x in state["obstacles"] if x != snapshot.UNPICKLED]
        return lost + [f"A resume will be refused: {x}" for x in obstacles if self._names_obstacles]

    def reads_the_batch(self) -> bool:
        return is_users(type(self).do)

    def claim(self, path: PathLike) -> None:
        """Check that ``path`` can be written, and keep other runs off it until this one ends."""
        self.main_loop.peers.once(check_writable, path)
        if not is_device_or_pipe(path):
            self.main_loop.peers.once(self._lock, path)

    def _lock(self, path: PathLike) -> None:
        self.main_loop.resources.enter_context(locked(path, self.main_loop))

    def _attend(self, name: str) -> None:
        super()._attend(name)
        # A user's own `do` may make the folder, or take the path for a folder or a template.
        if name in ("before_training", "on_resumption") and not is_users(type(self).do):
            for _, _, arguments in self._conditions:
                self.claim(arguments[0] if arguments else self.path)
            self._objects()

    def _objects(self) -> dict[str, Any]:
        whole = {archive.PICKLE: self.main_loop} if self.save_main_loop else {}
        return {**whole, **{name: getattr(self.main_loop, name) for name in self.save_separately}}

    def _tell(self, message: str) -> None:
        gist = re.sub("0x[0-9a-f]+", "", message)
        if gist not in self._told:
            self._told.add(gist)
            tell(message, warn)

    def _set_aside(self, path: Path) -> None:
        """Copy the file that is about to be replaced, so that ``path`` is never missing."""
        if self.keep_last == 1 or not path.is_file():
            return
        try:
            with archive.opened(path) as checkpoint:
                iteration = checkpoint.manifest.get("iterations_done") or 0
        except archive.CheckpointError:
            return
        if iteration != self.main_loop.status["iterations_done"]:
            with replacing(path.with_stem(f"{path.stem}.iteration-{iteration:08d}")) as staging:
                shutil.copyfile(path, staging)

    def _prune(self, path: Path) -> None:
        if self.keep_last > 1:
            pattern = f"{glob.escape(path.stem)}.iteration-{'[0-9]' * 8}*{glob.escape(path.suffix)}"
            older = sorted(path.parent.glob(pattern), key=lambda x: (x.stat().st_mtime_ns, x.name))
            for surplus in older[: 1 - self.keep_last]:
                surplus.unlink()


class SaveBest(Checkpoint, FollowsRecord):
    """After each epoch, saves a checkpoint if a record is the best so far.

    Put it after the extension that writes the record.

    Args:
        record_name: The record to follow, such as ``"valid_cost"``.
        path: The file, which each new best replaces.
        choose_best: ``min`` or ``max``. With ``None``, the record's name decides, as in
            `TrackTheBest`.
        min_delta: A value counts only if it beats the best so far by more than this.
        **kwargs: The options of `Checkpoint`, and the triggers of `SimpleExtension`.
    """

    state_attributes = ("best",)

    def __init__(
        self,
        record_name: str,
        path: PathLike,
        choose_best: Chooser | None = None,
        *,
        min_delta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(path, **{"after_training": False, "after_epoch": True, **kwargs})
        self._follow(record_name, choose_best, min_delta)
        self.best: object = None

    def do(self, callback_name: str, *args: object) -> None:
        value = self._reader.read(self)
        if self._is_better(value, self.best):
            self.best = value
            super().do(callback_name, *args)

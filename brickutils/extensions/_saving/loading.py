"""Extensions that start a run from a checkpoint."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from brickutils._util.console import tell
from brickutils._util.files import PathLike
from brickutils.extensions._saving.checkpoint import Checkpoint
from brickutils.training._loop.extension import with_subextensions
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training.checkpoints._restoring import Restoration

LOADED_FROM = "loaded_from"
_SECONDS_BETWEEN_SAVES = 1.0


class Load(SimpleExtension):
    """Before training, loads a checkpoint without unpickling, and records ``loaded_from``.

    By default it loads the parameters and persistent variables. Either ``load_iteration_state`` or
    ``load_log`` adds the step rule's state and the random generators, and with both the run goes on
    bit for bit. Everything is checked first, and a mismatch changes nothing. A missing file is an
    error, unless a `Checkpoint` of the same loop is to write it.

    Args:
        path: The checkpoint to read.
        load_iteration_state: Also load the position in the data.
        load_log: Also load the log, the status and the state of the extensions.
        skip: Patterns of the paths of parameters or bricks that are to stay as they are.
        rename: From patterns in the file to paths in the model, as in ``{"/mlp/**": "/body/**"}``.
        strict: If false, load what fits, and warn of the rest.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    main_loop: MainLoop
    _needs_same_model, _needs_exactness = False, True

    def __init__(
        self,
        path: PathLike,
        load_iteration_state: bool = False,
        load_log: bool = False,
        *,
        skip: str | Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"before_training": True, **kwargs})
        self.path = os.fspath(path)
        self.load_iteration_state = load_iteration_state
        self.load_log = load_log
        self.skip = skip or ()
        self.rename = dict(rename or {})
        self.strict = strict

    def load_to(self, main_loop: MainLoop) -> None:
        """Load the checkpoint into ``main_loop``."""
        for extension in main_loop.extensions:
            extension.main_loop = main_loop
        flags = self.load_iteration_state, self.load_log
        options = {"same_model": self._needs_same_model, "exact": self._needs_exactness}
        Restoration(
            self.path, main_loop, *flags, self.skip, self.rename, self.strict, **options
        ).apply()
        main_loop.once_set_up(lambda: main_loop.log.current_row.update({LOADED_FROM: self.path}))

    def do(self, *args: object, **kwargs: object) -> None:
        if _finds(self.main_loop, os.path.exists, self.path):
            self.load_to(self.main_loop)
        elif not self._may_be_missing():
            raise FileNotFoundError(
                f"Load: there is no checkpoint {self.path}. Check the path. To go on from a file "
                "only if it exists, use Resume."
            )
        else:
            tell(f"There is no checkpoint {self.path}, so nothing is loaded.")

    def _may_be_missing(self) -> bool:
        extensions = with_subextensions(self.main_loop.extensions)
        written = {os.path.realpath(x.path) for x in extensions if isinstance(x, Checkpoint)}
        return os.path.realpath(self.path) in written


class _LoadSameRun(Load):
    _needs_same_model = True


class Resume(Checkpoint):
    """Makes a script safe to kill: it goes on from ``path`` if that exists, and else starts afresh.

    It saves after each epoch and at the end, which includes Ctrl-C and SIGTERM. With no trigger
    given, it leaves out an epoch's save that comes within a second of the last. A run that had met
    its `FinishAfter` ends at once, unless the limit was raised.

    Args:
        path: The checkpoint that is read at the start, and written from then on.
        strict: If false, what would be refused, such as another model, is only a warning.
        **kwargs: The options of `Checkpoint`, such as ``keep_last``, and triggers for more saves,
            such as ``every_n_batches``.
    """

    def __init__(self, path: PathLike, *, strict: bool = True, **kwargs: Any) -> None:
        super().__init__(path, **{"after_epoch": True, **kwargs})
        self.strict = strict
        self._may_skip = self.keep_last == 1 and not any(map(self._is_trigger, kwargs))
        self._default_count, self._next_save = len(self._conditions), 0.0

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        name = str(callback_invoked)
        if name == "before_training" and _finds(self.main_loop, os.path.isfile, self.path):
            self._attend(name)
            _LoadSameRun(self.path, True, True, strict=self.strict).load_to(self.main_loop)
        elif not (name == "after_epoch" and self._is_too_soon()):
            super().dispatch(callback_invoked, *from_main_loop)

    def save(self, path: PathLike) -> None:
        super().save(path)
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_next_save": 0.0}

    def _is_too_soon(self) -> bool:
        if not self._may_skip or len(self._conditions) != self._default_count:
            return False
        return self.main_loop.peers.agree(lambda: time.monotonic() < self._next_save, "saving")


def _finds(loop: MainLoop, test: Callable[[str], bool], path: str) -> bool:
    return loop.peers.agree(lambda: test(path), "looking for a checkpoint")

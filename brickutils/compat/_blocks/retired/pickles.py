"""Plain pickles, which are how the first Blocks saved a run."""

import os
from collections.abc import Iterable
from typing import IO, Any

from brickutils._util.files import PathLike
from brickutils.compat._blocks.spellings.extensions import save_separately_filenames
from brickutils.extensions import SimpleExtension
from brickutils.extensions._saving.checkpoint import SAVED_TO
from brickutils.training import MainLoop, checkpoints
from brickutils.training.checkpoints._archive import binary
from brickutils.training.checkpoints._pickling import DEFAULT_PROTOCOL, pickled, unpickled

# What stood for "/" in the names of saved parameters.
BRICK_DELIMITER = "-"


def pickle_dump(object_: object, file: IO[Any], protocol: int = DEFAULT_PROTOCOL) -> None:
    """Write a pickle for ``pickle.load``, however deep the graphs that it holds."""
    binary(file).write(pickled(object_, {}, protocol))


def secure_pickle_dump(object_: object, path: PathLike) -> None:
    """`pickle_dump` to ``path``, which is never half written."""
    checkpoints.secure_dump(object_, path, pickle_dump)


def load_pickle(path: PathLike) -> Any:
    """Undo `secure_pickle_dump`. This runs whatever code the file says."""
    with open(path, "rb") as file:
        return unpickled(file, {})


def continue_training(path: PathLike) -> MainLoop:
    """Run on the main loop in a plain pickle or in a checkpoint, and return it."""
    with open(path, "rb") as file:
        if file.read(1) != b"\x80":
            return checkpoints.continue_training(path)
    loop = load_pickle(path)
    loop.expect_restored(loop.unfinished_callback())
    loop.run()
    return loop


class SerializeMainLoop(SimpleExtension):
    """Pickles the main loop, by default at its end, and records ``saved_to``.

    Each attribute of ``save_separately`` also gets a file of its own, such as ``run_log.pkl``. A
    condition's argument overrides ``path``.
    """

    save_separately_filenames = save_separately_filenames

    def __init__(
        self, path: PathLike, save_separately: Iterable[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{"after_training": True, **kwargs})
        self.path = os.fspath(path)
        self.save_separately = list(save_separately or ())

    def do(self, callback_name: str, *args: Any) -> None:
        _, from_user = self.parse_args(callback_name, args)
        path = from_user[0] if from_user else self.path
        row = self.main_loop.log.current_row
        earlier = row.get(SAVED_TO, ())
        row[SAVED_TO] = (*earlier, path)
        try:
            secure_pickle_dump(self.main_loop, path)
            for name, own_path in self.save_separately_filenames(path).items():
                secure_pickle_dump(getattr(self.main_loop, name), own_path)
        except BaseException:
            row[SAVED_TO] = earlier
            raise

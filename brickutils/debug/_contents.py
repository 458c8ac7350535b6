"""What a checkpoint holds for people to read. Nothing is unpickled."""

import re
from collections.abc import Mapping

import numpy as np

from brickutils._util.files import PathLike
from brickutils._util.patterns import Location, numbered
from brickutils.training._tracking.stages import in_words
from brickutils.training.checkpoints import _archive as archive
from brickutils.training.checkpoints._archive import CheckpointError

Arrays = dict[str, np.ndarray]


class Contents:
    """The arrays of a checkpoint by path, and what else it says of its run. Any may be empty."""

    def __init__(self, path: PathLike) -> None:
        with archive.opened(path) as checkpoint:
            parameters, state = checkpoint.parameters(), checkpoint.state("log", "persistent")
            self.manifest = checkpoint.manifest
            self.stages = checkpoint.stages()
            self.drawing = checkpoint.described(archive.DRAWING)
        self.hyperparameters = in_words(self.stages)
        self.parameters = _by_path(parameters, path)
        self.persistent = _by_path(state.get("persistent", {}), path)
        self.log = state.get("log", {})

    @property
    def progress(self) -> str:
        if not self.log:
            return "no log"
        status = self.log["status"]
        return f"iterations done: {status['iterations_done']}, epochs done: {status['epochs_done']}"


def _by_path(values: Mapping[str, object], file: PathLike) -> Arrays:
    # The state of a random generator is a dictionary.
    arrays = {key: np.asarray(x) for key, x in values.items() if not isinstance(x, Mapping)}
    if strays := [key for key, array in arrays.items() if array.dtype.kind not in "biufc"]:
        raise CheckpointError(f"{file} is not a checkpoint: its {strays[0]!r} is not numbers.")
    paths = numbered([Location.of_key(key).spell() for key in arrays])
    by_path = dict(zip(paths, arrays.values(), strict=True))
    return {path: by_path[path] for path in sorted(paths, key=_natural_order)}


def _natural_order(path: str) -> str:
    """Put ``linear_2`` before ``linear_10``."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(9), path)

"""What a checkpoint holds, by path."""

import re
from collections.abc import Mapping

import numpy as np

from brickutils._util.patterns import Location, numbered
from brickutils.training.checkpoints._archive import CheckpointError, opened

Arrays = dict[str, np.ndarray]


class Contents:
    """The arrays of a checkpoint by path, and its log and manifest, which may be empty."""

    def __init__(self, path: str) -> None:
        with opened(path) as checkpoint:
            parameters, state = checkpoint.parameters(), checkpoint.state("log", "persistent")
            self.manifest = checkpoint.manifest
        self.parameters = _by_path(parameters, path)
        self.persistent = _by_path(state.get("persistent", {}), path)
        self.log = state.get("log", {})

    @property
    def progress(self) -> str:
        """How far the run had come."""
        if not self.log:
            return "no log"
        status = self.log["status"]
        return f"iterations done: {status['iterations_done']}, epochs done: {status['epochs_done']}"


def _by_path(values: Mapping[str, object], file: str) -> Arrays:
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

"""The settings of the data layer."""

import os
from collections.abc import Iterable

import numpy as np

from brickutils._util import config as general
from brickutils._util.files import PathLike
from brickutils.engine._dtypes import floatx

Rng = np.random.RandomState | np.random.Generator


def _folders(value: PathLike | Iterable[PathLike]) -> list[str]:
    if isinstance(value, str | os.PathLike) and not isinstance(value, list):
        value = os.fspath(value).split(os.pathsep)
    return [os.path.expanduser(folder) for folder in value if folder]


config = general.Configuration()
"""The settings of data: ``data_path``, a list of folders, ``default_seed`` and ``floatX``.

Until they are set, they follow ``FUEL_DATA_PATH``, ``brickutils.config`` and PyTensor.
"""
config.add_config("data_path", _folders, list, "FUEL_DATA_PATH")
config.add_config("default_seed", int, lambda: general.config.default_seed)
config.add_config("floatX", lambda dtype: np.dtype(dtype).name, floatx)


def default_rng(rng: Rng | None = None) -> Rng:
    return np.random.RandomState(config.default_seed) if rng is None else rng


def find_in_data_path(filename: str) -> str:
    """Return the path of ``filename`` in the first folder of ``config.data_path`` that has it."""
    for folder in config.data_path:
        if os.path.isfile(path := os.path.join(folder, filename)):
            return path
    looked = ", ".join(config.data_path) or "no folder, as the data path is empty"
    raise FileNotFoundError(
        f"Cannot find {filename}; looked in {looked}. Set FUEL_DATA_PATH to the folder that has it."
    )

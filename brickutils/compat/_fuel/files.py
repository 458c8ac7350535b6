"""Fuel's functions that read and convert files."""

import gzip
import os
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from brickutils._util.files import PathLike, replacing
from brickutils._util.optional import require
from brickutils.data.converters import fill_hdf5_file
from brickutils.data.converters._standard import read_idx, read_mnist


def open_(filename: PathLike, mode: str = "r", encoding: str | None = None) -> IO[Any]:
    """Open a file, through gzip if its name ends in ``.gz``."""
    opener: Callable[..., IO[Any]] = gzip.open if str(filename).endswith(".gz") else open
    if "b" in mode:
        return opener(filename, mode)
    return opener(filename, mode.replace("t", "") + "t", encoding=encoding or "utf-8")


def read_mnist_images(filename: PathLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return images (n, 1, rows, columns): as bytes, as floats from 0 to 1, or as booleans."""
    return _pixels(read_idx(Path(filename), 3)[:, None], dtype)


def read_mnist_labels(filename: PathLike) -> np.ndarray:
    """Return labels (n, 1)."""
    return read_idx(Path(filename), 1)[:, None].copy()


def convert_mnist(
    directory: PathLike,
    output_directory: PathLike,
    output_filename: str | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[str]:
    """Write the HDF5 file of the IDX files in ``directory``, and return its path in a tuple."""
    name = output_filename or (f"mnist_{dtype}.hdf5" if dtype else "mnist.hdf5")
    rows = [
        (split, source, _pixels(array, dtype) if source == "features" else array)
        for split, source, array in read_mnist(Path(directory))
    ]
    labels = {"features": ("batch", "channel", "height", "width"), "targets": ("batch", "index")}
    path = Path(output_directory, name)
    with replacing(path) as staging_path, require("h5py", "hdf5").File(staging_path, "w") as file:
        fill_hdf5_file(file, rows, labels)
    return (str(path),)


def _pixels(images: np.ndarray, dtype: DTypeLike | None) -> np.ndarray:
    if not dtype:
        return images.copy()
    if np.dtype(dtype).kind not in "bf":
        raise ValueError(f"dtype must be a float type or 'bool'; got {dtype!r}.")
    return images >= 128 if np.dtype(dtype).kind == "b" else images.astype(dtype) / 255


@contextmanager
def remember_cwd() -> Iterator[None]:
    with chdir(os.getcwd()):
        yield

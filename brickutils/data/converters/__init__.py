"""Writing HDF5 datasets, from arrays or from the files that their publishers offer."""

from brickutils.data.converters._base import (
    MissingInputFiles,
    check_exists,
    fill_hdf5_file,
    progress_bar,
)
from brickutils.data.converters._standard import DATASETS, convert

__all__ = [
    "DATASETS", "MissingInputFiles", "check_exists", "convert", "fill_hdf5_file", "progress_bar",
]  # fmt: skip

import importlib

import h5py
import numpy as np
import pytest

import brickutils.compat
from brickutils.data.converters import fill_hdf5_file


@pytest.fixture
def fuel():
    brickutils.compat.install()
    return importlib.import_module("fuel")


@pytest.fixture
def pixels(tmp_path, monkeypatch):
    """The training images of a small mnist.hdf5 in the data path."""
    images = np.random.default_rng(0).integers(256, size=(12, 1, 28, 28), dtype="uint8")
    images[0, 0, 0, :2] = 127, 128
    labels = np.arange(12, dtype="uint8")[:, None]
    parts = {"train": slice(10), "test": slice(10, 12)}
    sources = {"features": images, "targets": labels}
    with h5py.File(tmp_path / "mnist.hdf5", "w") as file:
        fill_hdf5_file(file, [(k, s, x[p]) for k, p in parts.items() for s, x in sources.items()])
    monkeypatch.setenv("FUEL_DATA_PATH", str(tmp_path))
    return images[:10]

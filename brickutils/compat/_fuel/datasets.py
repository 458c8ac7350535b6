"""Fuel's further built-in datasets. Each reads the files that Fuel had in the data path."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from brickutils.compat._fuel.old_streams import Dataset
from brickutils.data import TextFile
from brickutils.data._datasets.base import DefaultTransformers
from brickutils.data._datasets.standard import _Standard, uint8_pixels_to_floatX
from brickutils.data._settings import find_in_data_path
from brickutils.data.transformers import ImagesFromBytes, ToBytes


def rgb_images_from_encoded_bytes(which_sources: Sequence[str]) -> DefaultTransformers:
    """Return the transformers that decode image files, stored as vectors of uint8."""
    chosen = {"which_sources": which_sources}
    return (ToBytes, [], chosen), (ImagesFromBytes, [], chosen)


class _Named(_Standard, Dataset):
    _in_memory = False


class Adult(_Named):
    """Census records, in ``train`` and ``test``."""

    filename = "adult.hdf5"
    _in_memory = True


class Iris(_Named):
    """Fisher's flowers, in the one split ``all``."""

    filename = "iris.hdf5"
    _in_memory = True


class CalTech101Silhouettes(_Named):
    """Outlines of ``size`` 16 or 28 pixels a side."""

    def __init__(
        self, which_sets: Sequence[str], size: int = 28, load_in_memory: bool = True, **kwargs: Any
    ) -> None:
        if size not in (16, 28):
            raise ValueError(f"size must be 16 or 28; got {size!r}.")
        self.filename = f"caltech101_silhouettes{size}.hdf5"
        super().__init__(which_sets, load_in_memory=load_in_memory, **kwargs)


class CelebA(_Named):
    """Faces. ``which_format`` is ``"aligned_cropped"`` or ``"64"``."""

    default_transformers = uint8_pixels_to_floatX(("features",))

    def __init__(self, which_format: str, which_sets: Sequence[str], **kwargs: Any) -> None:
        self.which_format = which_format
        self.filename = f"celeba_{which_format}.hdf5"
        super().__init__(which_sets, **kwargs)


class DogsVsCats(_Named):
    """Photographs of different sizes, as ``image_features``."""

    filename = "dogs_vs_cats.hdf5"
    default_transformers = uint8_pixels_to_floatX(("image_features",))


class ILSVRC2010(_Named):
    """ImageNet's photographs of 2010, as the JPEG files ``encoded_images``."""

    filename = "ilsvrc2010.hdf5"
    default_transformers = rgb_images_from_encoded_bytes(("encoded_images",))


class ILSVRC2012(ILSVRC2010):
    filename = "ilsvrc2012.hdf5"


class OneBillionWord(TextFile, Dataset):
    """Partitions of the benchmark's ``training`` text (1 to 99) or ``heldout`` text (0 to 49)."""

    _PARTS = {
        "training": (range(1, 100), "news.en-{:05}-of-00100"),
        "heldout": (range(50), "news.en.heldout-{:05}-of-00050"),
    }

    def __init__(
        self,
        which_set: str,
        which_partitions: Iterable[int],
        dictionary: Mapping[str, int],
        **kwargs: Any,
    ) -> None:
        if which_set not in self._PARTS:
            raise ValueError(f"which_set must be 'training' or 'heldout'; got {which_set!r}.")
        (known, name), partitions = self._PARTS[which_set], list(which_partitions)
        if not set(partitions) <= set(known):
            raise ValueError(f"{which_set!r} has the partitions of {known}; got {partitions}.")
        folder = os.path.join("1-billion-word", f"{which_set}-monolingual.tokenized.shuffled")
        files = [find_in_data_path(os.path.join(folder, name.format(i))) for i in partitions]
        super().__init__(files, dictionary, **kwargs)

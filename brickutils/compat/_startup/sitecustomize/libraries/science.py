"""What SciPy, pandas, h5py and Pillow have removed."""

import functools
import importlib
import sys
import warnings
from types import ModuleType
from typing import Any

from .callers import Later, is_project, offer

_IMAGES = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage"]
_SPECIAL = ["comb", "factorial", "factorial2", "logsumexp"]
_TO_HDF = ["key", "mode", "complevel", "complib", "append", "format"]


def amend_scipy(scipy: ModuleType) -> None:
    import numpy as np

    warnings.filterwarnings("ignore", "scipy.misc is deprecated", DeprecationWarning)
    # SciPy used to offer NumPy's names as its own.
    names = {x: Later("numpy", x) for x in np.__all__ if x not in dir(scipy)}
    offer(scipy, names | {"misc": Later("scipy.misc")})


def fill_misc(misc: ModuleType) -> None:
    from . import images

    special = importlib.import_module("scipy.special")
    names = {x: getattr(images, x) for x in _IMAGES} | {x: getattr(special, x) for x in _SPECIAL}
    vars(misc).update(names)


def amend_ndimage(ndimage: ModuleType) -> None:
    from . import images

    offer(ndimage, {"imread": images.imread})


def amend_pillow(image: ModuleType) -> None:
    offer(image, {"ANTIALIAS": image.LANCZOS, "fromstring": image.frombytes})


def amend_h5py(h5py: ModuleType) -> None:
    def value(dataset: Any) -> object:
        if not is_project(sys._getframe(1)):
            raise AttributeError("'Dataset' object has no attribute 'value'")
        return dataset[()]

    h5py.Dataset.value = property(value)


def amend_pandas(pandas: ModuleType) -> None:
    frames = pandas.core.generic.NDFrame
    real = frames.to_hdf

    @functools.wraps(real)
    def to_hdf(self: object, /, *args: object, **kwargs: object) -> None:
        named = dict(zip(_TO_HDF, args[1:], strict=False))
        real(self, *args[:1], *args[1 + len(_TO_HDF) :], **named, **kwargs)

    frames.to_hdf = to_hdf
    frames.as_matrix = lambda self, columns=None: (
        (self if columns is None else self[columns]).values
    )

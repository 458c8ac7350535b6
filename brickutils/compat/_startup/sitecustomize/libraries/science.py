"""What SciPy, pandas, h5py, Pillow and Matplotlib have removed."""

import functools
import importlib
import sys
import warnings
from types import ModuleType
from typing import Any

from .callers import IN_PYTHON_2, Later, is_project, offer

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
    real = image.Image.resize

    @functools.wraps(real)
    def resize(
        self: object, size: object, resample: object = None, *args: object, **kwargs: object
    ) -> object:
        # The default became bicubic with Pillow 7, which was the first to leave Python 2.
        if resample is None and IN_PYTHON_2 and is_project(sys._getframe(1)):
            resample = image.NEAREST
        return real(self, size, resample, *args, **kwargs)

    image.Image.resize = resize


def amend_pyplot(pyplot: ModuleType) -> None:
    def hold(on: object = True) -> None:
        if not on:
            raise NotImplementedError("Matplotlib always holds now. Clear the axes with cla().")

    offer(pyplot, {"hold": hold})
    pyplot.Axes.hold = staticmethod(hold)
    _renaming(pyplot.Axes, "imshow", shape=None)
    _renaming(pyplot.Axes, "hist", normed="density")
    _renaming(pyplot.Axes, "__init__", axisbg="facecolor")
    current = pyplot.Figure.gca
    pyplot.Figure.gca = lambda self, **kw: self.add_subplot(**kw) if kw else current(self)


def _renaming(owner: type, method: str, **renames: str | None) -> None:
    """Have a method take old keywords. One without a new name had no effect."""
    real = getattr(owner, method)

    @functools.wraps(real)
    def renaming(*args: object, **kwargs: object) -> object:
        old = {new: kwargs.pop(name) for name, new in renames.items() if name in kwargs}
        return real(*args, **kwargs | {new: x for new, x in old.items() if new})

    setattr(owner, method, renaming)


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

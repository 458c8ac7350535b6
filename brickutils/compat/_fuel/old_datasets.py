"""The arguments and attributes that datasets had before Fuel's last version."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brickutils import data
from brickutils._util.types import Data
from brickutils.compat._fuel import old_streams
from brickutils.compat._fuel.datasets import CalTech101Silhouettes
from brickutils.compat._patching import Computed, Method, add_keywords, offer, rename, wrap
from brickutils.compat._vintages.changes import MNIST_ROWS
from brickutils.data._datasets import hdf5_layout, standard
from brickutils.data._datasets.subset import Subset
from brickutils.data._settings import find_in_data_path
from brickutils.data._streams.protocol import Request

_IN_MEMORY = (data.MNIST, data.BinarizedMNIST, data.CIFAR10, data.CIFAR100)


def adapt() -> None:
    wrap(data.Dataset, "__init__", _init_dataset)
    offer(data.Dataset, get_default_stream=lambda self: self.get_example_stream())
    offer(
        Subset,
        empty_subset=classmethod(lambda cls, original_num_examples: cls([], original_num_examples)),
        slice_to_numerical_args=staticmethod(
            lambda slice_, num_examples: slice_.indices(num_examples)
        ),
        is_empty=Computed(lambda self: not self.num_examples),
    )

    wrap(data.H5PYDataset, "__init__", _init_hdf5)
    offer(
        data.H5PYDataset,
        create_split_array=staticmethod(_create_split_array),
        which_set=Computed(lambda self: self.which_sets[0]),
        default_axis_labels=Computed(lambda self: self.get_axis_labels(self._file_handle)),
        # Private in Fuel, but the only way for a subclass to reach the file.
        _file_handle=Computed(lambda self: self._file().handle),
        _out_of_memory_open=lambda self: self._file(),
        _out_of_memory_close=lambda self: self._release(),
    )
    offer(standard._Standard, data_path=Computed(lambda self: find_in_data_path(self.filename)))
    for owner in (standard._Standard, data.BinarizedMNIST, data.SVHN, CalTech101Silhouettes):
        add_keywords(owner, which_set="which_sets")
    for owner in _IN_MEMORY:
        wrap(owner, "__init__", _init_in_old_layout)
        offer(
            owner,
            indexables=Computed(lambda self: list(self.get_data(request=slice(None)))),
            features=Computed(functools.partial(_whole_source, "features")),
            targets=Computed(functools.partial(_whole_source, "targets")),
        )
    wrap(vars(old_streams)["MNIST"], "__init__", _init_of_its_day)


def _init_dataset(init: Method, self: data.Dataset, *args: Any, **kwargs: Any) -> None:
    if not self.provides_sources and self.sources:
        self.provides_sources = self.sources
    init(self, *args, **kwargs)


def _init_hdf5(init: Method, self: data.H5PYDataset, *args: Any, **kwargs: Any) -> None:
    rename(kwargs, "path", "file_or_path")
    rename(kwargs, "which_set", "which_sets")
    flatten = kwargs.pop("flatten", None) or ()
    if flatten:
        reader = vars(self).setdefault("_read", _OldLayout(self))
        reader.flatten = flatten = (flatten,) if isinstance(flatten, str) else tuple(flatten)
    init(self, *args, **kwargs)
    if not set(flatten) <= set(self.provides_sources):
        raise ValueError(f"Cannot flatten {flatten}: the sources are {self.provides_sources}.")
    if flatten and self.axis_labels:
        self.axis_labels = {**self.axis_labels, **dict.fromkeys(flatten, ("batch", "feature"))}


def _init_of_its_day(init: Method, self: data.MNIST, *args: Any, **kwargs: Any) -> None:
    """A call that fits both layouts gets the one of the project's date."""
    split = args[0] if args else kwargs.get("which_set")
    fits_both = isinstance(split, str) and kwargs.keys() <= {"which_set", "sources"}
    if fits_both and "features" in (kwargs.get("sources") or ["features"]):
        (verdict := MNIST_ROWS.verdict()).meet()
        if verdict.is_old:
            kwargs["flatten"] = True
    init(self, *args, **kwargs)


def _init_in_old_layout(init: Method, self: Any, *args: Any, **kwargs: Any) -> None:
    """Give rows of pixels from 0 to 1, if a keyword dates from before the HDF5 files."""
    flatten = kwargs.get("flatten")
    if isinstance(flatten, bool) or kwargs.keys() & {"start", "stop", "binary"}:
        if flatten is None or isinstance(flatten, bool):
            kwargs["flatten"] = () if flatten is False else ("features",)
        start, stop = kwargs.pop("start", None), kwargs.pop("stop", None)
        if start is not None or stop is not None:
            kwargs["subset"] = slice(start, stop)
        scale = 1 if isinstance(self, data.BinarizedMNIST) else 255
        dtype = "bool" if kwargs.pop("binary", False) else data.config.floatX
        self._read = _OldLayout(self, scale=scale, dtype=dtype)
        self.default_transformers = ()
    init(self, *args, **kwargs)


@dataclass(eq=False)
class _OldLayout:
    """Stands in for one dataset's reading of its file, so that a pickle still holds no data."""

    dataset: data.H5PYDataset
    flatten: Sequence[str] = ()
    scale: int = 1
    dtype: str | None = None

    def __call__(self, request: Request) -> Data:
        arrays = type(self.dataset)._read(self.dataset, request)
        one = not isinstance(request, slice) and np.asarray(request).ndim == 0
        pairs = zip(self.dataset.sources, arrays, strict=False)
        return tuple(self._laid_out(source, array, one) for source, array in pairs)

    def _laid_out(self, source: str, array: np.ndarray, one: bool) -> np.ndarray:
        if source == "features" and self.dtype == "bool":
            array = array > self.scale / 2
        elif source == "features" and self.dtype:
            array = array.astype(self.dtype) / self.scale
        if source not in self.flatten:
            return array
        return array.ravel() if one else array.reshape(len(array), math.prod(array.shape[1:]))


def _whole_source(source: str, dataset: Any) -> np.ndarray:
    if source not in dataset.sources:
        raise AttributeError(f"{type(dataset).__name__} has no attribute or source {source!r}.")
    return (dataset.data_sources or dataset.indexables)[list(dataset.sources).index(source)]


@functools.wraps(hdf5_layout.create_split_array)
def _create_split_array(split_dict: Mapping[str, Mapping[str, Sequence[Any]]]) -> np.ndarray:
    def with_comment_last(part: Sequence[Any]) -> Sequence[Any]:
        # The comment came third before there were index lists.
        return (*part[:2], None, part[2]) if len(part) == 3 and isinstance(part[2], str) else part

    splits = {
        split: {source: with_comment_last(part) for source, part in parts.items()}
        for split, parts in split_dict.items()
    }
    return hdf5_layout.create_split_array(splits)

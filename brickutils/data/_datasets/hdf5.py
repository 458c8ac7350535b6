"""Datasets in HDF5 files of Fuel's format."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brickutils._util.files import PathLike
from brickutils._util.optional import require
from brickutils._util.state import State
from brickutils._util.types import Data
from brickutils.data._arrays import ragged
from brickutils.data._datasets import hdf5_layout as layout
from brickutils.data._datasets.base import Dataset
from brickutils.data._datasets.subset import Choice, Subset, Where
from brickutils.data._schemes import SequentialExampleScheme
from brickutils.data._streams.protocol import Request

if TYPE_CHECKING:
    import h5py


class H5PYDataset(Dataset):
    """Some splits of an HDF5 file in Fuel's format, such as `converters.fill_hdf5_file` writes.

    A request picks examples as it would from a NumPy array of them. The file is opened when it is
    needed, by each process for itself, and a pickle holds its path and not its data.

    Args:
        file_or_path: A path, or an open ``h5py.File``, which you then close yourself.
        which_sets: The names of the splits to read, such as ``("train",)``. Of several, it gives
            the union, with the sources that all of them have.
        subset: A slice or a list of indices that keeps only some of those examples, in their order.
            ``None`` keeps all.
        load_in_memory: Read all the examples at once. If false, each batch is read from the file.
        driver: The low-level driver with which ``h5py.File`` opens the path. ``None`` means its
            default.
        sort_indices: Has no effect, as the file is always read in order.
        **kwargs: The options of every `Dataset`, such as ``sources``.
    """

    interface_version = "0.3"
    _handled: Sequence[str] = ("_given", "_opened", "_held", "_loaded", "subsets")

    create_split_array = staticmethod(layout.create_split_array)
    get_all_splits = staticmethod(layout.get_all_splits)
    get_all_sources = staticmethod(layout.get_all_sources)
    get_provided_sources = staticmethod(layout.get_provided_sources)
    get_vlen_sources = staticmethod(layout.get_vlen_sources)
    get_axis_labels = staticmethod(layout.get_axis_labels)
    get_subsets = staticmethod(layout.get_subsets)

    def __init__(
        self,
        file_or_path: "PathLike | h5py.File",
        which_sets: Sequence[str],
        subset: Choice | None = None,
        load_in_memory: bool = False,
        driver: str | None = None,
        sort_indices: bool = True,
        **kwargs: Any,
    ) -> None:
        self._given = None if isinstance(file_or_path, str | os.PathLike) else file_or_path
        path = file_or_path if self._given is None else self._given.filename
        self.path = os.path.abspath(os.path.expanduser(path))
        self.which_sets = (which_sets,) if isinstance(which_sets, str) else tuple(which_sets)
        self.load_in_memory = load_in_memory
        self.driver = driver
        self.sort_indices = sort_indices
        self._opened: _OpenFile | None = None
        self._held: Data | None = None
        self._loaded: Data | None = None
        try:
            file = self._file().handle
            self.provides_sources = self._common_sources(file)
            self.vlen_sources = self.get_vlen_sources(file)
            kwargs.setdefault("axis_labels", self.get_axis_labels(file))
            super().__init__(**kwargs)
            self.subsets = self._chosen_subsets(file, subset)
            self.load()
        finally:
            self._release()
        self.example_iteration_scheme = SequentialExampleScheme(self.subsets[0].num_examples)

    @property
    def num_examples(self) -> int:
        """The number of examples."""
        return self.subsets[0].num_examples if self._held is None else len(self._held[0])

    @property
    def data_sources(self) -> Data | None:
        """With ``load_in_memory``, the array of each source. Others may be assigned."""
        if self._held is None:
            self.load()
        return self._held

    @data_sources.setter
    def data_sources(self, arrays: Data | None) -> None:
        """With ``load_in_memory``, a tuple with the array of each source, which you may replace."""
        self._held = arrays

    def load(self) -> None:
        """With ``load_in_memory``, read all the examples."""
        if self.load_in_memory:
            self._held = self._loaded = self._read(slice(None))
            self._release()

    def close(self, state: object) -> None:
        self._release()

    def get_data(self, state: object = None, request: Request = None) -> Data:
        if request is None:
            raise ValueError(
                f"{type(self).__name__} needs a request. Give its stream an iteration_scheme, "
                "such as SequentialScheme, or use get_example_stream()."
            )
        try:
            if (arrays := self.data_sources) is None:
                return self._read(request)
            where = Subset(slice(None), len(arrays[0])).locate(request)
        except IndexError as error:
            note = f"While reading {self.which_sets} of {self.path}. Does the scheme agree?"
            error.add_note(note)
            raise
        return tuple(_fresh(array, where) for array in arrays)

    def __getstate__(self) -> State:
        if self._given is not None and not os.path.isfile(self.path):
            raise TypeError(f"Cannot pickle a dataset of {self.path}, which is not on a disk.")
        # Arrays that were assigned cannot be read from the file again.
        held = None if self._held is self._loaded else self._held
        return {**vars(self), "_given": None, "_opened": None, "_held": held, "_loaded": None}

    def _common_sources(self, file: "h5py.File") -> tuple[str, ...]:
        splits = self.get_all_splits(file)
        if not self.which_sets or not set(self.which_sets) <= set(splits):
            raise ValueError(
                f"{self.path} cannot give the splits {self.which_sets}. Choose from {splits}."
            )
        provided = [set(self.get_provided_sources(file, split)) for split in self.which_sets]
        if not (common := set.intersection(*provided)):
            raise ValueError(f"The splits {self.which_sets} of {self.path} share no source.")
        return tuple(sorted(common))

    def _chosen_subsets(self, file: "h5py.File", subset: Choice | None) -> list[Subset]:
        subsets = self.get_subsets(file, self.which_sets, self.sources)
        counts = {s: part.num_examples for s, part in zip(self.sources, subsets, strict=True)}
        if len(set(counts.values())) > 1:
            raise ValueError(
                f"The sources of {self.path} differ in length: {counts}. "
                "Choose equally long ones with sources=."
            )
        try:
            return subsets if subset is None else [Subset.subset_of(s, subset) for s in subsets]
        except ValueError as error:
            raise ValueError(f"{self.path}, splits {self.which_sets}: {error}") from error

    def _file(self) -> "_OpenFile":
        if self._opened is None or self._opened.pid != os.getpid() or not self._opened.handle:
            self._opened = _OpenFile(self._given or _open(self.path, self.driver))
        return self._opened

    def _release(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None and opened.handle is not self._given:
            opened.handle.close()

    def _read(self, request: Request) -> Data:
        file = self._file()
        # A subclass may have added sources that it computes itself.
        pairs = zip(self.sources, self.subsets, strict=False)
        return tuple(file.read(source, subset, request) for source, subset in pairs)


class _OpenFile:
    """A file in one process. It keeps the arrays that it has looked up, as that is slow."""

    def __init__(self, handle: "h5py.File") -> None:
        self.handle = handle
        self.pid = os.getpid()
        self._arrays: dict[str, tuple[h5py.Dataset, h5py.Dataset | None]] = {}

    def read(self, source: str, subset: Subset, request: Request) -> np.ndarray:
        if source not in self._arrays:
            self._arrays[source] = self.handle[source], layout.scale(self.handle, source, "shapes")
        values, shapes = self._arrays[source]
        try:
            data = subset.index_within_subset(values, request)
            if shapes is None:
                return data
            shapes = subset.index_within_subset(shapes, request)
        except OSError as error:
            raise OSError(
                f"Cannot read {source!r} of {self.handle.filename}: {error}. "
                "If the file is damaged, copy or convert it again."
            ) from error
        if shapes.ndim == 1:
            return data.reshape(shapes)
        pairs = zip(data.flat, shapes.reshape(-1, shapes.shape[-1]), strict=True)
        return ragged([flat.reshape(shape) for flat, shape in pairs]).reshape(data.shape)


def _open(path: str, driver: str | None) -> "h5py.File":
    h5py = require("h5py", "hdf5")
    try:
        return h5py.File(path, "r", driver=driver)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"There is no file {path}. Check the path.") from error
    except OSError as error:
        raise type(error)(
            f"Cannot open {path} as HDF5: {error}. "
            "It must be a whole HDF5 file that nothing is writing to."
        ) from error


def _fresh(array: np.ndarray, where: Where) -> object:
    """Return a copy, as from a file, so that changing a batch in place changes no later one."""
    data = array[where]
    if not isinstance(data, np.ndarray):
        return data
    if data.dtype == object:
        items = [item.copy() if isinstance(item, np.ndarray) else item for item in data.flat]
        return ragged(items).reshape(data.shape)
    return data if isinstance(where, np.ndarray) else data.copy()

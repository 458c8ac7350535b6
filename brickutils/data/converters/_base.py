"""What converters share."""

import functools
import gzip
import os
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.markup import escape
from rich.progress import Progress

from brickutils._util.console import console
from brickutils._util.files import PathLike
from brickutils._util.optional import require
from brickutils.data._arrays import ragged, stacked
from brickutils.data._datasets.hdf5_layout import create_split_array
from brickutils.data._streams.protocol import AxisLabels

if TYPE_CHECKING:
    import h5py


class MissingInputFiles(FileNotFoundError):
    """A converter cannot find some of the files that it reads.

    Args:
        message: The text of the error.
        filenames: The names of the files that are missing.
    """

    def __init__(self, message: str, filenames: Sequence[str]) -> None:
        super().__init__(message)
        self.message = message
        self.filenames = filenames

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message, self.filenames), vars(self)


def check_exists(required_files: Sequence[str]) -> Callable[[Any], Any]:
    """Decorate a converter, so that it raises `MissingInputFiles` before it starts.

    Args:
        required_files: The names of the files that must be in the folder which is the converter's
            first argument.
    """

    def decorate(converter: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(converter)
        def checked(directory: PathLike, *args: Any, **kwargs: Any) -> object:
            missing = [n for n in required_files if not os.path.isfile(os.path.join(directory, n))]
            if missing:
                message = f"{directory} lacks {', '.join(missing)}. Put these files there."
                raise MissingInputFiles(message, missing)
            return converter(directory, *args, **kwargs)

        return checked

    return decorate


@contextmanager
def progress_bar(name: str, maxval: float, prefix: str = "Converting") -> Iterator[SimpleNamespace]:
    """Show a bar within a ``with`` block. Its ``update(value)`` says how much is done.

    Outside a terminal, it only prints the title.

    Args:
        name: What is being worked on, for the title.
        maxval: The value at which the work is complete.
        prefix: The word before the name in the title.
    """
    screen, title = console(), f"{prefix} {name}"
    if not screen.is_terminal:
        screen.print(title)
        yield SimpleNamespace(update=lambda value: None)
        return
    with Progress(console=screen) as bar:
        task = bar.add_task(escape(title), total=maxval)
        yield SimpleNamespace(update=lambda value: bar.update(task, completed=value))
        bar.update(task, completed=maxval)


@contextmanager
def unpacking(path: PathLike) -> Iterator[None]:
    """Turn the errors of a damaged compressed file into one that names it."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
        raise ValueError(
            f"{path} is truncated, or not the kind of file that its name says ({error}). "
            "Download it again."
        ) from error


def fill_hdf5_file(
    h5file: "h5py.Group", data: Iterable[Sequence[Any]], axis_labels: AxisLabels | None = None
) -> None:
    """Write a dataset in the format that `H5PYDataset` reads.

    Args:
        h5file: An ``h5py.File`` that is open for writing.
        data: Tuples of a split's name, a source's name, its examples, and optionally a comment. A
            list of examples that differ in shape, or a vector of arrays, is a ragged source.
        axis_labels: The names of the axes of any of the sources, ``"batch"`` first.
    """
    arrays: dict[str, dict[str, np.ndarray]] = {}
    splits: dict[str, dict[str, tuple[Any, ...]]] = {}
    for split, source, examples, *comment in data:
        parts = arrays.setdefault(source, {})
        if split in parts:
            raise ValueError(f"The split {split!r} has {source!r} twice. Concatenate the arrays.")
        start = sum(map(len, parts.values()))
        parts[split] = stacked(examples)
        splits.setdefault(split, {})[source] = (start, start + len(examples), None, *comment)
    for split, sources in splits.items():
        lengths = {source: len(arrays[source][split]) for source in sources}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The sources of the split {split!r} differ in length: {lengths}.")
    labels = axis_labels or {}
    if unknown := [source for source in labels if source not in arrays]:
        raise ValueError(f"axis_labels names {unknown}, but the sources are {list(arrays)}.")
    table = create_split_array(splits)
    writers = [_writer(source, parts, labels.get(source)) for source, parts in arrays.items()]
    for write in writers:
        write(h5file)
    h5file.attrs["split"] = table


def _writer(
    source: str, parts: Mapping[str, np.ndarray], labels: Sequence[str] | None
) -> Callable[["h5py.Group"], None]:
    """Check a source, and return the function that writes it: a refusal must write nothing."""
    arrays = list(parts.values())
    filled = (array for array in arrays if array.dtype == object and array.size)
    if any(isinstance(array.flat[0], np.ndarray | list | tuple) for array in filled):
        arrays = [np.asarray(example) for part in arrays for example in part]
        # An empty list has a float dtype, so it has no say.
        typed = [array for array in arrays if array.size] or arrays
        kinds = {f"{array.dtype} of rank {array.ndim}" for array in typed}
        rank = arrays[0].ndim + 1
        write: Callable[..., None] = functools.partial(_write_ragged, dtype=typed[0].dtype)
    else:
        kinds = {f"{array.dtype} of shape {array.shape[1:]}" for array in arrays}
        rank, write = arrays[0].ndim, _write_dense
    if len(kinds) > 1 or len({array.ndim for array in arrays}) > 1:
        raise ValueError(f"The examples of {source!r} must be alike; they are {sorted(kinds)}.")
    if arrays[0].dtype.kind in "UO" and not arrays[0].dtype.metadata:
        raise ValueError(
            f"{source!r} holds text or objects. Give arrays of numbers, such as uint8."
        )
    if labels is not None and len(labels) != rank:
        raise ValueError(f"{source!r} has {rank} axes, and the labels {tuple(labels)}.")
    return lambda h5file: write(h5file, source, arrays, labels or [""] * rank)


def _write_dense(
    h5file: "h5py.Group", source: str, parts: list[np.ndarray], labels: Sequence[str]
) -> None:
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    dataset, start = h5file.create_dataset(source, shape, parts[0].dtype), 0
    for part in parts:
        dataset[start : start + len(part)] = part
        start += len(part)
    for dimension, label in zip(dataset.dims, labels, strict=True):
        dimension.label = label


def _write_ragged(
    file: "h5py.Group", source: str, parts: list[np.ndarray], labels: Sequence[str], dtype: np.dtype
) -> None:
    dataset = file.create_dataset(source, (len(parts),), require("h5py", "hdf5").vlen_dtype(dtype))
    dataset.write_direct(ragged([x.astype(dtype).ravel() for x in parts]).astype(dataset.dtype))
    dataset.dims[0].label = labels[0]
    scales = {
        "shapes": np.array([example.shape for example in parts], "int32"),
        "shape_labels": np.array([label.encode() for label in labels[1:]]),
    }
    for name, values in scales.items():
        scale = file.create_dataset(f"{source}_{name}", data=values)
        scale.make_scale(name)
        dataset.dims[0].attach_scale(scale)

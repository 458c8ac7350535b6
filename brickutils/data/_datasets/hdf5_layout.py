"""Fuel's layout of an HDF5 file: the table of splits, axis labels and ragged sources."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brickutils._util.optional import require
from brickutils.data._datasets.subset import Subset

if TYPE_CHECKING:
    import h5py


def create_split_array(split_dict: Mapping[str, Mapping[str, Sequence[Any]]]) -> np.ndarray:
    """Return the root attribute ``split`` for ``{split: {source: (start, stop)}}``.

    A third item refers to a list of indices that overrides the range, and a fourth is a comment.
    """
    h5py = require("h5py", "hdf5")
    sources = sorted({source for parts in split_dict.values() for source in parts})
    if not sources:
        raise ValueError("Give at least one split with one source.")
    rows: list[tuple[Any, ...]] = []
    for split, parts in split_dict.items():
        for source in sources:
            part = parts.get(source, (0, 0))
            if not 2 <= len(part) <= 4:
                raise ValueError(
                    f"{source!r} of the split {split!r} is {part!r}. "
                    "Give (start, stop), then optionally an index list's reference and a comment."
                )
            start, stop, indices, comment = (*part, None, None)[:4]
            names = (split.encode(), source.encode())
            rest = (indices or h5py.Reference(), source in parts, (comment or "").encode())
            rows.append((*names, start, stop, *rest))
    widths = (max(1, *(len(row[column]) for row in rows)) for column in (0, 1, 6))
    split_type, source_type, comment_type = (f"S{width}" for width in widths)
    columns = [
        ("split", split_type),
        ("source", source_type),
        ("start", "int64"),
        ("stop", "int64"),
        ("indices", h5py.ref_dtype),
        ("available", bool),
        ("comment", comment_type),
    ]
    return np.array(rows, columns)


def get_all_splits(h5file: "h5py.Group") -> tuple[str, ...]:
    """Return the names of the splits."""
    return tuple(sorted({_text(row["split"]) for row in _table(h5file)}))


def get_all_sources(h5file: "h5py.Group") -> tuple[str, ...]:
    """Return the names of the sources of any split."""
    return tuple(sorted({_text(row["source"]) for row in _table(h5file)}))


def get_provided_sources(h5file: "h5py.Group", split: str) -> tuple[str, ...]:
    """Return the names of the sources that ``split`` has."""
    return tuple(sorted(_rows(h5file, split)))


def get_vlen_sources(h5file: "h5py.Group") -> list[str]:
    """Return the names of the ragged sources: those stored flat, beside their shapes."""
    sources = get_all_sources(h5file)
    return [source for source in sources if scale(h5file, source, "shapes") is not None]


def get_axis_labels(h5file: "h5py.Group") -> dict[str, tuple[str, ...]]:
    """Return the names of each source's axes."""
    labels = {}
    for source in get_all_sources(h5file):
        inner = scale(h5file, source, "shape_labels")
        outer = [dimension.label for dimension in h5file[source].dims]
        labels[source] = (*outer, *map(_text, () if inner is None else inner[:]))
    return labels


def get_subsets(
    h5file: "h5py.Group", splits: Sequence[str], sources: Sequence[str]
) -> list[Subset]:
    """Return for each source the examples that are in any of ``splits``."""
    tables = [_rows(h5file, split) for split in splits]
    subsets = []
    for source in sources:
        first, *others = (_subset(h5file, rows[source]) for rows in tables)
        subsets.append(sum(others, first))
    return subsets


def scale(h5file: "h5py.Group", source: str, name: str) -> "h5py.Dataset | None":
    """Return the scale ``name`` on the first axis of ``source``, or ``None``."""
    if source not in h5file or not getattr(h5file[source], "ndim", 0):
        raise ValueError(
            f"{h5file.file.filename} lists the source {source!r}, but has no array of that name. "
            "Write the file again."
        )
    return dict(h5file[source].dims[0].items()).get(name)


def _table(h5file: "h5py.Group") -> np.ndarray:
    table = np.asarray(h5file.attrs.get("split", ()))
    if not {"split", "source", "start", "stop", "available"} <= set(table.dtype.names or ()):
        raise ValueError(
            f"{h5file.file.filename} has no table of splits in its attribute 'split'. "
            "Write the file with fill_hdf5_file, or add one from H5PYDataset.create_split_array."
        )
    return table


def _rows(h5file: "h5py.Group", split: str) -> dict[str, np.void]:
    rows = (row for row in _table(h5file) if _text(row["split"]) == split and row["available"])
    return {_text(row["source"]): row for row in rows}


def _subset(h5file: "h5py.Group", row: np.void) -> Subset:
    source = _text(row["source"])
    listed = "indices" in (row.dtype.names or ()) and row["indices"]
    # A field that was declared with the shape 1 used to be a scalar, and now is a vector.
    chosen = h5file[listed][:] if listed else slice(row["start"].item(), row["stop"].item())
    try:
        return Subset(chosen, len(h5file[source]))
    except ValueError as error:
        raise ValueError(
            f"{h5file.file.filename}, split {_text(row['split'])!r}, source {source!r}: {error} "
            "Correct the file's table of splits."
        ) from error


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else value

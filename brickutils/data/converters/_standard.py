"""From the files of a well-known dataset to the HDF5 file that its class reads."""

import gzip
import math
import struct
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.optional import require
from brickutils.data.converters._base import MissingInputFiles, fill_hdf5_file, unpacking

_IDX_FILES = {
    ("train", "features"): "train-images-idx3-ubyte",
    ("train", "targets"): "train-labels-idx1-ubyte",
    ("test", "features"): "t10k-images-idx3-ubyte",
    ("test", "targets"): "t10k-labels-idx1-ubyte",
}
_PIXELS = 3 * 32 * 32


def read_mnist(folder: Path) -> list[tuple[str, str, np.ndarray]]:
    """Return the split, the source and the array of each of the four files in ``folder``."""
    paths, missing = {}, []
    for key, name in _IDX_FILES.items():
        # The name inside the publisher's gzip files, which some tools restore, has a dot.
        spellings = [folder / n for n in (name, f"{name}.gz", name.replace("-idx", ".idx"))]
        if found := [path for path in spellings if path.is_file()]:
            paths[key] = found[0]
        else:
            missing.append(name)
    if missing:
        raise MissingInputFiles(
            f"{folder} lacks {', '.join(missing)}. Put these IDX files there, gzipped or not.",
            missing,
        )
    data, sizes = [], {}
    for split in "train", "test":
        images, labels = paths[split, "features"], paths[split, "targets"]
        features, targets = read_idx(images, 3), read_idx(labels, 1)
        if len(features) != len(targets):
            raise ValueError(
                f"{images} has {len(features)} images, but {labels} has {len(targets)} labels. "
                "Use files that belong together."
            )
        sizes[str(images)] = features.shape[1:]
        data += [(split, "features", features[:, None]), (split, "targets", targets[:, None])]
    if len(set(sizes.values())) > 1:
        raise ValueError(f"The images differ in size: {sizes}. Use files that belong together.")
    return data


def read_idx(path: Path, rank: int) -> np.ndarray:
    """Return the unsigned bytes of an IDX file, which must have ``rank`` axes."""
    with unpacking(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    magic, header = bytes([0, 0, 8, rank]), 4 + 4 * rank
    if not content.startswith(magic) or len(content) < header:
        raise ValueError(
            f"{path} is not an IDX file of {'images' if rank == 3 else 'labels'}: it starts with "
            f"{content[:header]!r}. Download it again; if it is gzipped, end its name in .gz."
        )
    shape = struct.unpack_from(f">{rank}I", content, 4)
    if (size := len(content) - header) != (needed := math.prod(shape)):
        raise ValueError(
            f"{path} is {'truncated' if size < needed else 'too long'}: its shape {shape} needs "
            f"{needed} bytes, and it has {size}. Download it again."
        )
    return np.frombuffer(content, "uint8", offset=header).reshape(shape)


@dataclass
class _Cifar:
    """A binary version of CIFAR: records of labels, then an image."""

    archive: str
    extracted: str
    splits: dict[str, list[str]]
    classes: dict[str, int]

    def read(self, folder: Path) -> list[tuple[str, str, np.ndarray]]:
        """Return each split's name, source and array, from the archive or from its files."""
        files, data = self._files(folder), []
        for split, names in self.splits.items():
            parts = {files[name][0]: self._records(*files[name]) for name in names}
            shortest = min(parts, key=lambda origin: len(parts[origin]))
            if len(parts[shortest]) < (full := max(map(len, parts.values()))):
                raise ValueError(
                    f"{shortest} is truncated: it has {len(parts[shortest])} images, where another "
                    f"batch has {full}. Download it again."
                )
            records = np.concatenate(list(parts.values()))
            data.append((split, "features", records[:, -_PIXELS:].reshape(-1, 3, 32, 32)))
            data += [(split, source, records[:, [i]]) for i, source in enumerate(self.classes)]
        return data

    def _files(self, folder: Path) -> dict[str, tuple[str, bytes]]:
        """Return by name where each file is, and its content."""
        names = [name for names in self.splits.values() for name in names]
        places = folder, folder / self.extracted
        lacking = {place: [x for x in names if not (place / x).is_file()] for place in places}
        place, missing = min(lacking.items(), key=lambda item: len(item[1]))
        if not missing:
            return {name: (str(place / name), (place / name).read_bytes()) for name in names}
        if (folder / self.archive).is_file():
            place = folder / self.archive
            files = _members(place, names)
            if not (missing := [name for name in names if name not in files]):
                return files
        raise MissingInputFiles(
            f"{place} lacks {', '.join(missing)}. Put {self.archive} in {folder}, as it is or "
            "extracted. That is the binary version, not the one for Python or Matlab.",
            missing,
        )

    def _records(self, origin: str, content: bytes) -> np.ndarray:
        size = len(self.classes) + _PIXELS
        if not content or len(content) % size:
            raise ValueError(
                f"{origin} is truncated, or of another kind: its {len(content)} bytes do not "
                f"make records of {size}. Download {self.archive} again."
            )
        records = np.frombuffer(content, "uint8").reshape(-1, size)
        for column, (source, count) in enumerate(self.classes.items()):
            if (label := records[:, column].max()) >= count:
                raise ValueError(
                    f"{origin} is of another kind: it has {label} among its {source}, which stay "
                    f"below {count}. Download {self.archive} again."
                )
        return records


def _members(archive: Path, names: list[str]) -> dict[str, tuple[str, bytes]]:
    files = {}
    with unpacking(archive), gzip.open(archive) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name in names and member.isfile() and (file := tar.extractfile(member)):
                    files[name] = f"{name} in {archive}", file.read()
        # The checksum is only compared at the very end.
        stream.read()
    return files


read_cifar10 = _Cifar(
    "cifar-10-binary.tar.gz",
    "cifar-10-batches-bin",
    {"train": [f"data_batch_{i}.bin" for i in range(1, 6)], "test": ["test_batch.bin"]},
    {"targets": 10},
).read

read_cifar100 = _Cifar(
    "cifar-100-binary.tar.gz",
    "cifar-100-binary",
    {"train": ["train.bin"], "test": ["test.bin"]},
    {"coarse_labels": 20, "fine_labels": 100},
).read


DATASETS = {"mnist": read_mnist, "cifar10": read_cifar10, "cifar100": read_cifar100}
"""For each name that `convert` takes, the function that reads the publisher's files."""


def convert(dataset: str, folder: PathLike, output_folder: PathLike | None = None) -> Path:
    """Write ``{dataset}.hdf5`` from the publisher's files, and return its path.

    The file is written whole or not at all.

    Args:
        dataset: ``"mnist"``, ``"cifar10"`` or ``"cifar100"``.
        folder: Where the files are that you have downloaded.
        output_folder: Where to write. ``None`` means ``folder``.
    """
    if dataset not in DATASETS:
        raise ValueError(f"Cannot convert {dataset!r}. Choose one of {', '.join(DATASETS)}.")
    h5py = require("h5py", "hdf5")
    folder = Path(folder).expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Give the folder that holds it.")
    data = DATASETS[dataset](folder)
    labels = {source: ["batch", "index"] for _, source, _ in data}
    labels["features"] = ["batch", "channel", "height", "width"]
    path = Path(output_folder or folder).expanduser() / f"{dataset}.hdf5"
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    with replacing(path) as staging_path, h5py.File(staging_path, "w") as file:
        fill_hdf5_file(file, data, labels)
    return path

"""The binary versions of CIFAR-10 and CIFAR-100: records of labels, then an image."""

import gzip
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from brickutils.data.converters._base import MissingInputFiles, unpacking

_PIXELS = 3 * 32 * 32


@dataclass
class _Release:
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


read_cifar10 = _Release(
    "cifar-10-binary.tar.gz",
    "cifar-10-batches-bin",
    {"train": [f"data_batch_{i}.bin" for i in range(1, 6)], "test": ["test_batch.bin"]},
    {"targets": 10},
).read

read_cifar100 = _Release(
    "cifar-100-binary.tar.gz",
    "cifar-100-binary",
    {"train": ["train.bin"], "test": ["test.bin"]},
    {"coarse_labels": 20, "fine_labels": 100},
).read

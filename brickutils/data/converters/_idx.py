"""The IDX files in which MNIST and its look-alikes are published."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np

from brickutils.data.converters._base import MissingInputFiles, unpacking

_FILES = {
    ("train", "features"): "train-images-idx3-ubyte",
    ("train", "targets"): "train-labels-idx1-ubyte",
    ("test", "features"): "t10k-images-idx3-ubyte",
    ("test", "targets"): "t10k-labels-idx1-ubyte",
}


def read_mnist(folder: Path) -> list[tuple[str, str, np.ndarray]]:
    """Return the split, the source and the array of each of the four files in ``folder``."""
    paths, missing = {}, []
    for key, name in _FILES.items():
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

"""From the files of a well-known dataset to the HDF5 file that its class reads."""

from pathlib import Path

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.optional import require
from brickutils.data.converters._base import fill_hdf5_file
from brickutils.data.converters._cifar import read_cifar10, read_cifar100
from brickutils.data.converters._idx import read_mnist

DATASETS = {"mnist": read_mnist, "cifar10": read_cifar10, "cifar100": read_cifar100}


def convert(dataset: str, folder: PathLike, output_folder: PathLike | None = None) -> Path:
    """Write ``{dataset}.hdf5`` from the publisher's files in ``folder``, and return its path.

    It goes into ``output_folder``, by default ``folder``, whole or not at all.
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

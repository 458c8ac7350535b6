"""``brickutils convert``: build a dataset's HDF5 file from its publisher's files."""

import argparse
from typing import Any

from brickutils.data.converters import DATASETS, convert


def add_parser(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    parser = subparsers.add_parser(
        "convert",
        help="build a dataset's HDF5 file from its publisher's files",
        description="Build DATASET.hdf5 from IDX files, gzipped or not, or from CIFAR's binary "
        "version, extracted or not. Nothing is downloaded.",
    )
    parser.add_argument("dataset", choices=list(DATASETS))
    parser.add_argument("folder", metavar="FOLDER", help="where the publisher's files are")
    parser.add_argument(
        "-o", "--output-folder", metavar="FOLDER", help="where to write; by default beside them"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    path = convert(arguments.dataset, arguments.folder, arguments.output_folder)
    print(f"Wrote {path}\nTo use it, put {path.parent.resolve()} in FUEL_DATA_PATH.")

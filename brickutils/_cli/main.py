"""The sub-commands and their arguments."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from brickutils._cli.cache import cache
from brickutils._cli.checkpoints import diff, inspect, report
from brickutils._cli.running import add_options, add_python_option, run_python, split_options
from brickutils._cli.scripts import check, demo
from brickutils._util.config import ConfigurationError
from brickutils.data.converters import DATASETS, convert


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    ours, rest = split_options(words[1:])
    if words[:1] == ["run"] and rest[:1] not in ([], ["-h"], ["--help"]):
        options = vars(_parser().parse_args(["run", *ours, "script"]))
        del options["script"]
        options |= {"arguments": rest, "replace_process": arguments is None}
    else:
        options = vars(_parser().parse_args(words))
    try:
        return options.pop("command")(**options) or 0
    except (ValueError, OSError, ImportError, ConfigurationError) as error:
        print(f"brickutils: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    """Each sub-command names its function, which takes the arguments as keywords."""
    whole = argparse.ArgumentParser("brickutils", description="Tools around a training run.")
    add_command = whole.add_subparsers(required=True, metavar="COMMAND").add_parser

    parser = add_command(
        "demo",
        help="train a small network on handwritten digits",
        description="Run the digits example. It downloads nothing, and writes no file.",
    )
    parser.set_defaults(command=demo)

    parser = add_command(
        "run",
        help="run a script that was written for Theano, Blocks and Fuel",
        usage="brickutils run [--python {2,3}] [--as-of DATE] [--diagnose] "
        "(SCRIPT | -m PACKAGE) [ARGS ...]",
        description="Run Python with these arguments. In it, and in any Python that it starts, "
        "theano, blocks and fuel can be imported, a project of Python 2 is translated in memory, "
        "and what Python and NumPy have since removed is back.",
    )
    add_options(parser)
    parser.add_argument("script", metavar="SCRIPT", help=argparse.SUPPRESS)
    parser.set_defaults(command=run_python)

    parser = add_command(
        "check",
        help="list what would stop an old project from running",
        description="Read a project without running it, and list by file and line each name of "
        "Theano, Blocks or Fuel that brickutils lacks, with its replacement, and what cannot be "
        "translated. The exit status is 1 if there is any.",
    )
    add_python_option(parser)
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a folder or a script")
    parser.set_defaults(command=check)

    parser = add_command(
        "inspect",
        help="list a checkpoint's parameters, progress and last records",
        description="List the hyperparameters, parameters, progress and last records of a "
        "checkpoint of brickutils, or the parameters in one of Blocks or in an npz. Nothing is "
        "unpickled.",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.set_defaults(command=inspect)

    parser = add_command(
        "diff",
        help="show what moved between two checkpoints, by path",
        description="Show the hyperparameters that differ. For each parameter and persistent "
        "variable, show the norm of B - A, that norm relative to A's, and the largest change of an "
        "entry. Nothing is unpickled.",
    )
    parser.add_argument("earlier", metavar="A", help="the earlier checkpoint")
    parser.add_argument("later", metavar="B", help="the later checkpoint")
    parser.set_defaults(command=diff)

    parser = add_command(
        "report",
        help="write an HTML report of a checkpoint, or compare several",
        description="Write one HTML file with the findings, curves and parameters of each "
        "checkpoint, and a table of the hyperparameters that differ. Nothing is unpickled.",
    )
    parser.add_argument("checkpoints", metavar="CHECKPOINT", nargs="+")
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="report.html", help="by default report.html"
    )
    parser.add_argument("--title", help="the heading; by default the file's name")
    parser.set_defaults(command=report)

    parser = add_command(
        "cache",
        help="show or clear the compiled programs and kernels",
        description="Show where compiled programs and kernels are kept, and how much room they "
        "take. To clear them is safe while jobs run: those compile again what they miss.",
    )
    parser.add_argument("--clear", action="store_true", help="delete them")
    parser.set_defaults(command=cache)

    parser = add_command(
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
    parser.set_defaults(command=_convert)
    return whole


def _convert(dataset: str, folder: str, output_folder: str | None) -> None:
    path = convert(dataset, folder, output_folder)
    print(f"Wrote {path}\nTo use it, put {path.parent.resolve()} in FUEL_DATA_PATH.")

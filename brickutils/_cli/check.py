"""``brickutils check``: what a project needs that brickutils lacks."""

import argparse
from pathlib import Path
from typing import Any

from brickutils._cli.output import say
from brickutils.compat._checking.problems import problems_in, python_files


def add_parser(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    parser = subparsers.add_parser(
        "check",
        help="list what would stop an old project from running",
        description="Read a project without running it, and list by file and line each name of "
        "Theano, Blocks or Fuel that brickutils lacks, with its replacement, and any Python 2. "
        "The exit status is 1 if there is any.",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a folder or a script")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    files = list(dict.fromkeys(file for path in arguments.paths for file in python_files(path)))
    count = 0
    for file in files:
        for line, subject, advice in problems_in(file):
            say(f"{file}:{line}: {subject}. {advice}")
            count += 1
    found = f"{count} thing{'s' * (count > 1)} to change" if count else "nothing to change"
    say(f"Read {len(files)} file{'s' * (len(files) > 1)}, and found {found}.")
    return int(count > 0)

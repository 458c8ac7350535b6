"""``brickutils run``: Python, with the import names and the habits of old scripts."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from brickutils.compat._startup import environment


def add_parser(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    parser = subparsers.add_parser(
        "run",
        help="run a script that was written for Theano, Blocks and Fuel",
        usage="brickutils run SCRIPT [ARGS ...]\n       brickutils run -m PACKAGE [ARGS ...]",
        description="Run Python with these arguments. In it, and in any Python that it starts, "
        "theano, blocks and fuel can be imported, and names that Python and NumPy have since "
        "removed are back.",
    )
    parser.add_argument("script", metavar="SCRIPT", help=argparse.SUPPRESS)


def run_python(arguments: Sequence[str], replace_process: bool) -> int:
    """Run Python, and return its exit status.

    Where it replaces this process, signals reach the script, and no other process is left over.
    """
    command = [sys.executable, *arguments]
    if replace_process and os.name == "posix":
        os.execve(sys.executable, command, environment())
    return subprocess.call(command, env=environment())

"""The parser that joins the sub-commands."""

import argparse
import sys
from collections.abc import Sequence

from brickutils.cli import convert, diff, inspect


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser("brickutils", description="Tools around a training run.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (inspect, diff, convert):
        command.add_parser(subparsers)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, OSError, ImportError) as error:
        print(f"brickutils: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    return 0

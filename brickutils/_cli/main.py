"""The parser that joins the sub-commands."""

import argparse
import sys
from collections.abc import Sequence

from brickutils._cli import check, convert, demo, diff, inspect, run
from brickutils._util.config import ConfigurationError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    # All that follows is Python's and the script's, and argparse would take some of it.
    if words[:1] == ["run"] and words[1:2] not in ([], ["-h"], ["--help"]):
        return run.run_python(words[1:], replace_process=arguments is None)
    parser = argparse.ArgumentParser("brickutils", description="Tools around a training run.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (demo, run, check, inspect, diff, convert):
        command.add_parser(subparsers)
    options = parser.parse_args(words)
    try:
        return options.run(options) or 0
    except (ValueError, OSError, ImportError, ConfigurationError) as error:
        print(f"brickutils: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1

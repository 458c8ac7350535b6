"""``brickutils check``: what a project needs that brickutils lacks."""

from collections.abc import Sequence
from pathlib import Path

from brickutils._cli.output import say
from brickutils.compat._checking.problems import problems_in, python_files


def check(paths: Sequence[Path]) -> int:
    """List the problems in these folders and scripts, and return the exit status."""
    files = list(dict.fromkeys(file for path in paths for file in python_files(path)))
    count = 0
    for file in files:
        for line, subject, advice in problems_in(file):
            say(f"{file}:{line}: {subject}. {advice}")
            count += 1
    found = f"{count} thing{'s' * (count > 1)} to change" if count else "nothing to change"
    say(f"Read {len(files)} file{'s' * (len(files) > 1)}, and found {found}.")
    return int(count > 0)

"""``brickutils demo`` and ``check``: running our example, and reading a user's scripts."""

import runpy
from collections.abc import Sequence
from pathlib import Path

from brickutils._cli.output import say
from brickutils.compat._checking import problems_in, scripts_at
from brickutils.compat._startup.sitecustomize.translation.project import root_of
from brickutils.compat._startup.sitecustomize.translation.verdict import UNKNOWN, version_of

_PACKAGE = Path(__file__).parent.parent


def demo() -> None:
    """Run the digits example, from wherever the package is installed."""
    # A wheel has the script inside the package; a checkout, beside it.
    home = _PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
    script = home / "examples" / "digits.py"
    print(f"Running {script}", flush=True)
    runpy.run_path(str(script), run_name="__main__")


def check(paths: Sequence[Path], python: str | None) -> int:
    """List the problems in these folders and scripts, and return the exit status."""
    files = {file: root_of(path) for path in paths for file in scripts_at(path)}
    versions = {file: python or version_of(root) for file, root in files.items()}
    count = 0
    for file, version in versions.items():
        for line, subject, advice in problems_in(file, version):
            say(f"{file}:{line}: {subject}. {advice}")
            count += 1
    found = f"{count} thing{'s' * (count > 1)} to change" if count else "nothing to change"
    read_as = " or ".join(x for x in "23" if {x, UNKNOWN} & {*versions.values()})
    say(f"Read {len(files)} file{'s' * (len(files) > 1)} as Python {read_as}, and found {found}.")
    return int(count > 0)

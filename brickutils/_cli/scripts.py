"""``brickutils demo``, ``run`` and ``check``: the commands that run or read scripts."""

import os
import runpy
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from brickutils._cli.output import say
from brickutils.compat import _startup
from brickutils.compat._checking import problems_in, python_files

_PACKAGE = Path(__file__).parent.parent


def demo() -> None:
    """Run the digits example, from wherever the package is installed."""
    # A wheel has the script inside the package; a checkout, beside it.
    home = _PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
    script = home / "examples" / "digits.py"
    print(f"Running {script}", flush=True)
    runpy.run_path(str(script), run_name="__main__")


def run_python(arguments: Sequence[str], replace_process: bool) -> int:
    """Run Python with the import names and the habits of old scripts, and return its exit status.

    Where it replaces this process, signals reach the script, and no other process is left over.
    """
    command = [sys.executable, *arguments]
    folders = [os.path.dirname(_startup.__file__), os.environ.get("PYTHONPATH")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    if replace_process and os.name == "posix":
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)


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

"""``brickutils run``: Python, with the import names and the habits of old scripts."""

import os
import subprocess
import sys
from collections.abc import Sequence

from brickutils.compat._startup import environment


def run_python(arguments: Sequence[str], replace_process: bool) -> int:
    """Run Python, and return its exit status.

    Where it replaces this process, signals reach the script, and no other process is left over.
    """
    command = [sys.executable, *arguments]
    if replace_process and os.name == "posix":
        os.execve(sys.executable, command, environment())
    return subprocess.call(command, env=environment())

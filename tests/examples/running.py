"""Running a script as a user does."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(folder, *arguments, on_numpy=False):
    """Return what Python prints: on the default back end, unless ``on_numpy``."""
    return completed(folder, *arguments, on_numpy=on_numpy).stdout


def completed(folder, *arguments, on_numpy):
    settings = {k: x for k, x in os.environ.items() if on_numpy or k != "BRICKUTILS_BACKEND"}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result

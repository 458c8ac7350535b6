"""The check of `make lint` that no file imports another in a circle."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKER = Path(__file__).parents[1] / ".ci" / "circles.py"

# Each closes a circle from ``top/room/low.py``, which ``top/room/high.py`` imports.
CLOSING = {
    "at the top": "from top.room.high import name",
    "whole": "import top.room.high",
    "from its package": "from top.room import high",
    "relative": "from . import high",
    "relative from above": "from ..room.high import name",
    "in a function": "def f():\n    from top.room.high import name",
    "for types": "if TYPE_CHECKING:\n    from top.room.high import name",
    "through the package": "from top import name",
    "by way of a third": "import top.other",
    "by a package on the way": "import top.hall.empty",
    "import_module": "importlib.import_module('top.room.high')",
    "import_module of the package": "import_module('top')",
    "import_module, relative": "import_module('.high', __package__)",
    "f-string": "import_module(f'top.room.{kind}')",
    "f-string of the package": "TABLE = [f'{__package__}.high']",
    "registry": "TABLE = {'high': 'top.room.high'}",
    "entry": "TABLE = ['top.room.high:name other']",
    "entry without its package": "TABLE = ['room.high:name']",
}
HARMLESS = '''
"""top.room.high"""
import top.room.empty
from top.room import empty
MESSAGES = "top", "high", "See top.room.high for more."
'''


def check(folder, low):
    files = {
        "__init__": "from top.room.high import name",
        "other": "import top.room.high",
        "hall/__init__": "import top.room.high",
        "hall/empty": "",
        "room/__init__": "",
        "room/empty": "",
        "room/high": "import top.room.low",
        "room/low": low,
    }
    for name, text in files.items():
        (path := folder / "top" / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return subprocess.run([sys.executable, CHECKER, folder / "top"], capture_output=True, text=True)


@pytest.mark.parametrize("kind", CLOSING)
def test_a_circle_is_reported(tmp_path, kind):
    result = check(tmp_path, CLOSING[kind])
    assert result.returncode == 1
    assert "top.room.high -> top.room.low" in result.stderr


def test_what_imports_nothing_above_passes(tmp_path):
    result = check(tmp_path, HARMLESS)
    assert (result.returncode, result.stderr) == (0, "")

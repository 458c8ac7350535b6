"""The example of recurrent attention learns, and draws where it looked."""

import re
import subprocess
import sys
from pathlib import Path

from PIL import Image

SCRIPT = Path(__file__).parent.parent / "examples/glimpses.py"


def test_the_quick_mode_learns_and_draws(tmp_path):
    command = [sys.executable, "-W", "error", SCRIPT, "--quick"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert float(re.fullmatch(r"test accuracy: (0\.\d{4})", lines[-1])[1]) > 0.4
    assert "/looker/memory/W (96, 96)" in lines
    assert any(line.startswith("  /looker/mover/W_norm: ") for line in lines)
    with Image.open(tmp_path / "glimpses.png") as picture:
        first_canvas = picture.crop((18, 18, 158, 158))
        colours = {colour for _, colour in first_canvas.getcolors(140 * 140)}
    assert (0xE8, 0x59, 0x0C) in colours, "the last window is not outlined"

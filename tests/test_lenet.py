import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "examples/lenet.py"


def test_the_quick_run_learns_the_digits(tmp_path):
    command = [sys.executable, SCRIPT, "--quick"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"test accuracy: 0\.9\d\d\d", result.stdout.splitlines()[-1])

"""Each program prints what Python 2.7.15 with NumPy 1.16.5 did.

To record a new one, run `PYTHONIOENCODING=utf-8 python2.7 NAME.py2 > NAME.out` in an empty folder.
"""

from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py2"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda x: x.stem)
def test_it_prints_what_python_2_did(run, program):
    result = run({"main.py": program.read_bytes()})
    assert result.status == 0, result.err
    assert result.raw.split(b"\n") == program.with_suffix(".out").read_bytes().split(b"\n")
    assert result.err.startswith("brickutils: Python 2: main.py:")
    assert result.err.count("\n") == 1

"""Old calls of libraries work under `brickutils run`, and libraries see no change."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

from brickutils._cli import main

FOLDER = Path(__file__).parent / "old_calls"
CHECKS = [
    node.name
    for node in ast.parse((FOLDER / "checks.py").read_bytes()).body
    if isinstance(node, ast.FunctionDef) and node.name[0] != "_"
]
LIBRARY = """
def evaluate(code):
    exec(code, globals())
"""


def test_they_work_and_libraries_see_no_change(tmp_path):
    project = shutil.copytree(FOLDER, tmp_path / "project")
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "library.py").write_text(LIBRARY)
    path = os.pathsep.join([str(packages), *filter(None, [os.environ.get("PYTHONPATH")])])
    result = subprocess.run(
        [sys.executable, "-m", "brickutils", "run", "--python", "3", "checks.py", *CHECKS],
        capture_output=True,
        text=True,
        cwd=project,
        env=os.environ | {"PYTHONPATH": path},
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == CHECKS
    assert "Warning" not in result.stderr


def test_python_2_gets_text_where_it_would_meet_words(tmp_path, capfd):
    script = """
import base64, zlib
from cStringIO import StringIO
from types import *
lines = StringIO(zlib.decompress(zlib.compress("a\\nb\\nc")))
print [lines.readline(), lines.next(), lines.readlines()], "-" + base64.b64encode("a"), IntType(1)
"""
    (tmp_path / "old.py").write_text(script)
    assert main(["run", str(tmp_path / "old.py")]) == 0
    assert capfd.readouterr().out == "['a\\n', 'b\\n', ['c']] -YQ== 1\n"


def test_old_plots_are_drawn_and_python_2_resizes_by_the_nearest_pixel(tmp_path, capfd):
    script = """
import matplotlib; matplotlib.use("Agg")
import matplotlib.pyplot as plt, numpy as np
from PIL import Image
plt.subplot(111, axisbg="red").hold(True)
plt.imshow(np.eye(2), shape=(2, 2))
print plt.hist([0, 4], 1, normed=True)[0], plt.figure().gca(projection="polar").name,
print np.asarray(Image.fromarray(np.uint8([[0, 200]])).resize((4, 1))).tolist()
"""
    (tmp_path / "old.py").write_text(script)
    assert main(["run", str(tmp_path / "old.py")]) == 0
    assert capfd.readouterr().out == "[0.25] polar [[0, 0, 200, 200]]\n"

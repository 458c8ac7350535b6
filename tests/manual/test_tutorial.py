"""The finding that the tutorial quotes is today's. .ci/wheel follows the whole page."""

import re

from brickutils import fit
from tests.examples.running import ROOT


def test_fit_says_what_the_tutorial_shows(float32, tmp_path, capsys):
    page, names = (ROOT / "docs/tutorial.md").read_text("utf-8"), {}
    for code, name in re.findall(r"```python\n(# (digits.py|model.py)\n.*?)```", page, re.S):
        (file := tmp_path / name).write_text(code)
        exec(compile(code, file, "exec"), names)
    few = {source: x[:128] for source, x in names["train"].items()}
    fit(names["cost"], few, epochs=1, progress=False)
    (shown,) = re.findall(r"^Diagnosis: .*\n(?:  .*\n)+", page, re.M)
    printed = "".join(capsys.readouterr())
    assert printed.replace(str(tmp_path), "/home/you/lesson") == shown

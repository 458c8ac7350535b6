"""The code in the README and the manual runs as it is written, and prints what they say."""

import csv
import re

import numpy as np
import onnxruntime
import pytest

from brickutils.data import Digits
from tests.examples.running import ROOT, completed

CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Text straight after code is what that prints, or with "..." the end of it.
OUTPUT = re.compile(r"^```python\n(?:(?!```).*\n)*```\n\n```text\n(?:\.\.\.\n)?([^`]*)```", re.M)
# A finding goes to standard error, and quotes a file of another name.
FINDING = re.compile(r"^(Diagnosis: .*\n  .*\n)(?:  at .*\n)?(  .*\n)", re.MULTILINE)
ROUNDED = re.compile(r"(\.\d{3})\d+")
# By .ci/wheel, and in tests/manual/.
RUN_ELSEWHERE = {"tutorial.md", "from-pytorch.md"}
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE_BLOCK.search(page.read_text("utf-8")) and page.name not in RUN_ELSEWHERE
]


def check_distributed(lines, folder):
    size, cost = lines[0].split()
    # Untrained, it is 0.56.
    assert size == "1" and float(cost) < 0.3


def check_fit(lines, folder):
    digits = Digits("test")
    images = digits.features.reshape(-1, 1, 8, 8).astype("float32")
    (logits,) = onnxruntime.InferenceSession(folder / "cnn.onnx").run(None, {"images": images})
    (error,) = (float(line.split()[0]) for line in lines if line.endswith("(450, 10)"))
    assert error == pytest.approx(np.mean(logits.argmax(1) != digits.targets))
    assert error < 0.2


def check_probabilistic(lines, folder):
    waits = np.random.default_rng(0).exponential(1 / 2.5, size=200)
    name, mean, *_ = lines[2].split()
    assert name == "rate"
    assert float(mean) == pytest.approx(202 / (1 + waits.sum()), abs=0.1)
    assert lines[4] == "(5, 8) (5, 64) (5, 64)"
    assert list(map(float, lines[5].strip("[]").split())) == pytest.approx([-3, 2], abs=0.01)
    assert lines[-1].startswith("[('rate', 'wait')] ")


def check_training(lines, folder):
    with open(folder / "log.csv", newline="") as file:
        first, *_, last = csv.DictReader(file)
    assert lines[0] == last["train_/mlp/linear_0/W_norm"]
    for record in "valid_cost", "averaged_cost":
        assert float(last[record]) < float(first[record]) / 5


# For the results that a page prints and does not quote.
CHECKS = {
    "distributed.md": check_distributed,
    "fit.md": check_fit,
    "probabilistic.md": check_probabilistic,
    "training.md": check_training,
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    text, script, is_readme = page.read_text("utf-8"), tmp_path / "page.py", page == PAGES[0]
    script.write_text("\n".join(CODE_BLOCK.findall(text)), "utf-8")
    result = completed(tmp_path, script, on_numpy=not is_readme)
    assert FINDING.findall(result.stderr) == FINDING.findall(text)
    printed, text = result.stdout, FINDING.sub("", text)
    rounded, quoted = ROUNDED.sub(r"\1", printed), OUTPUT.findall(ROUNDED.sub(r"\1", text))
    for shown in quoted:
        assert shown in rounded
    if is_readme:
        assert rounded.endswith(quoted[0])
    if page.name in CHECKS:
        CHECKS[page.name](printed.splitlines(), tmp_path)

"""The examples, and the code in the README and the manual, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats
from sklearn.datasets import load_digits

ROOT = Path(__file__).parent.parent
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
ROUNDED = re.compile(r"(\.\d{3})\d+")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE_BLOCK.search(page.read_text("utf-8"))
]


def run(script, folder, *arguments):
    command = [sys.executable, script, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(CODE_BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    printed = run(script, tmp_path)
    if page.name == "README.md":
        shown = re.search(r"```text\n\.\.\.\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1]
        assert ROUNDED.sub(r"\1", printed).endswith(ROUNDED.sub(r"\1", shown))


def test_the_digits_are_learned(tmp_path):
    lines = run("-m", tmp_path, "brickutils", "demo").splitlines()
    assert lines[0] == f"Running {ROOT / 'examples/digits.py'}"
    assert re.fullmatch(r"test accuracy: 0\.9[5-9]\d\d", lines[-1])
    assert any(line.startswith("  /mlp/linear_2/W_norm: ") for line in lines)


def test_the_run_that_blows_up_names_its_layer(tmp_path):
    printed = run(ROOT / "examples/debug_nan.py", tmp_path, ".")
    assert "/unitlength: TrueDiv gave NaN in the forward pass." in printed
    assert "/unitlength" in (tmp_path / "report.html").read_text("utf-8")


def test_the_reversal_of_words_runs(tmp_path):
    lines = run(ROOT / "examples/reverse_words.py", tmp_path, "--quick").splitlines()
    assert re.fullmatch(r"test accuracy: [01]\.\d{4}", lines[-1])
    assert (tmp_path / "alignment.png").read_bytes().startswith(b"\x89PNG")


def test_the_waiting_times_give_the_exact_posterior(tmp_path):
    printed = run(ROOT / "examples/waiting_times.py", tmp_path)
    fitted, exact = (map(float, x) for x in re.findall(r"rate: (\S+) \+- (\S+)", printed))
    assert list(fitted) == pytest.approx(list(exact), abs=0.02)


def test_the_autoencoder_beats_independent_pixels(tmp_path):
    printed = run(ROOT / "examples/vae.py", tmp_path, "--steps", "400")
    ink = (load_digits().data > 7).mean(axis=0)
    baseline = -stats.bernoulli(ink).entropy().sum()
    assert float(re.search(r"held-out ELBO per image: (\S+)", printed)[1]) > baseline + 3
    assert (tmp_path / "vae.png").read_bytes().startswith(b"\x89PNG")

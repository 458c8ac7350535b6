"""The examples learn, and draw what they say. A digit that is guessed is right one time in ten."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from brickutils.data import Digits
from tests.examples.running import ROOT, run

EXAMPLES = ROOT / "examples"


def accuracy(printed):
    return float(re.fullmatch(r"test accuracy: (\d\.\d{4})", printed.splitlines()[-1])[1])


def test_the_digits_are_learned(tmp_path):
    printed = run(tmp_path, "-m", "brickutils", "demo")
    assert printed.startswith(f"Running {EXAMPLES / 'digits.py'}\n")
    assert 0.97 < accuracy(printed) < 1
    assert "\n  /mlp/linear_2/W_norm: " in printed


def test_lenet_learns_the_digits(tmp_path):
    assert 0.93 < accuracy(run(tmp_path, EXAMPLES / "lenet.py", "--quick")) < 1


def test_the_glimpses_learn_and_are_drawn(tmp_path):
    printed = run(tmp_path, "-W", "error", EXAMPLES / "glimpses.py", "--quick")
    assert 0.7 < accuracy(printed) < 1
    assert "/looker/memory/W (96, 96)" in printed.splitlines()
    assert "\n  /looker/mover/W_norm: " in printed
    with Image.open(tmp_path / "glimpses.png") as picture:
        first_canvas = picture.crop((18, 18, 158, 158))
        colours = {colour for _, colour in first_canvas.getcolors(140 * 140)}
    assert (0xE8, 0x59, 0x0C) in colours, "the last window is not outlined"


def test_words_are_reversed(tmp_path):
    assert accuracy(run(tmp_path, EXAMPLES / "reverse_words.py", "--quick")) > 0.8
    assert (tmp_path / "alignment.png").read_bytes().startswith(b"\x89PNG")


def test_the_run_that_blows_up_prints_what_the_manual_quotes(tmp_path):
    printed = run(tmp_path, EXAMPLES / "debug_nan.py").replace(f"{ROOT}/", "")
    assert "/unitlength: TrueDiv gave NaN in the forward pass." in printed
    page = (ROOT / "docs/debugging.md").read_text("utf-8")
    blocks = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert sum("/unitlength" in block and block in printed for block in blocks) == 2
    assert "/unitlength" in (tmp_path / "debug_nan_run/report.html").read_text("utf-8")


def test_the_waiting_times_give_the_exact_posterior(tmp_path):
    printed = run(tmp_path, EXAMPLES / "waiting_times.py")
    fitted, exact = (map(float, x) for x in re.findall(r"rate: (\S+) \+- (\S+)", printed))
    assert list(fitted) == pytest.approx(list(exact), abs=0.02)


def test_the_autoencoder_beats_independent_pixels(tmp_path):
    printed = run(tmp_path, EXAMPLES / "vae.py", "--steps", "400")
    ink = np.mean(Digits("test").features >= 0.5, axis=0)
    baseline = -stats.bernoulli(ink).entropy().sum()
    assert float(re.search(r"held-out ELBO per image: (\S+)", printed)[1]) > baseline + 3
    assert (tmp_path / "vae.png").read_bytes().startswith(b"\x89PNG")

"""examples/gpt2.py on a tiny random model, against what tiny_gpt2.py recorded of transformers."""

import json
import re
import runpy
import sys

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import Resume, config, function, load_parameters
from brickutils.graph import for_inference
from tests.examples import tiny_gpt2
from tests.examples.running import ROOT
from tests.examples.tiny_gpt2 import PROMPT, TOKENS

EXPECTED = json.loads(tiny_gpt2.RECORDED.read_text())


@pytest.fixture
def example(float32, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(str(ROOT / "examples/gpt2.py"))


@pytest.fixture
def run(example, monkeypatch, capsys):
    def run(*arguments):
        # The seeds start again, as in a new process.
        monkeypatch.setattr(config, "default_seed", config.default_seed)
        monkeypatch.setattr(sys, "argv", ["gpt2.py", *map(str, arguments)])
        example["main"]()
        return capsys.readouterr().out

    return run


def test_the_logits_and_the_loss_are_those_of_transformers(example, tmp_path):
    model, tokenizer = example["load"](tiny_gpt2.write(tmp_path, "transformer."))
    text = pt.lmatrix()
    outputs = for_inference([model.readout.apply(model.apply(text.T)), model.cost(text)])
    logits, loss = function([text], outputs)([tokenizer.encode(PROMPT).ids])
    np.testing.assert_allclose(logits[:, 0], EXPECTED["logits"], atol=1e-4)
    assert loss == pytest.approx(EXPECTED["loss"], abs=1e-4)


def test_it_shows_a_head_and_then_the_continuation(run, tmp_path):
    folder = tiny_gpt2.write(tmp_path)
    printed = run(folder, "--prompt", PROMPT, "--tokens", TOKENS, "--block", 1, "--head", 1)
    assert printed.endswith(f"\n{EXPECTED['text']}\n")
    weights = np.array(EXPECTED["last_weights_of_the_last_head"])
    assert printed.startswith("/gpt2/block_1/attention/weights, head 1:\n")
    assert f"'g' gives {weights.max():4.0%} to {PROMPT[weights.argmax()]!r}\n\n" in printed


def test_fine_tuning_learns_and_goes_on_after_a_kill(run, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def save_and_die(self, path, save=Resume.save):
        if self.main_loop.status["iterations_done"] > 2:
            raise Killed
        save(self, path)

    (tmp_path / "text").write_text("a big fog hid a bad omen " * 4)
    command = [tiny_gpt2.write(tmp_path, n_layer=1), "--tokens", 0, "--fine-tune", "text"]
    command += ["--length", 8, "--learning-rate", 0.02, "--save-every", 2, "--epochs", 2]
    first, last = re.findall(r"train_loss ([\d.]+)", run(*command, "--checkpoint", "whole.tar"))
    assert float(last) < 0.9 * float(first)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Resume, "save", save_and_die)
        run(*command)
    assert "Going on after" in run(*command)
    (resumed,) = tmp_path.glob("gpt2-*.tar")
    np.testing.assert_equal(dict(load_parameters(resumed)), dict(load_parameters("whole.tar")))


def test_what_it_cannot_do_is_said(run, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"lacks config\.json and model\.safetensors and"):
        run(tmp_path)
    with pytest.raises(SystemExit, match=r"not GPT-2 as it was published.*'relu'"):
        run(tiny_gpt2.write(tmp_path, activation_function="relu"))
    with pytest.raises(SystemExit):
        run(tiny_gpt2.write(tmp_path), "--prompt", PROMPT, "--tokens", 17)
    assert "24 positions, too few for a prompt of 9 tokens" in capsys.readouterr().err

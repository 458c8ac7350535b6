"""examples/resnet.py on a tiny random model, whose logits were recorded from timm."""

import json
import re
import runpy

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from brickutils import load_parameters
from tests.examples.running import ROOT
from tests.interchange.onnx_export.runtime import session_of

TINY = ROOT / "tests/examples/tiny_resnet"
CONFIG = json.loads((TINY / "config.json").read_text("utf-8"))
EXAMPLE = runpy.run_path(str(ROOT / "examples/resnet.py"))


@pytest.fixture
def run(monkeypatch, capsys, float32):
    def printed(*arguments):
        monkeypatch.setattr("sys.argv", ["resnet.py", *map(str, arguments)])
        EXAMPLE["main"]()
        return capsys.readouterr().out

    return printed


def logits_in(printed):
    return [float(x) for _, x in sorted(re.findall(r"class (\w+): logit (\S+)", printed))]


def test_the_logits_are_timms(run):
    printed = run(TINY, "--image", TINY / "picture.png")
    assert logits_in(printed) == pytest.approx(CONFIG["recorded_logits"], abs=1e-4)


def test_a_new_head_learns_on_a_frozen_body_and_is_exported(run, tmp_path):
    for name, colour in ("blue", (0, 0, 255)), ("red", (255, 0, 0)):
        (tmp_path / name).mkdir()
        for i in range(5):
            Image.new("RGB", (6, 6), (colour[0], 9 * i, colour[2])).save(
                tmp_path / f"{name}/{i}.png"
            )
    picture, saved, exported = (tmp_path / x for x in ("red/0.png", "run.tar", "model.onnx"))
    options = ["--size", 33, "--epochs", 5, "--batch-size", 2, "--learning-rate", 0.1]
    options += ["--image", picture, "--checkpoint", saved, "--export", exported]
    printed = run(TINY, "--fine-tune", tmp_path, *options)
    assert "held-out accuracy: 1.0000" in printed
    np.testing.assert_array_equal(
        load_parameters(saved)["/resnet/body/bn1.batch_norm_scale"].ravel(),
        load_file(TINY / "model.safetensors")["bn1.weight"],
    )
    preparation = CONFIG["pretrained_cfg"]
    pixels = EXAMPLE["cropped"](EXAMPLE["opened"](picture), 33, preparation)
    images = EXAMPLE["standardized"](np.stack([pixels] * 3), preparation)
    (logits,) = session_of(str(exported)).run(["logits"], {"images": images})
    np.testing.assert_allclose(logits, [logits_in(printed)] * 3, atol=1e-3)


def test_bad_input_is_named(run, tmp_path):
    with pytest.raises(SystemExit, match=r"lacks config\.json and model\.safetensors"):
        run(tmp_path)
    with pytest.raises(SystemExit, match="needs five pictures"):
        run(TINY, "--fine-tune", tmp_path)
    with pytest.raises(SystemExit, match=r"config\.json cannot be read as a picture"):
        run(TINY, "--image", TINY / "config.json")

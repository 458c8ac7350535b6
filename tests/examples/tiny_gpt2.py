"""A tiny random GPT-2 in a folder. As a script, this records what transformers makes of it."""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models

RECORDED = Path(__file__).with_name("tiny_gpt2.json")
LETTERS, PROMPT, TOKENS = "abcdefghijklmno ", "a big fog", 12
CONFIG = {"model_type": "gpt2", "vocab_size": 17, "n_positions": 24, "n_embd": 8, "n_head": 2}
CONFIG |= {"n_layer": 2, "bos_token_id": 16, "eos_token_id": 16}
SHAPES = {"ln_1": [8], "attn.c_attn": [8, 24], "attn.c_proj": [8, 8], "ln_2": [8]}
SHAPES |= {"mlp.c_fc": [8, 32], "mlp.c_proj": [32, 8]}


def write(folder, prefix="", **settings):
    config = CONFIG | settings
    shapes = {"wte.weight": [17, 8], "wpe.weight": [24, 8], "ln_f.weight": [8], "ln_f.bias": [8]}
    for i in range(config["n_layer"]):
        for name, shape in SHAPES.items():
            shapes |= {f"h.{i}.{name}.weight": shape, f"h.{i}.{name}.bias": shape[-1:]}
    rng, arrays = np.random.RandomState(0), {}
    for name, shape in shapes.items():
        mean = "ln_" in name and "weight" in name
        spread = 0.3 if "ln_" in name or "bias" in name else 2 if "wpe" in name else 0.6
        arrays[prefix + name] = rng.normal(mean, spread, shape).astype("float32")
    arrays[f"{prefix}h.0.attn.bias"] = np.tri(24, dtype="float32")[None, None]
    tokenizer = Tokenizer(models.BPE({x: i for i, x in enumerate([*LETTERS, "<end>"])}, []))
    tokenizer.decoder = decoders.Fuse()
    folder.mkdir(exist_ok=True)
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def record():
    import torch
    from transformers import GPT2LMHeadModel

    with tempfile.TemporaryDirectory() as folder:
        model = GPT2LMHeadModel.from_pretrained(write(Path(folder)), attn_implementation="eager")
    prompt = torch.tensor([[LETTERS.index(x) for x in PROMPT]])
    result = model(prompt, labels=prompt, output_attentions=True)
    (tokens,) = model.generate(prompt, do_sample=False, max_new_tokens=TOKENS)
    found = {
        "text": "".join(LETTERS[i] for i in tokens if i < len(LETTERS)),
        "logits": result.logits[0].double().round(decimals=6).tolist(),
        "loss": result.loss.item(),
        "last_weights_of_the_last_head": result.attentions[1][0, 1, -1].tolist(),
    }
    RECORDED.write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    record()

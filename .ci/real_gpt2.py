"""Hold examples/gpt2.py, on the real distilgpt2, to what the transformers library gave.

With --record, which needs torch and transformers, this writes distilgpt2.json instead.
"""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[1] / "examples/gpt2.py"
RECORDED = Path(__file__).with_name("distilgpt2.json")
NAME = "distilbert/distilgpt2"
PROMPT = "In 1969, the astronauts of Apollo 11"
TOKENS = 20
# So many logits of each position are left out for one that is kept.
STRIDE = 5000


def record():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(NAME)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    (tokens,) = model.generate(**prompt, do_sample=False, max_new_tokens=TOKENS)
    logits = model(**prompt).logits[0, :, ::STRIDE].double().round(decimals=5)
    found = {"text": tokenizer.decode(tokens), "logits": logits.tolist()}
    RECORDED.write_text(json.dumps(found) + "\n", "utf-8")


def check():
    import pytensor.tensor as pt

    from brickutils import function
    from brickutils.graph import for_inference

    expected = json.loads(RECORDED.read_text("utf-8"))
    command = [sys.executable, EXAMPLE, NAME, "--prompt", PROMPT, "--tokens", str(TOKENS)]
    printed = subprocess.check_output(command, text=True)
    print(printed)
    if not printed.endswith(f"\n{expected['text']}\n"):
        sys.exit(f"The continuation should have been:\n{expected['text']}")

    model, tokenizer = runpy.run_path(str(EXAMPLE))["load"](NAME)
    tokens = pt.lmatrix("tokens")
    compute = function([tokens], for_inference(model.readout.apply(model.apply(tokens))))
    logits = compute(np.array(tokenizer.encode(PROMPT).ids)[:, None])
    np.testing.assert_allclose(logits[:, 0, ::STRIDE], expected["logits"], rtol=0, atol=1e-3)
    print("The continuation and the logits are those of transformers.")


if __name__ == "__main__":
    record() if sys.argv[1:] == ["--record"] else check()

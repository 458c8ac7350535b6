"""Continue a text with GPT-2, built from bricks, on the weights that were published for PyTorch.

    python examples/gpt2.py distilbert/distilgpt2 --prompt "The old bridge" --tokens 20
    python examples/gpt2.py distilbert/distilgpt2 --prompt "The old bridge" --fine-tune book.txt

NAME is a model on the Hugging Face hub, such as openai-community/gpt2, or a folder with
config.json, model.safetensors and tokenizer.json.
This needs, run in your clone: pip install ".[pretrained]"
"""

import argparse
import hashlib
import json
import sys
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt

from brickutils import Resume, fit, function
from brickutils.algorithms import AdamW
from brickutils.bricks import (
    GELU,
    Dropout,
    Initializable,
    KeyValueCache,
    LayerNormalization,
    Linear,
    LookupTable,
    Softmax,
    TransformerBlock,
    application,
)
from brickutils.debug import probe
from brickutils.graph import for_inference
from brickutils.interchange import load_pytorch

try:
    import huggingface_hub
    import tokenizers
except ModuleNotFoundError as error:
    sys.exit(f'This needs {error.name}. In your clone, run: pip install ".[pretrained]"')

FILES = ("config.json", "model.safetensors", "tokenizer.json")
# The settings that the model below takes for granted.
ASSUMED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
RENAME = {
    "wte": "/gpt2/tokens",
    "wpe": "/gpt2/positions",
    "lm_head": "/gpt2/readout",
    "ln_f": "/gpt2/norm",
    "h.*.ln_1": "/gpt2/block_*/attention_norm",
    "h.*.attn.c_attn": [f"/gpt2/block_*/attention/{x}" for x in ("query", "key", "value")],
    "h.*.attn.c_proj": "/gpt2/block_*/attention/projection",
    "h.*.ln_2": "/gpt2/block_*/mlp_norm",
    "h.*.mlp.c_fc": "/gpt2/block_*/mlp/linear_0",
    "h.*.mlp.c_proj": "/gpt2/block_*/mlp/linear_1",
}
RENAME |= {f"transformer.{name}": path for name, path in RENAME.items()}


class GPT2(Initializable):
    """Turns tokens, as (time, batch), into states, of which ``readout`` makes logits."""

    def __init__(self, config):
        dim, epsilon = config["n_embd"], config.get("layer_norm_epsilon", 1e-5)
        self.tokens = LookupTable(config["vocab_size"], dim, name="tokens")
        self.positions = LookupTable(config["n_positions"], dim, name="positions")
        self.dropout = Dropout(config.get("embd_pdrop", 0.1))
        self.blocks = [
            TransformerBlock(
                dim,
                config["n_head"],
                config.get("n_inner"),
                causal=True,
                norm=LayerNormalization(epsilon=epsilon),
                activation=GELU(approximate=True),
                dropout=config.get("resid_pdrop", 0.1),
                name=f"block_{i}",
            )
            for i in range(config["n_layer"])
        ]
        self.norm = LayerNormalization(dim, epsilon, name="norm")
        self.readout = Linear(dim, config["vocab_size"], use_bias=False, name="readout")
        self.softmax = Softmax()
        self.end_of_text = config.get("eos_token_id")
        children = [self.tokens, self.positions, self.dropout, *self.blocks, self.norm]
        super().__init__(children=[*children, self.readout, self.softmax])

    def _allocate(self):
        self.readout.parameters[0] = self.tokens.W.T

    @application(inputs=["tokens"], outputs=["states"])
    def apply(self, tokens, cache=None):
        steps = pt.arange(tokens.shape[0]) if cache is None else cache.positions(tokens)
        states = self.tokens.apply(tokens) + self.positions.apply(steps)[:, None]
        states = self.dropout.apply(states)
        for block in self.blocks:
            states = block.apply(states, cache=cache)
        return self.norm.apply(states)

    @application(inputs=["text"], outputs=["cost"])
    def cost(self, text):
        """Give the mean cross-entropy of each next token. A row of ``text`` is one example."""
        logits = self.readout.apply(self.apply(text.T[:-1]))
        return self.softmax.categorical_cross_entropy(text.T[1:], logits).mean()


def files_of(name):
    """Return the paths of FILES, in the folder ``name`` or else from the hub."""
    if Path(name).is_dir():
        if absent := [file for file in FILES if not Path(name, file).is_file()]:
            sys.exit(f"The folder {name} lacks {' and '.join(absent)}.")
        return [Path(name, file) for file in FILES]
    try:
        return [Path(huggingface_hub.hf_hub_download(name, file)) for file in FILES]
    except (OSError, ValueError) as error:
        sys.exit(f"{name} is no folder, and could not be fetched from the hub: {error}")


def load(name):
    """Return the model with its weights, and its tokenizer."""
    settings, weights, vocabulary = files_of(name)
    config = json.loads(settings.read_text("utf-8"))
    if other := {key: config[key] for key, x in ASSUMED.items() if config.get(key, x) != x}:
        sys.exit(f"{name} is not GPT-2 as it was published: {settings} has {other}.")
    pytensor.config.floatX = "float32"
    model = GPT2(config)
    masks = ["**.attn.bias", "**.attn.masked_bias"]
    load_pytorch(model, weights, RENAME, skip=masks, transposed="**.h")
    # A limit that was saved with the tokenizer would cut the text short.
    whole = json.loads(vocabulary.read_text("utf-8")) | {"truncation": None, "padding": None}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(whole))
    # From version 1 of the library on, it has to be compiled.
    return model, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def greedy(model):
    """Return a generator function, from a prompt to the likeliest next token, again and again."""
    tokens, cache = pt.lmatrix("tokens"), KeyValueCache(model.positions.length)
    logits = for_inference(model.readout.apply(model.apply(tokens, cache)[-1]))
    step = function([tokens], logits.argmax(axis=1, keepdims=True))

    def continuation(prompt, count):
        cache.reset()
        new = np.array(prompt)[:, None]
        for _ in range(count):
            new = step(new)
            yield new.item()

    return continuation


def fine_tune(model, tokenizer, options):
    try:
        ids = tokenizer.encode(options.fine_tune.read_text("utf-8")).ids
    except (OSError, UnicodeError) as error:
        sys.exit(f"{options.fine_tune} cannot be read as text in UTF-8: {error}")
    if len(ids) < 2:
        sys.exit(f"{options.fine_tune} has {len(ids)} tokens, and so nothing to predict.")
    length = min(options.length, model.positions.length, len(ids) - 1)
    # The last window reaches back, so that the end of the text is not left out.
    starts = [*range(0, len(ids) - 1 - length, length), len(ids) - 1 - length]
    windows = np.array([ids[start : start + length + 1] for start in starts])

    # Named by what it comes from, so that another model or text does not resume from this one.
    origin = hashlib.sha256(windows.tobytes())
    origin.update(model.tokens.W.get_value(borrow=True))
    origin.update(repr((options.name, options.batch_size, options.learning_rate)).encode())
    checkpoint = options.checkpoint or f"gpt2-{origin.hexdigest()[:8]}.tar"
    print(f"Fine-tuning on {len(ids)} tokens. If this is killed, it goes on from {checkpoint}.")
    fit(
        model.cost(pt.lmatrix("text")).copy("loss"),
        {"text": windows},
        epochs=options.epochs,
        batch_size=options.batch_size,
        step_rule=AdamW(options.learning_rate),
        # As checkpoint= would, but within a long epoch too.
        extensions=[Resume(checkpoint, every_n_batches=options.save_every)],
    )


def show_head(model, prompt, tokenizer, block, head):
    """Print where one head looks from the last tokens of the prompt."""
    path = f"/gpt2/block_{block}/attention/weights"
    states = for_inference(model.apply(pt.lmatrix("tokens")))
    weights = probe(states, {"tokens": np.array(prompt)[:, None]}, path)[path][0, head]
    words = [tokenizer.decode([token], skip_special_tokens=False) for token in prompt]
    print(f"{path}, head {head}:")
    for word, row in list(zip(words, weights, strict=True))[-8:]:
        print(f"  {word!r:>16} gives {row.max():4.0%} to {words[row.argmax()]!r}")


def at_least(lowest):
    def whole_number(text):
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"give {lowest} or more")
        return int(text)

    return whole_number


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("name", metavar="NAME", help="a model on the hub, or a folder")
    add("--prompt", default="", metavar="TEXT", help="the text to continue")
    add("--tokens", type=at_least(0), default=20, metavar="N", help="the most tokens to add")
    add("--block", type=at_least(0), default=0, help="the block whose attention is shown")
    add("--head", type=at_least(0), default=0, help="the head that is shown")
    add("--fine-tune", type=Path, metavar="FILE", help="a text to train on first")
    add("--epochs", type=at_least(1), default=3)
    add("--batch-size", type=at_least(1), default=4)
    add("--length", type=at_least(1), default=64, help="the tokens of one example")
    add("--learning-rate", type=float, default=5e-5)
    add("--checkpoint", metavar="FILE", help="by default a file in the working directory")
    add("--save-every", type=at_least(1), default=50, metavar="BATCHES")
    options = parser.parse_args()

    model, tokenizer = load(options.name)
    given = tokenizer.encode(options.prompt).ids
    # A text begins where another has ended.
    prompt = given or [model.end_of_text]
    if prompt == [None]:
        parser.error("this model has no token to start from, so give a --prompt")
    if len(prompt) + max(options.tokens - 1, 0) > model.positions.length:
        parser.error(
            f"the model has {model.positions.length} positions, too few for a prompt of "
            f"{len(prompt)} tokens and {options.tokens} more"
        )
    if options.block >= len(model.blocks) or options.head >= model.blocks[0].num_heads:
        parser.error(
            f"the model has {len(model.blocks)} blocks of {model.blocks[0].num_heads} heads, "
            "which count from 0"
        )
    if options.fine_tune:
        fine_tune(model, tokenizer, options)
    show_head(model, prompt, tokenizer, options.block, options.head)
    added = greedy(model)(prompt, options.tokens) if options.tokens else []
    added = takewhile(lambda token: token != model.end_of_text, added)
    print(f"\n{tokenizer.decode([*given, *added], skip_special_tokens=False)}")


if __name__ == "__main__":
    main()

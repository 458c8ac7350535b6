"""GPT-2 in plain eager PyTorch, which spares it the time and memory of the transformers library.

As in examples/gpt2.py, the attention's weights have no dropout.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional


class GPT2:
    def __init__(self, name: str) -> None:
        self.config = json.loads(Path(hf_hub_download(name, "config.json")).read_text("utf-8"))
        # Cloned, as the file's own tensors need not be aligned in memory.
        self.weights = {
            key.removeprefix("transformer."): value.clone().requires_grad_()
            for key, value in load_file(hf_hub_download(name, "model.safetensors")).items()
            if not key.endswith(".attn.bias")
        }

    def pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.pair(name)
        return torch.addmm(bias, x.flatten(0, 1), weight).unflatten(0, x.shape[:2])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.pair(name))

    def states(
        self, tokens: torch.Tensor, cache: torch.Tensor | None = None, start: int = 0
    ) -> torch.Tensor:
        def dropped(x: torch.Tensor) -> torch.Tensor:
            return functional.dropout(x, 0.1) if cache is None else x

        end = start + tokens.shape[1]
        h = functional.embedding(tokens, self.weights["wte.weight"])
        h = dropped(h + self.weights["wpe.weight"][start:end])
        for i in range(self.config["n_layer"]):
            joint = self.linear(f"h.{i}.attn.c_attn", self.norm(f"h.{i}.ln_1", h))
            heads = joint.unflatten(2, (3, self.config["n_head"], -1)).permute(2, 0, 3, 1, 4)
            if cache is not None:
                cache[i, ..., start:end, :] = heads[1:]
                heads = heads[0], *cache[i, ..., :end, :]
            attended = functional.scaled_dot_product_attention(*heads, is_causal=not start)
            h = h + dropped(self.linear(f"h.{i}.attn.c_proj", attended.transpose(1, 2).flatten(2)))
            hidden = self.linear(f"h.{i}.mlp.c_fc", self.norm(f"h.{i}.ln_2", h))
            hidden = functional.gelu(hidden, approximate="tanh")
            h = h + dropped(self.linear(f"h.{i}.mlp.c_proj", hidden))
        return self.norm("ln_f", h)

    def cost(self, texts: torch.Tensor) -> torch.Tensor:
        logits = functional.linear(self.states(texts[:, :-1]), self.weights["wte.weight"])
        return functional.cross_entropy(logits.flatten(0, 1), texts[:, 1:].flatten())

    @torch.inference_mode()
    def continuation(self, prompt: list[int], count: int) -> Iterator[int]:
        layers, heads, dim = (self.config[key] for key in ("n_layer", "n_head", "n_embd"))
        cache = torch.empty(layers, 2, 1, heads, len(prompt) + count, dim // heads)
        new, start = torch.tensor([prompt]), 0
        for _ in range(count):
            last = self.states(new, cache, start)[:, -1]
            start += new.shape[1]
            new = functional.linear(last, self.weights["wte.weight"]).argmax(1, keepdim=True)
            yield new.item()

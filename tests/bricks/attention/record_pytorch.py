"""Writes pytorch.npz beside this file. It needs torch and transformers."""

from pathlib import Path

import numpy as np

KINDS = [("pre", True, "gelu"), ("post", False, "relu"), ("rms", True, "gelu")]


def main():
    import torch
    from transformers import LlamaConfig
    from transformers.models.gptj import modeling_gptj as gptj
    from transformers.models.llama import modeling_llama as llama

    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    x = torch.randn(5, 2, 8, requires_grad=True)
    mask = torch.tensor([[1, 1], [1, 1], [1, 0], [1, 1], [1, 0]])
    found = {"x": x, "mask": mask}

    for name, first, activation in KINDS:
        layer = torch.nn.TransformerEncoderLayer(8, 2, 6, 0.0, activation, norm_first=first)
        if name == "rms":
            layer.norm1, layer.norm2 = torch.nn.RMSNorm(8, 1e-6), torch.nn.RMSNorm(8, 1e-6)
        for key, parameter in layer.named_parameters():
            found[f"{name}.{key}"] = torch.nn.init.normal_(parameter, std=0.5)
        later = torch.ones(5, 5, dtype=torch.bool).triu(1) if first else None
        found[f"{name}.output"] = y = layer(x, later, mask.T == 0)
        (found[f"{name}.gradient"],) = torch.autograd.grad(y.sin().sum(), x)

    heads = x.unflatten(2, (2, 4)).transpose(0, 1)
    angles = llama.LlamaRotaryEmbedding(LlamaConfig(head_dim=4))(x, torch.arange(5)[None])
    halves = llama.apply_rotary_pos_emb(heads, heads, *angles, unsqueeze_dim=2)[0]
    angles = gptj.create_sinusoidal_positions(5, 4)[None].chunk(2, -1)
    pairs = gptj.apply_rotary_pos_emb(heads, *angles)
    found["llama"], found["gptj"] = (y.transpose(0, 1).flatten(2) for y in (halves, pairs))

    arrays = {key: value.detach().numpy() for key, value in found.items()}
    np.savez_compressed(Path(__file__).with_name("pytorch.npz"), **arrays)


if __name__ == "__main__":
    main()

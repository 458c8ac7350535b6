"""Writes recorded.safetensors: small modules of PyTorch's, each with an input and its output."""

from pathlib import Path


def main():
    import torch
    from safetensors.torch import save_file
    from torch import nn

    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    sequence = (4, 2, 6)
    modules = {
        "linear": (nn.Linear(3, 3), (2, 3)),
        "layer_norm": (nn.LayerNorm(3), (2, 3)),
        "batch_norm": (nn.BatchNorm1d(3), (2, 3)),
        "spatial_norm": (nn.BatchNorm2d(3, eps=1e-4), (2, 3, 2, 2)),
        "conv": (nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (2, 3), groups=2), (2, 4, 6, 5)),
        "conv3d": (nn.Conv3d(2, 2, 2), (1, 2, 3, 3, 3)),
        "transposed": (nn.ConvTranspose2d(2, 2, 3), (1, 2, 2, 3)),
        "grouped_transposed": (
            nn.ConvTranspose2d(4, 6, (3, 2), 2, 1, 1, 2, dilation=2),
            (1, 4, 3, 3),
        ),
        "attention": (nn.MultiheadAttention(6, 2), sequence),
        "cross_attention": (nn.MultiheadAttention(6, 2, kdim=4, vdim=4), sequence),
        "rnn": (nn.RNN(6, 3), sequence),
        "lstm": (nn.LSTM(6, 3, num_layers=2), sequence),
        "gru": (nn.GRU(6, 3), sequence),
        "embedding": (nn.Embedding(5, 3), None),
    }

    recorded = {}
    for name, (module, shape) in modules.items():
        state = module.eval().state_dict()
        for key, value in state.items():
            if value.is_floating_point():
                value.uniform_(*((1e-4, 1e-2) if key == "running_var" else (-1, 1)))
        x = torch.tensor([[4, 0], [1, 1]]) if shape is None else torch.randn(shape)
        attended = [x[..., : module.kdim]] * 2 if "attention" in name else []
        y = module(x, *attended)
        state |= {"input": x, "output": y[0] if isinstance(y, tuple) else y}
        recorded |= {f"{name}:{key}": value.detach().contiguous() for key, value in state.items()}
    save_file(recorded, Path(__file__).with_name("recorded.safetensors"))


if __name__ == "__main__":
    main()

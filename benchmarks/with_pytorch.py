"""One workload in eager PyTorch: ``python with_pytorch.py NAME``.

Batches are cut from tensors in memory, which is faster than a DataLoader.
"""

import functools
import os
import sys

import torch
from torch import nn
from workloads import BLOCKS, BY_SGD, CLASSES, MODELS, Clock, operands, time_calls


class LastState(nn.Module):
    """``nn.LSTM`` holds the Linear 64-1024 too. It has no peepholes, so it does a little less."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.top = nn.LSTM(64, 256, batch_first=True), nn.Linear(256, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.top(self.lstm(x)[0][:, -1])


def mlp(activation: type[nn.Module], *dims: int) -> list[nn.Module]:
    layers = [(nn.Linear(dims[i], dims[i + 1]), activation()) for i in range(len(dims) - 1)]
    return [*(part for layer in layers for part in layer), nn.Linear(dims[-1], CLASSES)]


def lenet() -> list[nn.Module]:
    first = nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)
    return [*first, *second, nn.Flatten(), *mlp(nn.ReLU, 800, 500)]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.joint, self.projection = (
            nn.LayerNorm(128),
            nn.Linear(128, 384),
            nn.Linear(128, 128),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128)
        )

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        heads = self.joint(self.norm(h)).unflatten(2, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        h = h + self.projection(attended.transpose(1, 2).flatten(2))
        return h + self.mlp(h)


class Embedded(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.symbols, self.positions = nn.Embedding(256, 128), nn.Embedding(64, 128)

    def forward(self, symbols: torch.Tensor) -> torch.Tensor:
        return self.symbols(symbols) + self.positions(torch.arange(symbols.shape[1]))


class Stage(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        layers = [
            nn.Sequential(
                nn.Conv2d(n, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()
            )
            for n in (before, after, after)
        ]
        self.first, self.rest = layers[0], nn.Sequential(*layers[1:])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        return nn.functional.max_pool2d(x + self.rest(x), 2)


class Decoder(nn.Module):
    """Whatever needs no earlier step is computed for all steps at once."""

    def __init__(self) -> None:
        super().__init__()
        self.feedback, self.cell = nn.Embedding(100, 128), nn.GRUCell(256, 128)
        self.keys, self.query = nn.Linear(128, 128), nn.Linear(128, 128, bias=False)
        self.energy, self.readout = nn.Linear(128, 1, bias=False), nn.Linear(256, 100)
        self.first = nn.Parameter(torch.zeros(128))

    def forward(self, attended: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        keys, state, sources = self.keys(attended), self.first.expand(len(attended), -1), []
        for fed in self.feedback(targets).unbind(1):
            weights = self.energy(torch.tanh(keys + self.query(state)[:, None])).softmax(1)
            glimpse = (weights.mT @ attended)[:, 0]
            sources.append(torch.cat([state, glimpse], 1))
            state = self.cell(torch.cat([fed, glimpse], 1), state)
        return self.readout(torch.stack(sources, 1))


class Mean(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(1)


LAYERS = {
    "tiny": lambda: mlp(nn.Tanh, 8, 16),
    "small": lambda: mlp(nn.Tanh, 784, 100),
    "wide": lambda: mlp(nn.ReLU, 784, 1024, 1024),
    "lstm": lambda: [LastState()],
    "lenet": lenet,
    "gpt": lambda: [
        Embedded(),
        *(Block() for _ in range(BLOCKS)),
        nn.LayerNorm(128),
        nn.Linear(128, 256),
    ],
    "resnet": lambda: [
        Stage(3, 16),
        Stage(16, 32),
        Stage(32, 64),
        nn.Flatten(),
        *mlp(nn.ReLU, 1024),
    ],
    "embedding": lambda: [nn.Embedding(200_000, 64, sparse=True), Mean(), *mlp(nn.ReLU, 64)],
}


def train(name: str) -> None:
    workload, model = (
        MODELS[name],
        Decoder() if name == "decoder" else nn.Sequential(*LAYERS[name]()),
    )
    features, targets = map(torch.from_numpy, workload.data())
    kind = torch.optim.SGD if name in BY_SGD else functools.partial(torch.optim.Adam, fused=True)
    optimizer, clock = kind(model.parameters(), lr=0.001), Clock(workload.batches)
    forward = torch.compile(model) if os.environ.get("BENCH_COMPILE") else model
    while True:
        for rows in torch.randperm(len(features)).split(workload.batch_size):
            optimizer.zero_grad()
            x, y = features[rows], targets[rows]
            logits = forward(x, y) if name == "decoder" else forward(x)
            logits, y = (logits.flatten(0, 1), y.flatten()) if workload.label else (logits, y)
            nn.functional.cross_entropy(logits, y).backward()
            optimizer.step()
            clock.after_first_step()
        if clock.after_epoch():
            return clock.report()


def contract(name: str) -> None:
    a, b = map(torch.from_numpy, operands(name))
    time_calls(lambda: torch.einsum("bij,bjk->bik", a, b), name)


if __name__ == "__main__":
    (train if sys.argv[1] in MODELS else contract)(sys.argv[1])

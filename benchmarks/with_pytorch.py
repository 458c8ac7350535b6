"""One workload in eager PyTorch: ``python with_pytorch.py NAME``.

Batches are cut from tensors in memory, which is faster than a DataLoader.
"""

import sys

import torch
from torch import nn
from workloads import CLASSES, MODELS, Clock, operands, time_calls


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


LAYERS = {
    "tiny": lambda: mlp(nn.Tanh, 8, 16),
    "small": lambda: mlp(nn.Tanh, 784, 100),
    "wide": lambda: mlp(nn.ReLU, 784, 1024, 1024),
    "lstm": lambda: [LastState()],
    "lenet": lenet,
}


def train(name: str) -> None:
    workload, model = MODELS[name], nn.Sequential(*LAYERS[name]())
    features, targets = map(torch.from_numpy, workload.data())
    kind = torch.optim.SGD if name in ("tiny", "small") else torch.optim.Adam
    optimizer, clock = kind(model.parameters(), lr=0.001), Clock(workload.batches)
    while True:
        for rows in torch.randperm(len(features)).split(workload.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(features[rows]), targets[rows]).backward()
            optimizer.step()
            clock.after_first_step()
        if clock.after_epoch():
            return clock.report()


def contract(name: str) -> None:
    a, b = map(torch.from_numpy, operands(name))
    time_calls(lambda: torch.einsum("bij,bjk->bik", a, b), name)


if __name__ == "__main__":
    (train if sys.argv[1] in MODELS else contract)(sys.argv[1])

"""Fine-tuning ResNet-18 beside eager PyTorch, in float32 on all cores.

Ours is examples/resnet.py. The method is that of against_pytorch.py. A step takes 16 pictures of
224 by 224 pixels, with Adam and a new head for 10 classes. The body is frozen, or trained too.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
from against_pytorch import ratio, run
from workloads import Clock

EXAMPLE = Path(__file__).parents[1] / "examples/resnet.py"
NAME, BATCH, CLASSES, RATE = "timm/resnet18.a1_in1k", 16, 10, 1e-4
IMAGES = np.random.default_rng(0).standard_normal((BATCH, 3, 224, 224), "float32")
LABELS = np.arange(BATCH) % CLASSES
TASKS = {"head": "A new head on a frozen body", "all": "All parameters"}


def ours(task: str) -> None:
    import pytensor.tensor as pt
    from with_brickutils import Timed

    from brickutils import fit
    from brickutils.algorithms import Adam
    from brickutils.bricks import Softmax

    model, _ = runpy.run_path(str(EXAMPLE))["load"](NAME, CLASSES)
    logits, clock = model.apply(pt.tensor4("images")), Clock(1)
    fit(
        Softmax().categorical_cross_entropy(pt.lvector("labels"), logits).mean(),
        {"images": IMAGES, "labels": LABELS},
        epochs=10**9,
        batch_size=BATCH,
        step_rule=Adam(RATE),
        freeze="/resnet/body" if task == "head" else (),
        extensions=[Timed(clock)],
        progress=False,
    )
    clock.report()


def pytorch_body():
    """Return timm's ResNet-18 without its head, in PyTorch's own modules."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch import nn

    def convolution(size, channels, filters, step):
        return nn.Conv2d(channels, filters, size, step, size // 2, bias=False)

    class Block(nn.Module):
        def __init__(self, channels, filters, step):
            super().__init__()
            self.conv1, self.bn1 = convolution(3, channels, filters, step), nn.BatchNorm2d(filters)
            self.conv2, self.bn2 = convolution(3, filters, filters, 1), nn.BatchNorm2d(filters)
            shortcut = convolution(1, channels, filters, step), nn.BatchNorm2d(filters)
            self.downsample = nn.Sequential(*shortcut) if step > 1 else nn.Identity()

        def forward(self, x):
            change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
            return change.add_(self.downsample(x)).relu_()

    body = nn.Sequential()
    body.conv1, body.bn1 = convolution(7, 3, 64, 2), nn.BatchNorm2d(64)
    body.act1, body.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    for i, width in enumerate((64, 128, 256, 512)):
        first = Block(width // 2, width, 2) if i else Block(width, width, 1)
        body.add_module(f"layer{i + 1}", nn.Sequential(first, Block(width, width, 1)))
    state = load_file(hf_hub_download(NAME, "model.safetensors"))
    body.load_state_dict({name: x for name, x in state.items() if not name.startswith("fc.")})
    return body


def pytorch(task: str) -> None:
    import torch

    body, head = pytorch_body(), torch.nn.Linear(512, CLASSES)
    body.train(task == "all").requires_grad_(task == "all")
    trained = [x for part in (body, head) for x in part.parameters() if x.requires_grad]
    optimizer, clock = torch.optim.Adam(trained, RATE, fused=True), Clock(1)
    images, labels = torch.from_numpy(IMAGES), torch.from_numpy(LABELS)
    while True:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(body(images).mean((2, 3))), labels).backward()
        optimizer.step()
        if clock.after_epoch():
            return clock.report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs=2, metavar=("SIDE", "TASK"), help="time one process")
    options = parser.parse_args()
    if options.only:
        side, task = options.only
        return {"ours": ours, "pytorch": pytorch}[side](task)
    print(f"| Fine-tuning {NAME} | A step ÷ PyTorch | Peak memory | Target for both |")
    print(f"|{' --- |' * 4}", flush=True)
    for task, label in TASKS.items():
        results = {"ours": [], "pytorch": []}
        for _ in range(options.rounds):
            for side, found in results.items():
                arguments = "--only", side, task
                found.append(run(Path(__file__).name, *arguments, BRICKUTILS_BACKEND="numba"))
        sides = list(results.values())
        print(
            f"| {label} | {ratio(*sides)} | {ratio(*sides, 'memory')} | At most 1.0 |", flush=True
        )


if __name__ == "__main__":
    main()

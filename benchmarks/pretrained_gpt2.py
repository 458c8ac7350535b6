"""Fine-tuning GPT-2, and sampling from it, beside eager PyTorch, in float32 on all cores.

Ours is examples/gpt2.py. The method is that of against_pytorch.py. A step takes 4 texts of 128
tokens, with dropout and AdamW. A sample is 64 greedy tokens after a prompt of 16, with a cache.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
from against_pytorch import ratio, run
from workloads import Clock

EXAMPLE = Path(__file__).parents[1] / "examples/gpt2.py"
TEXTS = np.random.default_rng(0).integers(50_000, size=(4, 129))
PROMPT, TOKENS, RATE = TEXTS[0, :16].tolist(), 64, 5e-5


def time_sampling(continuation) -> None:
    clock = Clock(TOKENS)
    while not clock.after_epoch():
        list(continuation(PROMPT, TOKENS))
    clock.report()


def ours(name: str, task: str) -> None:
    import pytensor.tensor as pt
    from with_brickutils import Timed

    from brickutils import fit
    from brickutils.algorithms import AdamW

    example = runpy.run_path(str(EXAMPLE))
    model, _ = example["load"](name)
    if task == "sample":
        return time_sampling(example["greedy"](model))
    cost, clock = model.cost(pt.lmatrix("text")), Clock(1)
    settings = {"epochs": 10**9, "batch_size": len(TEXTS), "progress": False}
    fit(cost, {"text": TEXTS}, step_rule=AdamW(RATE), extensions=[Timed(clock)], **settings)
    clock.report()


def pytorch(name: str, task: str) -> None:
    import torch
    from gpt2_in_pytorch import GPT2

    model = GPT2(name)
    if task == "sample":
        return time_sampling(model.continuation)
    optimizer = torch.optim.AdamW(model.weights.values(), RATE, fused=True)
    texts, clock = torch.from_numpy(TEXTS), Clock(1)
    while True:
        optimizer.zero_grad()
        model.cost(texts).backward()
        optimizer.step()
        if clock.after_epoch():
            return clock.report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="distilbert/distilgpt2", help="on the hub")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs=2, metavar=("SIDE", "TASK"), help="time one process")
    options = parser.parse_args()
    if options.only:
        side, task = options.only
        return {"ours": ours, "pytorch": pytorch}[side](options.name, task)

    def timed(task: str) -> list[list[dict]]:
        results = {"ours": [], "pytorch": []}
        for _ in range(options.rounds):
            for side, found in results.items():
                arguments = options.name, "--only", side, task
                found.append(run(Path(__file__).name, *arguments, BRICKUTILS_BACKEND="numba"))
        return list(results.values())

    print(f"| {options.name} | Ours ÷ PyTorch | Target |\n| --- | --- | --- |", flush=True)
    steps = timed("train")
    print(f"| The time of a fine-tuning step | {ratio(*steps)} | At most 1.0 |")
    print(f"| Its peak memory | {ratio(*steps, 'memory')} | At most 1.0 |", flush=True)
    print(f"| Tokens a second | {ratio(*reversed(timed('sample')))} | At least 1.0 |")


if __name__ == "__main__":
    main()

"""What both sides of the comparison with PyTorch share: the data, the clock and the report."""

import json
import os
import resource
import statistics
import sys
import time
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

CLASSES = 10
BY_SGD = ("tiny", "small", "embedding")
BLOCKS = int(os.environ.get("BENCH_BLOCKS", "4"))
FIRST_ONLY = "BENCH_FIRST_ONLY" in os.environ
SECONDS = float(os.environ.get("BENCH_SECONDS", "2"))


@dataclass(frozen=True)
class Workload:
    """A model's data. An epoch has ``batches`` batches of ``batch_size`` shuffled examples."""

    example: tuple[int, ...]
    batch_size: int
    batches: int
    target: float
    # If the features are symbols, how many there are; and the shape and the range of a target.
    symbols: int = 0
    label: tuple[int, ...] = ()
    classes: int = CLASSES

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng, count = np.random.default_rng(0), self.batch_size * self.batches
        shape = count, *self.example
        features = (
            rng.integers(self.symbols, size=shape) if self.symbols else rng.random(shape, "float32")
        )
        return features, rng.integers(self.classes, size=(count, *self.label))


MODELS = {
    "tiny": Workload((8,), 16, 500, target=0.2),
    "small": Workload((784,), 50, 200, target=0.5),
    "wide": Workload((784,), 128, 10, target=0.6),
    "lstm": Workload((50, 64), 32, 5, target=1.0),
    "lenet": Workload((1, 28, 28), 100, 5, target=0.6),
    "gpt": Workload((64,), 16, 5, target=0.8, symbols=256, label=(64,), classes=256),
    "resnet": Workload((3, 32, 32), 32, 5, target=0.85),
    "decoder": Workload((20, 128), 32, 5, target=0.7, label=(20,), classes=100),
    "embedding": Workload((8,), 256, 100, target=0.7, symbols=200_000),
}
# The shapes of both operands of a batched product, and how many products are timed together.
CONTRACTIONS = {
    "crop": ((100, 16, 64), (100, 64, 64), 200),
    "large": ((32, 256, 512), (32, 512, 256), 5),
}


def operands(name: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.random(shape, "float32") for shape in CONTRACTIONS[name][:2]]


def peak_memory() -> int:
    """Return the most that this process has held, in KiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // 1024 if sys.platform == "darwin" else peak


class Clock:
    """Times epochs of ``steps`` steps. The first two are a warm-up."""

    def __init__(self, steps: int) -> None:
        self.steps, self.first_step, self.ends = steps, 0.0, []

    def after_first_step(self) -> None:
        self.first_step = self.first_step or time.time()
        if FIRST_ONLY:
            print(json.dumps({"first": self.first_step}))
            sys.exit()

    def after_epoch(self) -> bool:
        """Return whether there are enough timings."""
        self.ends.append(time.perf_counter())
        return len(self.ends) > 4 and self.ends[-1] - self.ends[1] > SECONDS

    def report(self) -> None:
        epoch = statistics.median(end - start for start, end in pairwise(self.ends[1:]))
        memory = peak_memory()
        print(json.dumps({"step": epoch / self.steps, "first": self.first_step, "memory": memory}))


def time_calls(call, name: str) -> None:
    """Report the time of ``call``, for the contraction ``name``."""
    clock = Clock(CONTRACTIONS[name][2])
    call()
    clock.after_first_step()
    while not clock.after_epoch():
        for _ in range(clock.steps):
            call()
    clock.report()

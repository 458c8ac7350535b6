"""What the checks for NaN add to a healthy step of an MLP 784-100-10, in float32, 50 a batch.

The loops run in one process, epoch by epoch in turn. The result is the ratio of their times.
"""

import statistics
import time

import numpy as np
import pytensor
import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import MLP, Softmax, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.extensions import NanGuard

EXAMPLES, ROUNDS = 50_000, 41


class UncheckedLoop(MainLoop):
    def _new_watch(self):
        return None


def make_loop(rule, *extensions, kind=MainLoop):
    rng = np.random.default_rng(0)
    data = {"x": rng.random((EXAMPLES, 784), "float32"), "y": rng.integers(10, size=EXAMPLES)}
    mlp = MLP([Tanh(), None], [784, 100, 10], weights_init=Glorot(), biases_init=Constant(0))
    mlp.initialize()
    cost = Softmax().categorical_cross_entropy(pt.lvector("y"), mlp.apply(pt.matrix("x"))).mean()
    return kind(
        GradientDescent(cost, Model(cost).parameters, rule),
        DataStream(IndexableDataset(data), iteration_scheme=ShuffledScheme(EXAMPLES, 50)),
        extensions=[*extensions, FinishAfter(after_epoch=True)],
    )


def seconds_of_an_epoch(loop):
    start = time.perf_counter()
    loop.run()
    return time.perf_counter() - start


def main():
    pytensor.config.floatX = "float32"
    for make_rule in (lambda: Scale(0.01)), Adam:
        loops = [
            make_loop(make_rule(), kind=UncheckedLoop),
            make_loop(make_rule()),
            make_loop(make_rule(), NanGuard("skip")),
        ]
        rounds = [[seconds_of_an_epoch(loop) for loop in loops] for _ in range(ROUNDS)][1:]
        for i, title in enumerate(["plain / unchecked", "guarded / plain"]):
            low, median, high = statistics.quantiles(times[i + 1] / times[i] for times in rounds)
            name = type(make_rule()).__name__
            print(f"{name}: {title} = {median:.3f} (quartiles {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()

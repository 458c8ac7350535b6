"""What the checks for NaN add to a healthy step of an MLP 784-100-10, in float32, 50 a batch.

Both loops run in one process, epoch by epoch in turn. The result is the ratio of their times.
"""

import statistics
import time
from unittest import mock

import numpy as np
import pytensor
import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import MLP, Softmax, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.extensions import NanGuard
from brickutils.training._loop.finiteness import FiniteWatch

EXAMPLES, ROUNDS = 10_000, 41


def make_loop(rule, *extensions):
    rng = np.random.default_rng(0)
    data = {"x": rng.random((EXAMPLES, 784), "float32"), "y": rng.integers(10, size=EXAMPLES)}
    mlp = MLP([Tanh(), None], [784, 100, 10], weights_init=Glorot(), biases_init=Constant(0))
    mlp.initialize()
    cost = Softmax().categorical_cross_entropy(pt.lvector("y"), mlp.apply(pt.matrix("x"))).mean()
    return MainLoop(
        GradientDescent(cost, Model(cost).parameters, rule),
        DataStream(IndexableDataset(data), iteration_scheme=ShuffledScheme(EXAMPLES, 50)),
        extensions=[*extensions, FinishAfter(after_epoch=True)],
    )


def seconds_of_an_epoch(loop):
    start = time.perf_counter()
    loop.run()
    return time.perf_counter() - start


def share_of_the_loops_own_check(loop):
    """That check is too small to show between two runs, so it is timed by itself."""
    spent, after_step = [], FiniteWatch.after_step

    def timed(*arguments):
        start = time.perf_counter()
        after_step(*arguments)
        spent.append(time.perf_counter() - start)

    with mock.patch.object(FiniteWatch, "after_step", timed):
        whole = sum(seconds_of_an_epoch(loop) for _ in range(10))
    return sum(spent) / whole


def main():
    pytensor.config.floatX = "float32"
    for make_rule in (lambda: Scale(0.01)), Adam:
        loops = make_loop(make_rule()), make_loop(make_rule(), NanGuard("skip"))
        rounds = [[seconds_of_an_epoch(loop) for loop in loops] for _ in range(ROUNDS)][1:]
        low, median, high = statistics.quantiles(guarded / plain for plain, guarded in rounds)
        name = type(make_rule()).__name__
        print(f"{name}: guarded / plain = {median:.2f} (quartiles {low:.2f} to {high:.2f})")
        print(f"{name}: the loop's own check takes {share_of_the_loops_own_check(loops[0]):.1%}")


if __name__ == "__main__":
    main()

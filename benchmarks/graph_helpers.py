"""Time the graph helpers at two sizes. Ten times the graph should take about ten times as long.

Run it as ``python benchmarks/graph_helpers.py``.
"""

import random
import timeit
from functools import partial

import pytensor
import pytensor.tensor as pt

from brickutils import ComputationGraph, dedup, find, toposort, uniquify_names
from brickutils.bricks import Tanh

SIZES = (10_000, 100_000)
REPEATS = 3


def chain(nodes):
    """Return the end of a chain of bricks, many of which share a path."""
    x = pt.vector("x")
    with pytensor.config.change_flags(traceback__limit=0):
        # Each layer is four nodes: its input, the tanh, its output and a skip connection.
        for i in range(nodes // 4):
            x = x + Tanh(name=f"layer_{i % 100}").apply(x)
    return x


def measure(nodes):
    """Return each helper's best time in seconds, with the garbage collector off."""
    output = chain(nodes)
    variables = ComputationGraph(output).variables
    random.Random(0).shuffle(variables)
    calls = {
        "toposort": partial(toposort, variables),
        "dedup": partial(dedup, variables * 2),
        # A yardstick for dedup: Python's own single pass, which also outgrows the CPU's cache.
        "dict.fromkeys": partial(dict.fromkeys, variables * 2),
        "find": partial(find, output, "/layer_*/output"),
        "uniquify_names": partial(uniquify_names, variables),
    }
    return {name: min(timeit.repeat(f, number=1, repeat=REPEATS)) for name, f in calls.items()}


def main():
    small, large = map(measure, SIZES)
    print(f"{'Helper':<16}" + "".join(f"{size:>12,} nodes" for size in SIZES) + f"{'Ratio':>8}")
    for name in small:
        times = "".join(f"{1000 * seconds[name]:>15.1f} ms" for seconds in (small, large))
        print(f"{name:<16}{times}{large[name] / small[name]:>8.1f}")


if __name__ == "__main__":
    main()

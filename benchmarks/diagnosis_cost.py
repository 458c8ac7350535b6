"""The share of a run that ``Diagnosis`` takes, for the workloads that are named, or for all.

Each workload trains in a new process, with a monitor of its cost. All the time inside the extension
is added up, and divided by that of ``run``. Run it twice, so that the kernels are cached.
"""

import argparse
import contextlib
import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from with_brickutils import make_loop
from workloads import MODELS

from brickutils.extensions import Diagnosis, FinishAfterTime, TrainingDataMonitoring


def measure(name: str, seconds: float) -> str:
    loop = make_loop(name)
    monitor = TrainingDataMonitoring([loop.algorithm.cost.copy("cost")], prefix="train")
    loop.extensions += [monitor, Diagnosis(), FinishAfterTime(seconds)]
    start = time.perf_counter()
    # Most targets here are random, which it will say.
    with contextlib.redirect_stderr(io.StringIO()):
        loop.run()
    whole = time.perf_counter() - start
    spent = sum(x for section, x in loop.profile.total.items() if section[-1] == "Diagnosis")
    steps = loop.status["iterations_done"]
    return f"{name:<10} {spent / whole:6.1%} of {whole:5.1f} s and {steps:>7,} steps"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(MODELS), metavar="NAME")
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    for name in options.names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, name, options.seconds).result(), flush=True)


if __name__ == "__main__":
    main()

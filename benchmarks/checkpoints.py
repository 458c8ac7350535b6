"""What checkpoints and logs cost, beside a copy of the file and beside a run without them."""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
import tracemalloc

import numpy as np
import pytensor.tensor as pt

from brickutils import Checkpoint, FinishAfter, GradientDescent, MainLoop, Model, Resume, prob
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IndexableDataset, SequentialScheme
from brickutils.training import SQLiteLog

ROUNDS = 7


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def make_loop(width, data, *extensions, examples=None, **options):
    dims = [data.shape[1], width, width]
    mlp = MLP([Tanh(), None], dims, weights_init=Glorot(), biases_init=Constant(0))
    mlp.initialize()
    model = Model((mlp.apply(pt.matrix("x")) ** 2).mean())
    scheme = SequentialScheme(examples or len(data), 10)
    stream = DataStream(IndexableDataset({"x": data}), iteration_scheme=scheme)
    algorithm = GradientDescent(model.outputs[0], model.parameters, Adam())
    return MainLoop(algorithm, stream, model, extensions=extensions, **options)


def copy_to_disk(source, target):
    """A save is flushed, so the copy is too."""
    shutil.copyfile(source, target)
    with open(target, "rb+") as file:
        os.fsync(file.fileno())


def save_beside_copy(width, rows):
    saver = Checkpoint("run.tar")
    loop = make_loop(width, np.ones((100, 100)), saver, FinishAfter(after_n_epochs=1))
    loop.run()

    def write(count):
        for _ in range(count):
            loop.status["iterations_done"] += 1
            loop.log.current_row.update(cost=np.random.rand(), error=np.random.rand())

    write(rows)
    saver.save("run.tar")
    flushed, cached = [], []
    for _ in range(ROUNDS):
        write(100)
        save = seconds(lambda: saver.save("run.tar"))
        flushed.append(save / seconds(lambda: copy_to_disk("run.tar", "copy.tar")))
        cached.append(save / seconds(lambda: shutil.copyfile("run.tar", "copy.tar")))
    size = os.path.getsize("run.tar") / 2**20
    print(
        f"A save of {size:.0f} MiB with {rows} rows / a copy: {statistics.median(flushed):.1f} "
        f"flushed, {statistics.median(cached):.1f} not flushed"
    )


def optimize_beside_plain(steps):
    def model():
        guide = prob.Normal(prob.param("loc", 0.0), 0.5)
        mean = prob.sample("mean", prob.Normal(0.0, 1.0), guide=guide)
        prob.sample("x", prob.Normal(mean, 1.0), obs=1.0)

    def run(*extensions):
        with contextlib.suppress(FileNotFoundError):
            os.remove("optimize.tar")
        prob.optimize(model, steps=steps, extensions=list(extensions), verbose=False)

    run()
    ratios = [seconds(lambda: run(Resume("optimize.tar"))) / seconds(run) for _ in range(ROUNDS)]
    print(f"optimize for {steps} steps, with Resume / without: {statistics.median(ratios):.2f}")


def with_a_memory_map():
    np.lib.format.open_memmap("data.npy", "w+", "float64", (2**30 // 800, 100)).flush()
    data = np.load("data.npy", mmap_mode="r")
    for pickles in False, True:
        saver = Checkpoint("mapped.tar", save_main_loop=pickles)
        loop = make_loop(100, data, saver, FinishAfter(after_n_batches=10))
        tracemalloc.start()
        loop.run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = os.path.getsize(saver.path)
        print(
            f"A mapped dataset of 1 GiB, save_main_loop={pickles}: peak allocation / its size "
            f"{peak / data.nbytes:.3f}, file / its size {size / data.nbytes:.4f}"
        )


def sqlite_growth(epochs):
    def run(count):
        log, limit = SQLiteLog(f"{count}.db"), FinishAfter(after_n_epochs=count)
        return seconds(make_loop(2, np.ones((10, 2)), limit, log=log).run)

    run(1)
    start_up = run(2)
    ratio = (run(10 * epochs) - start_up) / (run(epochs) - start_up)
    print(f"SQLiteLog, time of {10 * epochs} epochs / that of {epochs}: {ratio:.1f}")


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for width, rows in (1000, 0), (1000, 500_000), (100, 500_000):
            save_beside_copy(width, rows)
        for steps in 2_000, 20_000:
            optimize_beside_plain(steps)
        with_a_memory_map()
        sqlite_growth(2_000)


if __name__ == "__main__":
    main()

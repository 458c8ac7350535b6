"""Kills a training run at random moments, fills its disk, and checks that no run is lost.

Each run saves after every batch, so most kills land in a save. A run counts as kept if it ends on
the parameters and the log of one that was left alone, bit for bit.

    python benchmarks/kills.py [KILLS]
"""

import contextlib
import errno
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
from pathlib import Path

# A forked child cannot use its parent's threads.
os.environ.update(BRICKUTILS_BACKEND="numpy", OMP_NUM_THREADS="1")

import numpy as np
import pytensor.tensor as pt

from brickutils import (
    ExponentialDecay,
    FinishAfter,
    GradientDescent,
    MainLoop,
    Model,
    Resume,
    apply_dropout,
    find,
)
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.data.transformers import Mapping
from brickutils.extensions import SimpleExtension, TrainingDataMonitoring
from brickutils.training.checkpoints import _archive as archive

BATCHES, LONGEST_LIFE = 100, 0.1
STARTING, TRAINING = 1, 2
PROCESSES = multiprocessing.get_context("fork")


class Tally(SimpleExtension):
    """A user's extension, which says nothing about its state."""

    total = 0.0

    def do(self, which_callback, batch):
        self.total += batch["x"].sum()
        self.main_loop.log.current_row["total"] = self.total


class Announce(SimpleExtension):
    """Tells the parent when the run starts, and when it has come to its first batch."""

    def __init__(self, pipe):
        super().__init__(before_training=True, before_batch=True)
        self.pipe = pipe

    def do(self, which_callback, *args):
        if self.pipe and not self.pipe.closed:
            self.pipe.send(None)
            if which_callback == "before_batch":
                self.pipe.close()


def train(path, pipe=None):
    rng = np.random.default_rng(0)
    mlp = MLP([Tanh(), None], [50, 200, 1], weights_init=Glorot(), biases_init=Constant(0), seed=1)
    mlp.initialize()
    model = Model((mlp.apply(pt.matrix("x")) ** 2).mean().copy("cost"))
    (cost,) = apply_dropout(model, find(model, "/mlp/tanh/output"), 0.2, seed=2).outputs
    data = IndexableDataset({"x": rng.normal(size=(70, 50))})
    stream = DataStream(data, iteration_scheme=ShuffledScheme(70, 10))
    rule, resume = Adam(0.01), Resume(path, after_batch=True)
    MainLoop(
        GradientDescent(cost, model.parameters, rule),
        Mapping(stream, lambda batch: (batch[0] * rng.uniform(),)),
        model,
        extensions=[
            Announce(pipe),
            TrainingDataMonitoring([cost], after_epoch=True),
            ExponentialDecay(rule.learning_rate, 0.99),
            Tally(after_batch=True),
            FinishAfter(after_n_batches=BATCHES),
            resume,
        ],
    ).run()


def content(path):
    with archive.opened(path) as checkpoint:
        rows = checkpoint.state("log")["log"]["rows"]
        parameters = {key: x.tobytes() for key, x in checkpoint.parameters().items()}
    names = ("cost", "total", "learning_rate")
    return parameters, {time: [row.get(x) for x in names] for time, row in rows.items()}


def batches_in(path):
    if not path.exists():
        return 0
    with archive.opened(path) as checkpoint:
        return checkpoint.manifest["iterations_done"]


def run_for(seconds, stage, target, *arguments):
    """Run ``target`` in a child, which is killed ``seconds`` after it has reached ``stage``."""
    ours, theirs = PROCESSES.Pipe()
    child = PROCESSES.Process(target=target, args=(*arguments, theirs))
    child.start()
    theirs.close()
    with contextlib.suppress(EOFError):
        for _ in range(stage):
            ours.recv()
    child.join(seconds)
    child.kill()
    child.join()
    return child.exitcode


def train_in_little_room(room, path, pipe):
    """Have each write past ``room`` bytes fail, as it does when the disk is full."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        train(path, pipe)
    except OSError as error:
        os._exit(error.errno)


def main():
    wanted = int(sys.argv[1]) if sys.argv[1:] else 1000
    choose, kills, in_a_save, full_disks, runs = random.Random(0), 0, 0, 0, 0
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        path = Path("run.tar")
        train(path)
        expected = content(path)
        while kills < wanted:
            path.unlink()
            while True:
                before = batches_in(path)
                if 0 < before < BATCHES and choose.random() < 0.05:
                    room = choose.randrange(path.stat().st_size // 2)
                    status = run_for(None, 0, train_in_little_room, room, path)
                    assert status == errno.EFBIG and batches_in(path) == before
                    full_disks += 1
                stage = choose.choice([STARTING, TRAINING, TRAINING, TRAINING])
                if not (status := run_for(choose.uniform(0, LONGEST_LIFE), stage, train, path)):
                    break
                assert status == -signal.SIGKILL and batches_in(path) >= before
                kills += 1
                in_a_save += any(x.suffix != ".lock" for x in Path().glob(".run.tar*"))
            assert content(path) == expected, "A run ended on other numbers."
            assert os.listdir() == [path.name], "A run left files behind."
            runs += 1
    print(
        f"{kills} kills ({in_a_save} with a file half written) and {full_disks} full disks: "
        f"{runs} of {runs} runs ended bit for bit as one that was left alone."
    )


if __name__ == "__main__":
    main()

"""Runs that the tests make on real ranks: ``mpiexec -n 2 python scenarios.py NAME...``.

Each rank pickles its results. With ``parallel=False`` a run uses nothing of `distributed`.
"""

import os
import pickle
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
from threadpoolctl import threadpool_info

from brickutils import GradientDescent, MainLoop, Model, get_rng, shared_floatx
from brickutils import extensions as e
from brickutils.algorithms import CompositeRule, Momentum, RemoveNotFinite, StepClipping
from brickutils.bricks import MLP, BatchNormalization, Tanh
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.data.transformers import Mapping, MultiProcessing
from brickutils.distributed import DataParallel, ShardedScheme, rank, size
from brickutils.distributed import _launch as launch
from brickutils.graph._bn import batch_normalization
from brickutils.training import SQLiteLog, TrainingFinish, aggregation
from brickutils.training._loop.finiteness import NonFiniteError
from brickutils.training.checkpoints import continue_training
from tests.distributed.costs import descended, measured, refused  # noqa: F401
from tests.training.problems import Do


class Median(aggregation.MonitoredQuantity):
    def initialize(self):
        self.seen = []

    def aggregate(self, values):
        self.seen += list(values)

    def get_aggregated_value(self):
        return np.median(self.seen)


class Problem:
    """Eleven examples in batches of five, five and one."""

    def __init__(self, parallel=True, dropout=False, normalized=False):
        rng = np.random.default_rng(0)
        self.data = {"x": rng.normal(size=(11, 4)), "y": rng.normal(size=(11, 2))}
        self.parallel = parallel
        init = {"weights_init": IsotropicGaussian(0.5), "biases_init": Constant(0.1)}
        mlp = MLP([Tanh(), None], [4, 6, 2], seed=1 + rank(), **init)
        mlp.initialize()
        self.x = x = pt.matrix("x")
        if dropout:
            self.mask = get_rng(seed=3).binomial((40,), p=0.5, dtype=x.dtype)
            x = x * self.mask.reshape((10, 4))[: x.shape[0]]
        if normalized:
            self.norm = BatchNormalization(4)
            self.norm.initialize()
            with batch_normalization(self.norm):
                x = self.norm.apply(x)
        self.errors = ((mlp.apply(x) - pt.matrix("y")) ** 2).sum(axis=1)
        penalty = 0.01 * (mlp.children[0].W ** 2).sum()
        self.cost = (self.errors.mean() + penalty).copy("cost")
        self.model = Model(self.cost)
        rule = CompositeRule([StepClipping(1.5), Momentum(0.1, 0.5)])
        kind = DataParallel if parallel else GradientDescent
        self.algorithm = kind(self.cost, self.model.parameters, rule)

    def stream(self):
        scheme = ShuffledScheme(11, 5)
        scheme = ShardedScheme(scheme) if self.parallel else scheme
        return DataStream(IndexableDataset(self.data), iteration_scheme=scheme)

    def channels(self):
        errors, count = self.errors, self.x.shape[0]
        return [
            self.cost,
            pt.sqrt(errors.mean()).copy("root"),
            errors.sum().copy("total"),
            self.x.mean(axis=0).copy("centre"),
            (self.x.sum() / self.x.size * self.x.shape[1]).copy("row"),
            aggregation.mean(errors.sum().copy("by_example"), count),
            aggregation.perplexity(-errors.sum(), count),
            aggregation.minimum(self.cost.copy("best_batch")),
            aggregation.maximum(errors.max().copy("worst_example")),
            aggregation.take_last(errors.copy("last")),
            aggregation.concatenate(errors.min().copy("each_best")),
            self.algorithm.total_gradient_norm,
            errors.var().copy("variance"),
            Median([errors], "median"),
        ]

    def run(self, *extensions, stream=None, epochs=2, **kwargs):
        extensions = [*extensions, e.FinishAfter(after_n_epochs=epochs)]
        stream = stream or self.stream()
        self.loop = MainLoop(self.algorithm, stream, self.model, extensions=extensions, **kwargs)
        self.loop.run()
        return outcome(self.loop)


def outcome(loop):
    return {**loop.model.get_parameter_values(), "log": dict(loop.log.rows())}


def monitored(parallel=True):
    problem, seen = Problem(parallel), shared_floatx(0, "seen")
    problem.algorithm.add_updates([(seen, seen + problem.x.shape[0])])
    result = problem.run(
        e.TrainingDataMonitoring(problem.channels(), prefix="train", every_n_batches=2),
        e.DataStreamMonitoring(problem.channels(), problem.stream(), prefix="valid"),
    )
    return {**result, "seen": seen.get_value()}


def read_ahead(parallel=True):
    problem = Problem(parallel)
    return problem.run(stream=MultiProcessing(problem.stream()) if parallel else None)


def guarded(parallel=True):
    problem = Problem(parallel)
    problem.data["x"][next(ShuffledScheme(11, 5).get_request_iterator())[-1]] = np.nan
    monitor = e.TrainingDataMonitoring([problem.cost], after_epoch=True)
    result = problem.run(e.NanGuard("skip", "bad.npz" if parallel else None), monitor)
    for row in result["log"].values():
        row["nonfinite"] = row.get("nonfinite", {}).get("path") == "x"
    return result


def own_state():
    problem = Problem(dropout=True, normalized=True)
    mask, rows = shared_floatx(np.zeros(40)), shared_floatx(np.zeros((1, 4)))
    problem.algorithm.add_updates([(mask, problem.mask), (rows, problem.x)])
    problem.run(e.BatchNormalizationUpdates(), e.FinishAfter(after_n_batches=1))
    return mask.get_value(), rows.get_value(), problem.norm.population_mean.get_value()


def population():
    problem = Problem(normalized=True)
    problem.run(e.BatchNormalizationUpdates(0.5), e.FinishAfter(after_n_batches=1))
    return problem.norm.population_mean.get_value()


def automatic_population():
    """On three ranks the shares are 2, 2, 1, twice, then 1, 0, 0. The second batch has a NaN."""
    problem = Problem(normalized=True)
    problem.data["x"][list(ShuffledScheme(11, 5).get_request_iterator())[1][-1]] = np.nan
    problem.algorithm = DataParallel(problem.cost, problem.model.parameters, RemoveNotFinite())
    problem.run(epochs=1)
    return [x.get_value() for x in problem.norm.population_statistics]


def carried(parallel=True):
    """Each example of a batch goes on from the state that its predecessor left."""
    w, x = shared_floatx(np.eye(2), "w"), pt.matrix("x")
    rows = np.array_split(np.arange(7), size() if parallel else 1)[rank()]
    state = shared_floatx(np.zeros((len(rows), 2)))
    new = pt.tanh((x + state) @ w)
    algorithm = (DataParallel if parallel else GradientDescent)(new.sum(), [w])
    algorithm.add_updates([(state, new)])
    for batch in np.random.default_rng(0).normal(size=(3, 7, 2)):
        algorithm.process_batch({"x": batch[rows]})
    return w.get_value()


def few_costs(parallel=True):
    return descended(parallel, names=["terms", "contrast", "by_entry"])[0]


def endings():
    """Return how the loop ends when the last rank alone gets SIGTERM, and when it reads a NaN."""
    problem, is_last, ends = Problem(), rank() == size() - 1, []
    kill = Do(lambda loop: is_last and os.kill(os.getpid(), signal.SIGTERM), after_n_batches=2)
    try:
        problem.run(kill, e.Checkpoint("terminated.tar", save_main_loop=False))
    except SystemExit as error:
        ends.append((error.code, problem.loop.status["iterations_done"]))
    problem.data["x"][next(ShuffledScheme(11, 5).get_request_iterator())[-1]] = np.nan
    try:
        problem.run()
    except NonFiniteError as error:
        ends.append(str(error))
    return ends


def worker_draws():
    np.random.seed(0)
    stream = MultiProcessing(Mapping(Problem().stream(), lambda _: (np.random.rand(1),) * 2))
    return next(stream.get_epoch_iterator())[0].item()


def noisy(*extensions):
    problem = Problem(dropout=True)
    monitor = e.TrainingDataMonitoring([problem.cost], after_epoch=True)
    return problem.run(monitor, *extensions)


def resumed():
    before_fifth = e.Checkpoint("before.tar", after_training=False)
    before_fifth.add_condition(["before_batch"], lambda log: log.status["iterations_done"] == 4)
    whole = noisy(
        e.Checkpoint("run.tar", save_main_loop=True, after_n_batches=4, after_training=False),
        before_fifth,
    )
    loaded = [noisy(e.Load(path, True, True)) for path in ("run.tar", "before.tar")]
    return whole, *loaded, outcome(continue_training("run.tar"))


def written():
    problem, own = Problem(), Path(f"rank{rank()}")
    own.mkdir()
    on_first = e.Checkpoint(own / "timed.tar", after_training=False)
    on_first.add_condition(["after_batch"], lambda log: rank() == 0)
    problem.run(
        e.TrainingDataMonitoring([problem.cost], after_epoch=True),
        e.Resume(own / "run.tar", keep_last=2),
        e.SaveBest("cost", own / "best.tar"),
        e.EarlyStopping("cost", checkpoint_filename=own / "early.tar", epochs=5),
        on_first,
        e.CSVWriter(own / "log.csv"),
        e.Printing(),
        e.ProgressBar(),
        log=SQLiteLog(own / "log.sqlite"),
    )


def first_only():
    """Return which of a user's extensions this rank has called back, and when the run ended."""
    calls = set()

    class ByName(e.TrainingExtension):
        first_rank_only = True

        def after_batch(self, batch):
            calls.add(self.name)

    class WithoutBase:
        first_rank_only = True

        def __init__(self, name):
            self.name = name

        def dispatch(self, *args):
            calls.add(self.name)

    class Wrapping(e.TrainingExtension):
        def after_batch(self, batch):
            calls.add("on all")
            ByName("wrapped").dispatch("after_batch", batch)

    finish, problem = e.FinishAfter(after_n_batches=2), Problem()
    finish.first_rank_only = True
    inner = e.CompositeExtension([WithoutBase("inner")])
    problem.run(ByName("by name"), WithoutBase("no base"), inner, Wrapping(), finish)
    return calls, problem.loop.status["iterations_done"]


def stopped():
    def finish(loop):
        raise TrainingFinish

    def leave_early(loop):
        loop.epoch_iterator = iter(())

    problem, results = Problem(), {}
    for name, action in {
        "request": lambda loop: loop.log.current_row.update(training_finish_requested=True),
        "finish": finish,
        "sigterm": lambda loop: os.kill(os.getpid(), signal.SIGTERM),
        "sigint": lambda loop: os.kill(os.getpid(), signal.SIGINT),
        "error": lambda loop: 1 / 0,
        "short": leave_early,
    }.items():
        message, saver = None, e.Checkpoint(f"{name}.tar", on_error=True, save_main_loop=False)
        try:
            problem.run(Do(action, after_n_batches=2 * rank()), saver)
        except (Exception, SystemExit) as error:
            message = f"{type(error).__name__}: {error}"
        results[name] = problem.loop.status["iterations_done"], message
    return results


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def exited():
    Problem().run(Do(lambda loop: sys.exit(3), after_n_batches=2 * rank()))


def crashed():
    launch._SECONDS_TO_END = 1
    if rank() == 0:
        time.sleep(1000)
    raise ZeroDivisionError("on one rank")


if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    results = {name: globals()[name]() for name in sys.argv[1:]}
    Path(f"results{rank()}.pkl").write_bytes(pickle.dumps(results))

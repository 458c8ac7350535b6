"""Runs whose extensions change the loop itself, and state in places that are easy to miss."""

import functools
import sys
import threading

import numpy as np
import pytest

from brickutils import GradientDescent, MainLoop
from brickutils import algorithms as a
from brickutils import data as d
from brickutils import extensions as e
from brickutils.data.transformers import Cache, Mapping
from brickutils.training.checkpoints import CheckpointError
from tests.training.problems import Do, Regression


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helper.py").write_text(
        "import numpy as np\nrng = np.random.default_rng(0)\ndef draw(): return rng.normal()\n"
    )
    yield
    sys.modules.pop("own_helper", None)


def shuffled(data, size=4):
    return d.DataStream(d.IndexableDataset(data), iteration_scheme=d.ShuffledScheme(12, size))


def noisy(problem, draw):
    return Mapping(shuffled(problem.data), lambda batch: (batch[0] + draw(), batch[1]))


def new_schemes(problem):
    def grow(loop):
        size = 2 + loop.status["epochs_done"]
        loop.own_scheme = loop.data_stream.iteration_scheme = d.ShuffledScheme(12, size)

    def use(loop):
        loop.own_scheme.batch_size += loop.status["iterations_done"] == 9

    return (
        shuffled(problem.data),
        Do(grow, before_training=True, after_epoch=True),
        Do(use, after_batch=True),
    )


def alternating_datasets(problem):
    stream = shuffled(problem.data)
    both = stream.dataset, d.IndexableDataset({k: 2 * x for k, x in problem.data.items()})

    def swap(loop):
        stream.dataset = both[loop.status["epochs_done"] % 2]

    return stream, Do(swap, after_epoch=True)


def a_new_inner_stream(problem):
    stream, data = noisy(problem, float), problem.data
    return stream, Do(lambda _: setattr(stream, "data_stream", shuffled(data, 3)), after_n_epochs=1)


def a_second_algorithm(problem):
    second = GradientDescent(problem.cost, problem.model.parameters, a.Adam(0.01))
    batch = problem.data
    return shuffled(batch), Do(lambda _: second.process_batch(batch), after_batch=True)


def a_wrapped_schedule(problem):
    decay = e.ExponentialDecay(problem.rule.learning_rate, 0.5)

    def forward(loop):
        decay.main_loop = loop
        decay.dispatch(loop.callback)

    return shuffled(problem.data), Do(forward, before_training=True, after_epoch=True)


def a_view_made_on_the_way(problem):
    held, rate = {}, problem.rule.learning_rate

    def count(loop):
        if not held:
            held["whole"] = np.zeros((2, 3))
            held["row"] = held["whole"][1]
        held["row"] += 1
        rate.set_value(0.1 / held["whole"].sum())

    return shuffled(problem.data), Do(count, after_batch=True)


def a_cache_of_what_the_weights_gave(problem):
    weights = problem.model.parameters[0]
    return (Cache(noisy(problem, lambda: weights.get_value().sum()), d.ConstantScheme(1)),)


def a_late_import(problem):
    def draw():
        from own_helper import draw

        return draw()

    sys.modules.pop("own_helper", None)
    return (noisy(problem, draw),)


def a_cached_generator(problem):
    get = functools.cache(lambda: np.random.default_rng(0))
    return (noisy(problem, lambda: get().normal()),)


def spawned_generators(problem):
    rng = np.random.default_rng(0)
    return (noisy(problem, lambda: rng.spawn(1)[0].normal()),)


def a_generator_of_the_thread(problem):
    local = threading.local()
    local.rng = np.random.default_rng(0)
    return (noisy(problem, lambda: local.rng.normal()),)


def train(make, batches, path):
    problem = Regression()
    stream, *extensions = make(problem)
    extensions += [e.FinishAfter(after_n_batches=batches), e.Resume(path, after_epoch=True)]
    MainLoop(problem.algorithm, stream, problem.model, extensions=extensions).run()
    return dict(problem.model.get_parameter_values())


@pytest.mark.parametrize(
    "make",
    [
        new_schemes,
        alternating_datasets,
        a_new_inner_stream,
        a_second_algorithm,
        a_wrapped_schedule,
        a_view_made_on_the_way,
        a_cache_of_what_the_weights_gave,
        a_late_import,
        a_cached_generator,
        spawned_generators,
        a_generator_of_the_thread,
    ],
)
def test_a_run_in_pieces_equals_one_that_never_stopped(make):
    for batches in 2, 5, 7, 10:
        train(make, batches, "pieces.tar")
    np.testing.assert_equal(train(make, 15, "pieces.tar"), train(make, 15, "whole.tar"))


MASKED = np.ma.zeros(3)
CHANGES = {
    "data_stream was replaced": lambda loop: setattr(loop, "data_stream", Regression().stream()),
    "algorithm was replaced": lambda loop: setattr(loop, "algorithm", Regression().algorithm),
    "extensions was changed": lambda loop: loop.extensions.pop(0),
    "MASKED has changed": lambda loop: MASKED.__setitem__(0, np.ma.masked),
}


@pytest.mark.parametrize("fault", CHANGES)
def test_what_cannot_be_done_again_is_named_at_the_save_and_refused(fault):
    def run():
        change = Do(CHANGES[fault], after_n_batches=1)
        Regression().run(change, e.FinishAfter(after_n_batches=2), e.Resume("run.tar"))

    with pytest.warns(UserWarning, match=f"A resume will be refused.*{fault}"):
        run()
    with pytest.raises(CheckpointError, match=fault):
        run()

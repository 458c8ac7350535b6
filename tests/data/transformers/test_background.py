"""MultiProcessing. A worker takes a moment to start, so each test does much with one."""

import itertools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time

import cloudpickle
import h5py
import numpy as np
import pytest

from brickutils import data as d
from brickutils._util.state import UnsavableStateError, is_plain
from brickutils.data import transformers as t
from brickutils.data.converters import fill_hdf5_file


def take(iterator, count=None):
    return [np.asarray(x).tolist() for (x,) in itertools.islice(iterator, count)]


def numbers(mapping):
    return t.Mapping(d.IterableDataset(range(5)).get_example_stream(), mapping)


@pytest.fixture
def noisy(tmp_path):
    with h5py.File(tmp_path / "set.hdf5", "w") as file:
        fill_hdf5_file(file, [("train", "x", np.arange(20) * 100)])

    def make():
        dataset, rng = d.H5PYDataset(tmp_path / "set.hdf5", ["train"]), np.random.RandomState(2)
        dataset.get_data(None, 0)  # So the parent has the file open.
        stream = d.DataStream(dataset, iteration_scheme=d.ShuffledScheme(20, 3))
        return t.Mapping(stream, lambda batch: (batch[0] + rng.randint(100),))

    return make


def test_the_data_is_the_same_wherever_the_consumer_stops_or_resumes(noisy):
    direct, ahead, resumed = noisy(), t.MultiProcessing(noisy(), 2), t.MultiProcessing(noisy())
    pick = random.Random(0)
    for _ in range(25):
        expected, iterator = direct.get_epoch_iterator(), ahead.get_epoch_iterator()
        before, after = pick.choice([0, 1, 3, 7, None]), pick.choice([0, 2, None])
        assert take(iterator, before) == take(expected, before)
        state, other = iterator.state_dict(), resumed.get_epoch_iterator()
        assert is_plain(state)
        other.load_state_dict(state)
        assert take(iterator, after) == take(other, after) == take(expected, after)
        if pick.random() < 0.5:
            resumed.load_state_dict(ahead.state_dict())
        epochs = [take(stream.get_epoch_iterator()) for stream in (direct, ahead, resumed)]
        assert epochs == [epochs[0]] * 3
    expected, iterator = direct.get_epoch_iterator(), ahead.get_epoch_iterator()
    assert take(iterator, 2) == take(expected, 2)
    assert take(pickle.loads(cloudpickle.dumps(iterator))) == take(expected)
    assert ahead.epoch_length() == 7


def test_a_stream_that_cannot_be_saved_gives_the_same_data_too():
    class Generating(d.Dataset):
        provides_sources = ("x",)
        calls = 0

        def open(self):
            for _ in range(4):
                self.calls += 1
                yield (self.calls,)

        def get_data(self, state=None, request=None):
            return next(state)

    stream = t.MultiProcessing(d.DataStream(Generating()))
    epochs = [take(stream.get_epoch_iterator(), count) for count in (None, 1, None)]
    stream.reset()
    assert epochs == [[1, 2, 3, 4], [5], [6, 7, 8, 9]]
    assert take(stream.get_epoch_iterator()) == [10, 11, 12, 13]
    with pytest.raises(UnsavableStateError, match="generator"):
        stream.state_dict()


def test_the_workers_errors_and_its_death_reach_the_caller():
    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__(a + b)

    def work(example):
        print("Printing does not garble the data.")
        if example == (1,):
            raise KeyError("lost")
        if example == (2,):
            raise Awkward("odd ", "one")
        return (os.getpid(),)

    iterator = t.MultiProcessing(numbers(work)).get_epoch_iterator()
    (pid,) = next(iterator)
    with pytest.raises(KeyError, match="lost") as caught:
        next(iterator)
    assert "in work" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError, match="Awkward: odd one"):
        next(iterator)
    assert take(iterator) == [pid, pid]
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="status -9"):
        next(iterator.data_stream.get_epoch_iterator())


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_the_worker_ends_with_its_stream(ending):
    stream = t.MultiProcessing(numbers(lambda _: (os.getpid(),)))
    (pid,) = next(stream.get_epoch_iterator())
    if ending == "close":
        stream.close()
    else:
        del stream
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_the_worker_ignores_sigterm_but_the_processes_of_a_mapping_do_not():
    def work(_):
        os.kill(os.getpid(), signal.SIGTERM)
        context = multiprocessing.get_context("fork")
        started = context.Event()
        forked = context.Process(target=lambda: (started.set(), time.sleep(5)))
        forked.start()
        started.wait()
        forked.terminate()
        forked.join()
        program = subprocess.Popen(["sleep", "5"])
        program.terminate()
        return forked.exitcode, program.wait()

    stream = t.MultiProcessing(numbers(work), 1)
    assert next(stream.get_epoch_iterator()) == (-signal.SIGTERM, -signal.SIGTERM)
    stream.close()


def test_what_cannot_be_copied_or_loaded_is_explained(noisy):
    stream = t.MultiProcessing(d.IterableDataset(x for x in "ab").get_example_stream())
    with pytest.raises(TypeError, match=r"generator.*open\(\)"):
        next(stream.get_epoch_iterator())
    with pytest.raises(ValueError, match="not made as the saved one"):
        t.MultiProcessing(t.Unpack(noisy())).load_state_dict(
            t.MultiProcessing(noisy()).state_dict()
        )


SCRIPT = """
import os, signal, threading
import brickutils.compat
brickutils.compat.install()
from fuel.transformers import Mapping, MultiProcessing
from legacy import Numbers

def work(example):
    if example == (30,):
        threading.Event().wait()
    return example[0], os.getpid()

signal.signal(signal.SIGINT, lambda *_: None)
stream = MultiProcessing(Mapping(Numbers(range(99)).get_example_stream(), work), 1)
iterator = stream.get_epoch_iterator()
worker = next(iterator)[1]
os.killpg(0, signal.SIGINT)
os.kill(worker, signal.SIGINT)
print(sum(next(iterator)[0] for _ in range(29)), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_legacy_scripts_worker_survives_ctrl_c_but_not_its_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "legacy.py").write_text(
        "from fuel.datasets import IterableDataset\nclass Numbers(IterableDataset): pass"
    )
    # The worker shares the script's stderr, so this returns only once both are gone.
    result = subprocess.run(
        [sys.executable, "-W", "error", tmp_path / "script.py"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=120,
        start_new_session=True,
    )
    assert (result.stdout, result.stderr, result.returncode) == ("435\n", "", -signal.SIGKILL)


def test_a_worker_draws_its_own_numbers_and_repeats_them_for_a_seed(float32):
    def two_epochs(close):
        stream = t.MultiProcessing(t.ForceFloatX(numbers(lambda _: (np.random.rand(1),))))
        first = take(stream.get_epoch_iterator())
        if close:
            stream.close()
        draws = first + take(stream.get_epoch_iterator())
        stream.close()
        return draws

    np.random.seed(4)
    first, second, own = two_epochs(True), two_epochs(False), np.random.rand(10, 1)
    assert len(np.unique([first, second, own.astype("float32")])) == 30
    assert np.array_equal(np.float32(first), first)
    np.random.seed(4)
    assert two_epochs(False) == first

"""A loop works with the algorithms, models and extensions that scripts write for themselves."""

import math
import os
from collections import OrderedDict

import numpy as np
import pytest

from brickutils import function, shared_floatx
from brickutils.algorithms import BasicRMSProp, TrainingAlgorithm, UpdatesAlgorithm
from brickutils.bricks import MLP
from brickutils.bricks.initialization import Constant
from brickutils.data import IterableDataset
from brickutils.extensions import (
    Checkpoint,
    FinishAfter,
    OnLogRecord,
    Resume,
    SharedVariableModifier,
    TrainingExtension,
)
from brickutils.training import Algorithm, MainLoop, TrainingLog
from brickutils.training.checkpoints import dump, load, load_parameters


class Counting(TrainingAlgorithm):
    def __init__(self):
        self.count = shared_floatx(0, "count")
        self.parameters = {"count": self.count}
        self.updates = OrderedDict([(self.count, self.count + 1)])

    def initialize(self):
        self.step = function([], [], updates=self.updates)

    def process_batch(self, batch):
        self.step()


def run(*extensions, model=None):
    stream = IterableDataset([1, 2, 3]).get_example_stream()
    loop = MainLoop(Counting(), stream, model, extensions=list(extensions))
    loop.run()
    return loop


def test_a_brick_as_the_model_and_an_algorithm_of_dictionaries_are_saved(tmp_path):
    mlp = MLP([None], [1, 1], weights_init=Constant(2), use_bias=False)
    mlp.initialize()
    saving = Checkpoint(tmp_path / "run.tar", save_main_loop=False)
    run(FinishAfter(after_n_epochs=1), saving, model=mlp)
    assert load_parameters(tmp_path / "run.tar") == {"/mlp/linear_0.W": 2, "count": 3}


@pytest.mark.parametrize("never", [-1, math.inf])
def test_a_count_that_is_never_reached(never):
    assert run(FinishAfter(after_n_batches=never, after_n_epochs=2)).status["iterations_done"] == 6


def test_an_extension_puts_the_log_of_an_interrupted_run_in_place():
    class Loading(TrainingExtension):
        def before_training(self):
            log = TrainingLog()
            log.status.update(self.main_loop.status, iterations_done=2, epoch_started=True)
            log.status["batch_interrupt_received"] = True
            self.main_loop.log = log

    assert run(Loading(), FinishAfter(after_n_epochs=1)).status["iterations_done"] == 5


def test_a_checkpoint_of_its_own_may_make_its_folder(tmp_path):
    class InFolder(Checkpoint):
        def do(self, *args):
            os.mkdir(os.path.dirname(self.path))
            super().do(*args)

    path = tmp_path / "new" / "run.tar"
    run(FinishAfter(after_n_batches=1), InFolder(path, save_main_loop=False))
    assert load_parameters(path) == {"count": 1}


def test_an_algorithm_and_an_extension_need_no_base_class(tmp_path):
    class Summing:
        total = 0

        def initialize(self):
            pass

        def process_batch(self, batch):
            self.total += batch["data"]

    class Holding:
        name = "Holding"

        def __init__(self, inner):
            self.sub_extensions = [inner]

        def dispatch(self, *args):
            self.sub_extensions[0].main_loop = self.main_loop
            self.sub_extensions[0].dispatch(*args)

    def total_after(batches):
        stream = IterableDataset([1, 2, 3]).get_example_stream()
        extensions = [Resume(tmp_path / "run.tar"), Holding(FinishAfter(after_n_batches=batches))]
        (loop := MainLoop(Summing(), stream, extensions=extensions)).run()
        assert loop.find_extension("FinishAfter") is extensions[1].sub_extensions[0]
        return loop.algorithm.total

    assert isinstance(Summing(), Algorithm)
    assert total_after(2) == 3
    assert total_after(4) == 7


def test_a_predicate_is_subclassed():
    class OnBest(OnLogRecord):
        def __init__(self, name):
            self.record_name = f"{name}_best_so_far"

    log = TrainingLog()
    log.current_row["cost_best_so_far"] = True
    assert OnBest("cost")(log)


def test_files_that_are_open_as_text(tmp_path):
    with open(tmp_path / "list.tar", "w") as file:
        dump([1, 2], file)
    with open(tmp_path / "list.tar") as file:
        assert load(file) == [1, 2]


def test_rmsprop_tells_subclasses_its_least_divisor():
    np.testing.assert_allclose(function([], BasicRMSProp(max_scaling=4).epsilon)(), 0.25)


def test_a_modifier_passes_the_old_value_to_an_argument_with_a_default():
    rate = shared_floatx(8)
    run(SharedVariableModifier(rate, lambda done, old=1: old / 2), FinishAfter(after_n_batches=2))
    assert rate.get_value() == 2


def test_updates_may_come_from_items_or_zip():
    a, b, algorithm = shared_floatx(0), shared_floatx(0), UpdatesAlgorithm()
    algorithm.add_updates({a: a + 1}.items())
    algorithm.add_updates(zip([b], [b + 2], strict=True))
    algorithm.process_batch({})
    assert (a.get_value(), b.get_value()) == (1, 2)

"""What the loop's shortcuts must leave as it is."""

import gc
import io
import pickle
import sys

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal

from brickutils import FinishAfter, MainLoop
from brickutils._util.profile import Timer
from brickutils.compat._blocks.testing import MockAlgorithm, MockMainLoop
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.engine._feeding import Feeder
from brickutils.extensions import TrainingExtension
from tests.training.problems import Do, Regression


def run_with(extension, change):
    """Run six batches, and call ``change`` after the third."""
    extensions = [extension, Do(change, after_n_batches=3), FinishAfter(after_n_batches=6)]
    MockMainLoop(extensions=extensions).run()


@pytest.mark.parametrize("on_class", [False, True])
def test_a_callback_can_be_set_in_the_middle_of_a_run(on_class):
    extension, seen = type("Idle", (TrainingExtension,), {})(), []
    target = type(extension) if on_class else extension
    run_with(extension, lambda _: setattr(target, "after_batch", lambda *xs: seen.append(xs[-1])))
    assert seen == [{"data": i} for i in (3, 4, 5)]


@pytest.mark.parametrize("kind", [TrainingExtension, lambda: FinishAfter(after_n_epochs=None)])
def test_dispatch_can_be_set_in_the_middle_of_a_run(kind):
    extension, seen = kind(), []
    run_with(extension, lambda _: setattr(extension, "dispatch", lambda x, *_: seen.append(str(x))))
    assert seen == ["before_batch", "after_batch"] * 3 + ["after_training"]


@pytest.mark.parametrize("how", ["add_condition", "set_conditions", "append"])
def test_triggers_and_extensions_can_be_added_in_the_middle_of_a_run(how):
    seen = []

    def note(loop):
        seen.append(loop.status["iterations_done"])

    def change(loop):
        if how == "append":
            loop.extensions.insert(2, late := Do(note, before_batch=True))
            late.main_loop = loop
        elif how == "add_condition":
            extension.add_condition(["before_batch"])
        else:
            extension.set_conditions(before_batch=True)

    run_with(extension := Do(note), change)
    assert seen == [3, 4, 5]


def test_a_users_predicate_is_asked_once_for_each_callback():
    asked = []
    extension = FinishAfter().add_condition(["after_batch"], lambda log: asked.append(1))
    run_with(extension, lambda _: None)
    assert len(asked) == 6


def test_a_pickled_loop_runs_its_own_extensions():
    loop = MockMainLoop(extensions=[FinishAfter(every_n_batches=4)])
    loop.run()
    twin = pickle.loads(pickle.dumps(loop))
    twin.extensions[0].set_conditions(after_n_batches=7)
    twin.run()
    assert (loop.status["iterations_done"], twin.status["iterations_done"]) == (4, 7)


def test_memory_is_flat():
    class Idle(MockAlgorithm):
        def process_batch(self, batch):
            pass

    def count(loop):
        gc.collect()
        blocks.append(sys.getallocatedblocks())

    blocks, dataset = [], IndexableDataset({"x": np.zeros((20_000, 2))})
    extensions = [Do(count, every_n_batches=50_000), FinishAfter(after_n_batches=100_000)]
    stream = DataStream(dataset, iteration_scheme=ShuffledScheme(20_000, 2))
    (loop := MainLoop(Idle(), stream, extensions=extensions)).run()
    assert blocks[1] - blocks[0] < 1000
    assert list(loop.log) == [100_000]


def test_the_report_sums_each_part_over_its_sections():
    def own_section(loop):
        with Timer("train", loop.profile):
            pass

    extension = Do(own_section, after_batch=True, after_epoch=True)
    loop = Regression().run(extension, FinishAfter(after_n_epochs=1))
    total, text = loop.profile.total, io.StringIO()
    total.update({**dict.fromkeys(total, 1.0), ("training",): 18.0, ("initialization",): 2.0})
    loop.profile.report(text)
    rows = [line.rsplit(maxsplit=2) for line in text.getvalue().split("\n\n")[0].splitlines()[1:]]
    assert {part: float(seconds) for part, seconds, _ in rows} == {
        "Compiling, with the first step": 3,
        "Data": 2,
        "Step": 1,
        "Extension Do": 2,
        "Extension FinishAfter": 1,
        "The loop": 11,
    }


def test_a_batch_is_checked_after_one_that_fitted():
    feeder = Feeder([pt.tensor("x", dtype="float32", shape=(None, 2))])
    feeder({"x": np.zeros((3, 2), "float32")})
    assert feeder({"x": np.zeros((3, 2))})[0].dtype == "float32"
    with pytest.raises(ValueError, match="came as"):
        feeder({"x": np.zeros((3, 3), "float32")})
    with pytest.raises(ValueError, match="lacks"):
        feeder({"y": np.zeros((3, 2), "float32")})


def test_shortcuts_in_the_data_give_what_numpy_does():
    order = list(range(3, 40, 2))
    np.random.RandomState(5).shuffle(order)
    scheme = ShuffledScheme(range(3, 40, 2), 50, rng=np.random.RandomState(5))
    assert list(scheme.get_request_iterator()) == [order]
    array = np.arange(12).reshape(3, 4)
    for source in array, array.T[:3]:
        for request in [2, -1, 0], [True, False, True], [], [[0], [1]]:
            assert_array_equal(
                IndexableDataset(source).get_data(request=request)[0], source[request]
            )

import itertools
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

from brickutils import shared_floatx
from brickutils.algorithms import GradientDescent, Scale
from brickutils.data import (
    ConstantScheme,
    Digits,
    IterableDataset,
    SequentialScheme,
    ShuffledScheme,
    as_stream,
)
from brickutils.data.transformers import Batch
from brickutils.extensions import (
    DataStreamMonitoring,
    FinishAfter,
    Resume,
    TrainingDataMonitoring,
)
from brickutils.training import DatasetEvaluator, MainLoop

X = np.arange(20.0).reshape(10, 2)
Y = np.arange(10)
STARTS = (0, 4, 8)


def inputs():
    return [pt.matrix("x"), pt.lvector("y")]


def epoch(stream):
    return list(stream.get_epoch_iterator(as_dict=True))


class Tensor:
    def __init__(self, array):
        self.array, self.dtype = array, array.dtype

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self.array


class ByIndex:
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return Tensor(X[index]), int(Y[index])


class Loader:
    """Shuffles with a global generator, and gives lists, as a DataLoader does."""

    batch_sampler = ()

    def __iter__(self):
        order = np.random.permutation(10)
        return ([Tensor(X[order[i : i + 4]]), Tensor(Y[order[i : i + 4]])] for i in STARTS)


class Counting:
    epochs = 0

    def __iter__(self):
        self.epochs += 1
        order = np.random.default_rng(self.epochs).permutation(10)
        return ({"x": X[i], "y": Y[i]} for i in order)


def examples():
    for x, y in zip(X, Y, strict=True):
        yield {"x": x.tolist(), "y": y, "text": "unused"}


KINDS = {
    "dictionary": lambda: {"y": Y.tolist(), "x": X, "unused": None},
    "tuple": lambda: (Y, Tensor(X)),
    "named tuple": lambda: namedtuple("Pair", "y x")(Y, X),
    "frame": lambda: pd.DataFrame({"a": X[:, 0], "y": Y, "b": X[:, 1]}, index=Y[::-1]),
    "frame of lists": lambda: pd.DataFrame({"x": X.tolist(), "y": Y, "text": "unused"}),
    "dictionary of frames": lambda: {"x": pd.DataFrame(X), "y": pd.Series(Y, index=Y[::-1])},
    "list of examples": lambda: list(examples()),
    "list of batches": lambda: [(X[i : i + 4], Y[i : i + 4]) for i in STARTS],
    "by index": ByIndex,
    "function": lambda: examples,
    "dataset in order": lambda: IterableDataset({"x": X, "y": Y, "unused": Y}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_data_gives_the_same_batches(kind):
    stream = as_stream(KINDS[kind](), 4, inputs=inputs())
    for _ in range(2):
        np.testing.assert_equal(
            epoch(stream), [{"x": X[i : i + 4], "y": Y[i : i + 4]} for i in STARTS]
        )
    assert stream.epoch_length() in (3, None)


@pytest.mark.parametrize("kind", ["dictionary", "frame", "by index", "list of examples"])
def test_shuffling_keeps_the_sources_together(kind):
    stream = as_stream(KINDS[kind](), 4, inputs=inputs(), shuffle=True, drop_last=True)
    first, second = ([batch["y"].tolist() for batch in epoch(stream)] for _ in range(2))
    assert np.shape(first) == (2, 4)
    assert first != second
    assert all(np.array_equal(batch["x"], X[batch["y"]]) for batch in epoch(stream))


def test_a_stream_is_returned_and_a_dataset_gives_what_is_needed():
    stream = as_stream(Digits("train"), 7, inputs=[pt.matrix("features")])
    assert as_stream(stream, 3) is stream
    assert stream.sources == ("features",)
    assert epoch(stream)[0]["features"].shape == (7, 64)


def test_a_tuple_is_named_only_where_there_is_one_way():
    both = [pt.matrix("x"), pt.matrix("y")]
    with pytest.raises(ValueError, match=r"more than one way.*sources="):
        as_stream((X, -X), inputs=both)
    with pytest.raises(ValueError, match=r"in no way.*sources="):
        as_stream((X, Y), inputs=both)
    with pytest.raises(ValueError, match="sources="):
        as_stream((X, Y))
    with pytest.raises(ValueError, match="a name for each item"):
        as_stream((X, Y), sources=["x"])
    (batch,) = epoch(as_stream((X, -X, Y), inputs=both, sources=("y", "x", "unused")))
    np.testing.assert_equal(batch, {"x": -X, "y": X})
    assert epoch(as_stream(Loader(), inputs=both[:1]))[0]["x"].shape == (4, 2)


def test_a_matrix_keeps_to_the_columns_of_its_first_frame():
    x, y = pt.matrix("x"), pt.lmatrix("y")
    frame = KINDS["frame"]()
    np.testing.assert_equal(epoch(as_stream(frame, inputs=[x, y])), [{"x": X, "y": Y[:, None]}])
    np.testing.assert_equal(epoch(as_stream(frame[["y", "b", "a"]], inputs=[x])), [{"x": X}])
    with pytest.raises(ValueError, match=r"made of the columns \['a', 'b'\]"):
        as_stream(frame[["y", "a"]], inputs=[x])
    with pytest.raises(ValueError, match=r"\['text'\] hold more than numbers"):
        as_stream(frame.assign(text="a"), inputs=inputs())
    with pytest.raises(ValueError, match=r"no column for the inputs \['x', 'labels'\]"):
        as_stream(frame, inputs=[x, pt.lvector("labels")])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("digits.csv", "must be a stream"),
        (None, "must be a stream"),
        ({"x": X}, r"lacks \['y'\]"),
        ({"x": X, "y": Y[1:]}, "equally long"),
        ({"x": X, "y": 3}, "an item for each example"),
        ({"x": X[:0], "y": Y[:0]}, "no examples"),
        ([{"x": X[0], "y": 0}, {"x": X[0]}], r"lacks \['y'\]"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        epoch(as_stream(data, inputs=inputs()))


def test_a_look_for_the_sources_loses_and_changes_nothing():
    class Once:
        def __init__(self):
            self.rest = examples()

        def __iter__(self):
            return itertools.islice(self.rest, None)

    class Declaring(Once):
        def state_dict(self):
            return {"has_begun": self.rest.gi_suspended}

        def load_state_dict(self, state):
            raise NotImplementedError

    for data in (examples(), Once(), Declaring()):
        stream = as_stream(data, 10)
        assert stream.sources == ("x", "y", "text")
        assert epoch(stream)[0]["y"].tolist() == Y.tolist()
    assert epoch(as_stream(Counting(), 10))[0]["y"].tolist() == [x["y"] for x in Counting()]


def test_drop_last():
    for scheme in (SequentialScheme(5, 2, drop_last=True), ShuffledScheme(5, 2, drop_last=True)):
        assert [len(x) for x in scheme.get_request_iterator()] == [2, 2]
        assert scheme.epoch_length() == 2
    assert list(ConstantScheme(2, 5, drop_last=True).get_request_iterator()) == [2, 2]
    stream = IterableDataset(range(5)).get_example_stream()
    assert len(epoch(Batch(stream, ConstantScheme(2, drop_last=True)))) == 2
    assert len(epoch(as_stream(examples, 4, drop_last=True))) == 2
    with pytest.raises(ValueError, match="leaves no batch"):
        as_stream({"x": X}, 11, drop_last=True)
    with pytest.raises(ValueError, match="makes its own batches"):
        epoch(as_stream(Loader(), 4, inputs=inputs(), drop_last=True))


def train(data, *extensions, valid=None, batch_size=None):
    x, y = inputs()
    w = shared_floatx(np.zeros(2), "w")
    cost = ((x @ w - y) ** 2).mean().copy("cost")
    algorithm = GradientDescent(cost=cost, parameters=[w], step_rule=Scale(1e-3))
    monitors = [] if valid is None else [DataStreamMonitoring([cost], valid, prefix="valid")]
    if batch_size:
        data = as_stream(data, batch_size, inputs=[x, y], shuffle=True)
    MainLoop(algorithm, data, extensions=[*monitors, *extensions]).run()
    return w.get_value().tolist()


def test_a_generator_is_empty_in_the_second_epoch():
    with pytest.raises(ValueError, match="generator is used up"):
        train(examples(), FinishAfter(after_n_epochs=2))
    with pytest.raises(ValueError, match="generator is used up"):
        train((X, Y), FinishAfter(after_n_epochs=2), valid=examples())


def test_a_loop_reads_what_its_monitors_need():
    monitor = TrainingDataMonitoring([pt.vector("extra").mean().copy("mean")])
    train({"x": X, "y": Y, "extra": X[:, 0], "no": ""}, monitor, FinishAfter(after_n_epochs=1))
    assert monitor.main_loop.log.current_row["mean"] == 9
    assert DatasetEvaluator([pt.lvector("y").mean().copy("y")]).evaluate(Loader())["y"] == 4.5


@pytest.mark.parametrize(
    ("make", "stop"), [(Loader, 2), (Loader, 3), (Loader, 5), (Counting, 5), (ByIndex, 5)]
)
def test_resume_is_exact(make, stop, tmp_path):
    def run(seed, batches, name):
        np.random.seed(seed)
        saving = Resume(tmp_path / name)
        finish = FinishAfter(after_n_batches=batches)
        return train(make(), finish, saving, valid=Loader(), batch_size=4)

    whole = run(0, 8, "whole.tar")
    run(0, stop, "parts.tar")
    assert run(1, 8, "parts.tar") == whole


def test_a_generator_that_was_looked_at_resumes(tmp_path):
    def run(batches, name):
        stream = as_stream(({"x": x, "y": y} for x, y in zip(X, Y, strict=True)), 2)
        return train(stream, FinishAfter(after_n_batches=batches), Resume(tmp_path / name))

    run(2, "parts.tar")
    assert run(4, "parts.tar") == run(4, "whole.tar")


def test_a_resume_that_meets_other_batches_says_so(tmp_path):
    def run(batches):
        def unrepeatable():
            for _ in range(3):
                yield np.random.default_rng().random((4, 2)), Y[:4]

        saving = Resume(tmp_path / "run.tar")
        train(unrepeatable, FinishAfter(after_n_batches=batches), saving)

    run(2)
    with pytest.raises(Exception, match="another batch 2"):
        run(3)


def test_an_iterator_can_be_pickled():
    iterator = as_stream(KINDS["list of batches"](), inputs=inputs()).get_epoch_iterator()
    next(iterator)
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(iterator))), list(iterator))

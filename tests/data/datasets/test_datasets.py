import math
import pickle

import numpy as np
import pytest

from brickutils import data as d
from brickutils.data.transformers import ScaleAndShift

TABLE = {"x": np.arange(5) * 10, "y": list("abcde")}


@pytest.mark.parametrize(
    "request_", [3, -1, slice(1, 4), [4, 0, 0], [], [True, False, True, False, False]]
)
def test_arrays_and_lists_are_indexed_as_by_numpy(request_):
    result = d.IndexableDataset(TABLE).get_data(request=request_)
    for given, source in zip(result, TABLE.values(), strict=True):
        assert np.asarray(given).tolist() == np.array(source)[request_].tolist()


def test_sources_come_in_the_order_asked_for_and_in_the_range():
    dataset = d.IndexableDataset(TABLE, start=1, stop=3, sources=("y", "x"))
    assert list(dataset.get_example_stream().get_epoch_iterator()) == [("b", 10), ("c", 20)]
    assert (dataset.y, dataset.num_examples) == (["b", "c"], 2)
    assert dataset.filter_sources((1, 2)) == (2, 1)


def test_an_iterable_dataset_starts_anew_each_epoch_and_after_closing():
    stream = d.IterableDataset([1, 2]).get_example_stream()
    stream.close()
    epochs = stream.iterate_epochs(as_dict=True)
    assert next(next(epochs)) == {"data": 1}
    assert list(next(epochs)) == [{"data": 1}, {"data": 2}]
    assert stream.epoch_length() == 2


def test_a_pickled_iterator_is_not_skipped_twice():
    dataset = d.IterableDataset(iter([1, 2, 3]))
    iterator = dataset.get_example_stream().get_epoch_iterator()
    next(iterator)
    assert list(pickle.loads(pickle.dumps(iterator))) == [(2,), (3,)]
    assert math.isnan(dataset.num_examples)


def test_the_default_stream_applies_the_default_transformers_and_labels():
    dataset = d.IndexableDataset({"x": np.ones((2, 1))}, axis_labels={"x": ("batch", "feature")})
    dataset.default_transformers = [(ScaleAndShift, [2], {"shift": 1})]
    stream = d.DataStream.default_stream(dataset, iteration_scheme=d.SequentialScheme(2, 2))
    assert next(stream.get_epoch_iterator())[0].tolist() == [[3], [3]]
    assert stream.axis_labels == {"x": ("batch", "feature")}
    assert dataset.get_example_stream().axis_labels == {"x": ("feature",)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: d.IndexableDataset({"x": [1], "y": [1, 2]}), "'x': 1, 'y': 2"),
        (lambda: d.IndexableDataset(TABLE, sources=("z",)), r"\('x', 'y'\)"),
        (lambda: d.IterableDataset({"x": 3}), "not iterable"),
        (lambda: d.DataStream(d.IndexableDataset(TABLE)).get_data(), "iteration_scheme"),
        (lambda: d.DataStream(d.IterableDataset(TABLE)).get_data([0]), "Batch"),
    ],
)
def test_misuse_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()

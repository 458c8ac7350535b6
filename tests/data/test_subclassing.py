"""Users' own datasets, schemes and transformers, as loosely as they are often written."""

import h5py
import numpy as np
import pytest

from brickutils import data as d
from brickutils.data import transformers as t
from brickutils.data._datasets.subset import Subset
from brickutils.data._schemes import BatchScheme
from brickutils.data.converters import fill_hdf5_file


def pairs():
    return d.IterableDataset({"x": [[1, 2], [3]], "y": [5, 6]}).get_example_stream()


def epoch(stream, as_dict=False):
    return list(stream.get_epoch_iterator(as_dict=as_dict))


def test_nothing_calls_its_parents_constructor():
    class Squares(d.Dataset):
        provides_sources = ("n", "square")

        def __init__(self):
            self.sources = ("square",)

        def num_examples(self):
            return 3

        def get_data(self, state=None, request=None):
            return self.filter_sources((request, [n * n for n in request], "unnamed"))

    class Once(BatchScheme):
        def __init__(self):
            pass

        def get_request_iterator(self):
            return iter([[2, 3]])

    class Total(t.Transformer):
        def __init__(self, data_stream):
            self.data_stream = data_stream

        def get_data(self, request=None):
            return (sum(next(self.child_epoch_iterator)[0]),)

    stream = Total(d.DataStream(Squares(), iteration_scheme=Once()))
    assert (epoch(stream, True), stream.epoch_length()) == ([{"square": 13}], None)
    assert d.DataStream(Squares()).epoch_length() is None


def test_the_kind_may_be_set_before_the_constructor():
    class Gather(t.Transformer):
        def __init__(self, data_stream):
            self.produces_examples = False
            super().__init__(data_stream)

    assert Gather(pairs()).produces_examples is False


def test_sources_may_be_a_property_without_a_setter():
    class Shouting:
        @property
        def sources(self):
            return tuple(source.upper() for source in super().sources)

    batches = t.Batch(pairs(), d.ConstantScheme(2))
    padded = type("Padded", (Shouting, t.Padding), {})(batches, ("x",))
    mapped = type("Mapped", (Shouting, t.Mapping), {})(batches, tuple, ("z",))
    assert (padded.sources, mapped.sources) == (("X", "X_MASK", "Y"), ("X", "Y", "Z"))


def test_a_loader_is_asked_for_one_example_at_a_time():
    class Loader:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return "abcd"[index]

    assert d.IndexableDataset(Loader()).get_data(request=[3, 0]) == (["d", "a"],)
    assert Subset([1, 3], 4).index_within_subset(Loader(), [1, 0]) == ["d", "b"]


def test_arrays_on_disk_and_sources_added_to_a_file(tmp_path):
    class WithDouble(d.H5PYDataset):
        def get_data(self, state=None, request=None):
            (x,) = super().get_data(state, request)
            return x, 2 * x

    with h5py.File(tmp_path / "set.hdf5", "w") as file:
        fill_hdf5_file(file, [("train", "x", np.arange(4) * 10)])
        assert d.IndexableDataset(file["x"]).get_data(request=[3, 0, 3])[0].tolist() == [30, 0, 30]
        dataset = WithDouble(file, ("train",))
        dataset.sources += ("double",)
        assert dataset.get_data(request=2) == (20, 40)
        for refusing in dataset, d.IndexableDataset(np.arange(4)):
            with pytest.raises(ValueError, match="4") as caught:
                refusing.get_data(request=[4])
            assert isinstance(caught.value, IndexError)


def test_a_scheme_keeps_its_array_and_may_hold_any_settings():
    class Settings(dict):
        __getattr__ = dict.__getitem__

    class Chosen(BatchScheme):
        def get_request_iterator(self):
            return iter([self.indices[self.settings.order]])

    scheme = Chosen(np.array([2, 0, 1]), 2)
    scheme.settings = Settings(order=[2, 0])
    stream = d.DataStream(d.IndexableDataset(list("abc")), iteration_scheme=scheme)
    assert epoch(stream) == [(["b", "c"],)]


def test_a_scheme_may_hold_its_stream():
    scheme = type("Aware", (d.SequentialScheme,), {"__module__": __name__})(2, 2)
    scheme.stream = stream = d.DataStream(d.IndexableDataset(list("ab")), iteration_scheme=scheme)
    assert epoch(stream) == [(["a", "b"],)]
    stream.load_state_dict(stream.state_dict())
    assert epoch(stream) == [(["a", "b"],)]


def test_counts_may_be_whole_floats_and_a_limit_of_zero_is_none():
    assert list(d.SequentialScheme(3.0, 4 / 2).get_request_iterator()) == [[0, 1], [2]]
    assert list(d.ConstantScheme(4, 1e1, times=0).get_request_iterator()) == [4, 4, 2]
    assert next(d.ConstantScheme(4, times=0).get_request_iterator()) == 4
    with pytest.raises(ValueError, match="whole number"):
        d.SequentialScheme(3, 1.5)


def test_a_numpy_scalar_does_not_widen_the_data():
    stream = d.IterableDataset(np.ones((1, 2), "float32")).get_example_stream()
    ((scaled,),) = epoch(t.ScaleAndShift(stream, np.float64(0.5), np.float64(1)))
    np.testing.assert_array_equal(scaled, np.full(2, 1.5, "float32"), strict=True)

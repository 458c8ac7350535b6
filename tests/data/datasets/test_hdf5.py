import io
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

from brickutils import data as d
from brickutils.data.converters import fill_hdf5_file

DENSE = np.arange(24, dtype="float32").reshape(12, 2)
RAGGED = np.fromiter((np.full((i % 3, 2), i, "int16") for i in range(12)), object)
MEMBERS = {"train": range(1, 8), "test": range(9, 12), "odd": range(1, 12, 2)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("hdf5") / "set.hdf5"
    with h5py.File(path, "w") as file:
        labels = {"dense": ("batch", "feature"), "ragged": ("batch", "time", "feature")}
        fill_hdf5_file(file, [("all", "ragged", RAGGED), ("all", "dense", DENSE)], labels)
        file["odd"] = list(MEMBERS["odd"])
        splits = {
            "train": dict.fromkeys(labels, (1, 8)),
            "test": dict.fromkeys(labels, (9, 12, None, "held out")),
            "odd": dict.fromkeys(labels, (-1, -1, file["odd"].ref)),
            "unlabelled": {"dense": (0, 2)},
            "uneven": {"dense": (0, 2), "ragged": (0, 3)},
            "beyond": {"dense": (0, 13)},
        }
        file.attrs["split"] = d.H5PYDataset.create_split_array(splits)
    return path


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype == object:
        for pair in zip(actual.flat, expected.flat, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(actual, expected)


def requests(n, rng):
    yield from [0, -1, np.int64(n - 1), slice(None), slice(5, 1), slice(-2, 99), [], range(n)]
    yield np.array([n - 1, 0], "uint8")
    for _ in range(6):
        yield rng.integers(-n, n, rng.integers(1, 9)).tolist()
        yield rng.integers(n, size=(2, 2))
        yield (rng.random(n) < 0.5).tolist()
        yield slice(*rng.integers(-n - 1, n + 2, 2), rng.choice([-2, -1, 1, 3]))


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("subset", [None, slice(1, None), [0, 2]])
@pytest.mark.parametrize("splits", [("train",), ("odd",), ("test", "train"), ("odd", "test")])
def test_a_request_means_what_it_means_to_numpy(path, splits, subset, in_memory):
    members = np.unique([i for split in splits for i in MEMBERS[split]])[subset or slice(None)]
    dataset = d.H5PYDataset(path, splits, subset, in_memory)
    assert (dataset.sources, dataset.num_examples) == (("dense", "ragged"), len(members))
    for request in requests(len(members), np.random.default_rng(0)):
        for actual, source in zip(dataset.get_data(None, request), (DENSE, RAGGED), strict=True):
            assert_same(actual, source[members][request])
    for request in len(members), [-len(members) - 1], [0.5], [True]:
        with pytest.raises(IndexError):
            dataset.get_data(None, request)


@pytest.mark.parametrize("request_", [0, slice(0, 2), [0, 1]])
def test_changing_a_batch_does_not_change_the_data_in_memory(path, request_):
    dataset = d.H5PYDataset(path, ["train"], load_in_memory=True)
    for source in dataset.get_data(None, request_):
        source += 1
    for actual, source in zip(dataset.get_data(None, 0), (DENSE, RAGGED), strict=True):
        assert_same(actual, source[1])


def test_labels_and_the_sources_that_all_splits_have(path):
    dataset = d.H5PYDataset(path, ("unlabelled", "test"))
    assert (dataset.sources, dataset.vlen_sources) == (("dense",), ["ragged"])
    assert dataset.get_example_stream().axis_labels == {
        "dense": ("feature",),
        "ragged": ("time", "feature"),
    }


def test_closing_one_stream_leaves_another_readable(path):
    dataset = d.H5PYDataset(path, "test")
    first, second = dataset.get_example_stream(), dataset.get_example_stream()
    iterator = second.get_epoch_iterator()
    next(iterator)
    first.close()
    assert_same(next(iterator)[0], DENSE[10])


def test_an_open_file_stays_open_and_is_pickled_as_its_path(path):
    with h5py.File(path) as file:
        dataset = d.H5PYDataset(file, ("test",))
        dataset.get_example_stream().close()
        assert_same(file["dense"][:], DENSE)
        assert_same(dataset.get_data(None, 1)[0], DENSE[10])
        pickled = pickle.dumps(dataset)
    for reader in dataset, pickle.loads(pickled):
        assert_same(reader.get_data(None, 0)[0], DENSE[9])


def test_a_file_in_memory_is_read_but_not_pickled():
    with h5py.File(io.BytesIO(), "w") as file:
        fill_hdf5_file(file, [("train", "x", DENSE)])
        dataset = d.H5PYDataset(file, ("train",))
        assert_same(dataset.get_data(None, 3)[0], DENSE[3])
        with pytest.raises(TypeError, match="not on a disk"):
            pickle.dumps(dataset)


def test_a_pickle_holds_assigned_arrays_but_not_loaded_ones(path):
    dataset = d.H5PYDataset(path, ("train",), load_in_memory=True, sources=("dense",))
    assert DENSE[1:8].tobytes() not in pickle.dumps(dataset)
    assert_same(pickle.loads(pickle.dumps(dataset)).data_sources[0], DENSE[1:8])
    dataset.data_sources = (-dataset.data_sources[0],)
    assert_same(pickle.loads(pickle.dumps(dataset)).get_data(None, 0)[0], -DENSE[1])


def test_memory_stays_flat_on_a_file_ten_times_larger(tmp_path):
    def peak(count):
        path = tmp_path / f"{count}.hdf5"
        with h5py.File(path, "w") as file:
            half = np.ones((count // 2, 256), "uint8")
            fill_hdf5_file(file, [("a", "x", half), ("b", "x", half)])
        tracemalloc.start()
        try:
            dataset = d.H5PYDataset(path, ("a", "b"), subset=slice(1, None))
            stream = d.DataStream(dataset, iteration_scheme=d.SequentialScheme(count - 1, 500))
            assert sum(int(x[:, 0].sum()) for (x,) in stream.get_epoch_iterator()) == count - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40_000) < 1.2 * peak(4_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((("dev",),), "'dev'.*'odd', 'test', 'train'"),
        (((),), "Choose from"),
        ((("uneven",),), "'dense': 2, 'ragged': 3"),
        ((("beyond",),), "split 'beyond', source 'dense'.*12 examples"),
        ((("test",), slice(0, 4)), "3 examples"),
        ((("test",), [3]), "Index 3"),
    ],
)
def test_what_the_file_cannot_give_is_explained(path, arguments, message):
    with pytest.raises(ValueError, match=f"set.hdf5.*{message}"):
        d.H5PYDataset(path, *arguments)


def test_bad_files_are_named(path, tmp_path):
    bad = tmp_path / "bad.hdf5"
    with pytest.raises(FileNotFoundError, match=r"no file .*bad\.hdf5"):
        d.H5PYDataset(bad, ("train",))
    for content in b"", b"text", path.read_bytes()[:2000]:
        bad.write_bytes(content)
        with pytest.raises(OSError, match=r"bad\.hdf5 as HDF5"):
            d.H5PYDataset(bad, ("train",))
    h5py.File(bad, "w").close()
    with pytest.raises(ValueError, match=r"bad\.hdf5 has no table.*fill_hdf5_file"):
        d.H5PYDataset(bad, ("train",))
    with h5py.File(bad, "w") as file:
        file.attrs["split"] = d.H5PYDataset.create_split_array({"train": {"x": (0, 1)}})
    with pytest.raises(ValueError, match=r"bad\.hdf5 lists the source 'x'"):
        d.H5PYDataset(bad, ("train",))


def test_a_table_whose_fields_have_the_shape_one_is_read(tmp_path):
    fields = [("split", "S3"), ("source", "S1"), ("start", "i8", (1,)), ("stop", "i8", (1,))]
    with h5py.File(tmp_path / "set.hdf5", "w") as file:
        file["x"] = DENSE
        file.attrs["split"] = np.array([("all", "x", 1, 3, 1)], [*fields, ("available", "?", (1,))])
    (found,) = d.H5PYDataset(tmp_path / "set.hdf5", ["all"], load_in_memory=True).data_sources
    assert_same(found, DENSE[1:3])

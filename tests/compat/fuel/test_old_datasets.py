import gzip
import os
import pickle
import shutil
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_the_data_path_is_a_list_and_a_string(fuel, monkeypatch):
    monkeypatch.setenv("FUEL_DATA_PATH", os.pathsep.join(["a/", "b"]))
    path = fuel.config_parser.config.data_path
    assert (path, path[1], path + ["c"]) == (["a/", "b"], "b", ["a/", "b", "c"])  # noqa: RUF005
    assert {os.path.join(path, "x"), path + "x", f"{path}x", path.rstrip("/") + "/x"} == {"a/x"}
    fuel.config.data_path = path
    try:
        assert pickle.loads(pickle.dumps(fuel.config.data_path)) == ["a/", "b"]
    finally:
        del fuel.config.data_path
    monkeypatch.delenv("FUEL_DATA_PATH")
    with pytest.raises(fuel.exceptions.ConfigurationError, match="FUEL_DATA_PATH"):
        os.path.join(fuel.config.data_path, "x")


def test_one_split_by_its_name(fuel, pixels, tmp_path):
    path = str(tmp_path / "mnist.hdf5")
    for dataset in (
        fuel.datasets.MNIST("train"),
        fuel.datasets.MNIST(which_set="train"),
        fuel.datasets.H5PYDataset(path=path, which_set="train"),
    ):
        assert_array_equal(dataset.get_data(dataset.open(), [3, 1])[0], pixels[[3, 1]], strict=True)
        assert dataset.which_set == "train"
    with pytest.raises(TypeError, match="not both"):
        fuel.datasets.MNIST(which_set="train", which_sets=("test",))


def test_the_keywords_of_the_first_mnist_give_its_layout(fuel, pixels):
    dataset = fuel.datasets.MNIST("train", start=2, stop=7)
    pickled = pickle.dumps(dataset)
    assert len(pickled) < pixels[2:7].nbytes
    for copy in dataset, pickle.loads(pickled):
        scheme = fuel.schemes.SequentialScheme(copy.num_examples, 9)
        stream = fuel.streams.DataStream.default_stream(copy, iteration_scheme=scheme)
        ((features, targets),) = stream.get_epoch_iterator()
        assert_allclose(features, pixels[2:7].reshape(5, 784) / 255, rtol=1e-6)
        assert targets.tolist() == copy.targets.tolist() == [[2], [3], [4], [5], [6]]
    binary = fuel.datasets.MNIST("train", binary=True, sources=("features",))
    assert_array_equal(binary.features, pixels.reshape(10, 784) >= 128)
    assert not hasattr(binary, "targets")
    assert_allclose(fuel.datasets.MNIST("train", flatten=False).features, pixels / 255, rtol=1e-6)


@pytest.mark.parametrize("in_memory", [False, True])
def test_flattening_named_sources(fuel, pixels, in_memory):
    dataset = fuel.datasets.MNIST("train", flatten=["features"], load_in_memory=in_memory)
    for request in 3, [3, 1], slice(2):
        assert_array_equal(dataset.get_data(None, request)[0], pixels.reshape(10, 784)[request])
    with pytest.raises(ValueError, match="Cannot flatten"):
        fuel.datasets.MNIST("train", flatten=["pixels"])


def test_a_subclass_finds_and_reads_its_file(fuel, pixels):
    class Digits(fuel.datasets.hdf5.H5PYDataset):
        def __init__(self, which_set):
            self.which_set = which_set
            super().__init__(os.path.join(fuel.config.data_path, "mnist.hdf5"), which_set)

    assert_array_equal(Digits("test")._file_handle["features"][:10], pixels)


def test_a_comment_may_come_third_in_a_split(fuel):
    (row,) = fuel.datasets.H5PYDataset.create_split_array({"a": {"x": (0, 5, "note")}})
    assert (row["stop"], row["comment"], bool(row["indices"])) == (5, b"note", False)


def test_datasets_that_only_name_their_sources(fuel):
    class Ones(fuel.datasets.Dataset):
        sources = ("x",)

        def get_data(self, state=None, request=None):
            return self.filter_sources((1,))

    assert Ones().get_data() == (1,)
    stream = fuel.datasets.ContainerDataset([4], sources=("n",)).get_default_stream()
    assert list(stream.get_epoch_iterator(as_dict=True)) == [{"n": 4}]


@pytest.mark.parametrize(
    ("name", "arguments", "filename"),
    [
        ("Adult", (), "adult"),
        ("CalTech101Silhouettes", (), "caltech101_silhouettes28"),
        ("CelebA", ("64",), "celeba_64"),
        ("DogsVsCats", (), "dogs_vs_cats"),
        ("ILSVRC2012", (), "ilsvrc2012"),
        ("Iris", (), "iris"),
    ],
)
def test_a_built_in_dataset_reads_its_file(fuel, pixels, tmp_path, name, arguments, filename):
    shutil.copy(tmp_path / "mnist.hdf5", tmp_path / f"{filename}.hdf5")
    dataset = getattr(fuel.datasets, name)(*arguments, ("train",), subset=slice(4))
    assert_array_equal(dataset.get_data(None, slice(None))[0], pixels[:4])
    if not arguments:
        assert getattr(fuel.datasets, name)(which_set="test").num_examples == 2


def test_the_billion_words_are_found_by_partition(fuel, pixels, tmp_path):
    folder = tmp_path / "1-billion-word" / "heldout-monolingual.tokenized.shuffled"
    folder.mkdir(parents=True)
    (folder / "news.en.heldout-00007-of-00050").write_text("a b\n")
    words = {"<UNK>": 0, "</S>": 1, "a": 2}
    stream = fuel.datasets.OneBillionWord("heldout", [7], words, bos_token=None)
    assert list(stream.get_example_stream().get_epoch_iterator()) == [([2, 0, 1],)]
    with pytest.raises(ValueError, match="partitions"):
        fuel.datasets.OneBillionWord("training", [0], words)


def test_converting_mnist(fuel, pixels, tmp_path):
    for prefix in "train", "t10k":
        images = struct.pack(">4I", 2051, 10, 28, 28) + pixels.tobytes()
        labels = struct.pack(">2I", 2049, 10) + bytes(range(10))
        (tmp_path / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    mnist = fuel.converters.mnist
    (path,) = mnist.convert_mnist(tmp_path, tmp_path, dtype="float32")
    features, targets = fuel.datasets.H5PYDataset(path, "test").get_data(None, slice(None))
    assert_allclose(features, pixels / 255, rtol=1e-6)
    assert_array_equal(mnist.read_mnist_labels(tmp_path / "t10k-labels-idx1-ubyte.gz"), targets)
    binary = mnist.read_mnist_images(tmp_path / "t10k-images-idx3-ubyte.gz", "bool")
    assert_array_equal(binary, np.greater(pixels, 127), strict=True)


def test_gzipped_text_is_opened_as_text(fuel, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress("é\n".encode("latin1")))
    with fuel.utils.formats.open_(tmp_path / "a.gz", encoding="latin1") as file:
        assert list(file) == ["é\n"]


def test_what_is_left_out_says_what_to_use(fuel):
    with pytest.raises(NotImplementedError, match="H5PYDataset"):
        fuel.datasets.PytablesDataset("a.h5", ("x",))
    with pytest.raises(NotImplementedError, match="MultiProcessing"):
        fuel.streams.ServerDataStream(("x",), True)
    with pytest.raises(ImportError, match="FUEL_DATA_PATH"):
        __import__("fuel.downloaders.mnist")

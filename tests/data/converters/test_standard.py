"""From the publishers' files to the well-known datasets."""

import gzip
import shutil
import struct
import tarfile

import h5py
import numpy as np
import pytest

from brickutils import data as d
from brickutils._cli import main
from brickutils.data.converters import MissingInputFiles, convert, fill_hdf5_file

RNG = np.random.default_rng(0)
DIGITS = RNG.integers(256, size=(5, 28, 28), dtype="uint8")
PHOTOS = RNG.integers(256, size=(12, 3, 32, 32), dtype="uint8")
LABELS = RNG.integers(10, size=(12, 2), dtype="uint8")


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FUEL_DATA_PATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def mnist(folder):
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(DIGITS[:3])))
    (folder / "train-labels-idx1-ubyte").write_bytes(idx(LABELS[:3, 0]))
    (folder / "t10k-images-idx3-ubyte").write_bytes(idx(DIGITS[3:]))
    (folder / "t10k-labels.idx1-ubyte").write_bytes(idx(LABELS[3:5, 0]))
    return folder


def write_cifar(folder, classes, form="extracted"):
    if classes == 10:
        inner = folder / "cifar-10-batches-bin"
        files = {f"data_batch_{i + 1}.bin": [2 * i, 2 * i + 1] for i in range(5)}
        files["test_batch.bin"] = [10, 11]
    else:
        inner, files = folder / "cifar-100-binary", {"train.bin": range(10), "test.bin": [10, 11]}
    inner = folder if form == "flat" else inner
    inner.mkdir(exist_ok=True)
    for name, rows in files.items():
        records = (LABELS[i, : 1 + (classes == 100)].tobytes() + PHOTOS[i].tobytes() for i in rows)
        (inner / name).write_bytes(b"".join(records))
    if form != "archive":
        return inner
    with tarfile.open(archive := folder / f"cifar-{classes}-binary.tar.gz", "w:gz") as tar:
        tar.add(inner, inner.name)
    shutil.rmtree(inner)
    return archive


def test_mnist_is_converted_found_and_scaled(mnist, float32):
    assert convert("mnist", mnist) == mnist / "mnist.hdf5"
    features, targets = d.MNIST(("train", "test")).data_sources
    np.testing.assert_array_equal(features, DIGITS[:, None], strict=True)
    np.testing.assert_array_equal(targets, LABELS[:5, :1], strict=True)
    stream = d.DataStream.default_stream(
        d.MNIST(["test"]), iteration_scheme=d.SequentialScheme(2, 2)
    )
    features, targets = next(stream.get_epoch_iterator())
    np.testing.assert_allclose(features, DIGITS[3:, None] / 255, rtol=1e-6)
    assert (features.dtype, targets.dtype) == ("float32", "uint8")
    assert stream.axis_labels["features"] == ("batch", "channel", "height", "width")


@pytest.mark.parametrize("form", ["extracted", "flat", "archive"])
@pytest.mark.parametrize(
    ("classes", "dataset", "labels"),
    [(10, d.CIFAR10, ["targets"]), (100, d.CIFAR100, ["coarse_labels", "fine_labels"])],
)
def test_cifar_is_converted_from_each_form(folder, form, classes, dataset, labels):
    write_cifar(folder, classes, form)
    convert(f"cifar{classes}", folder)
    for split, rows in ("train", slice(10)), ("test", slice(10, 12)):
        features, *targets = dataset([split], sources=["features", *labels]).data_sources
        np.testing.assert_array_equal(features, PHOTOS[rows], strict=True)
        np.testing.assert_array_equal(np.hstack(targets), LABELS[rows, : len(labels)], strict=True)


def test_the_command_writes_to_a_new_output_folder(mnist, capsys):
    assert main(["convert", "mnist", str(mnist), "-o", str(mnist / "out")]) == 0
    assert str(mnist / "out" / "mnist.hdf5") in capsys.readouterr().out
    assert d.H5PYDataset(mnist / "out" / "mnist.hdf5", ["train"]).num_examples == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t10k-images-idx3-ubyte", idx(DIGITS[3:])[:-1], "truncated"),
        ("t10k-images-idx3-ubyte", idx(DIGITS[3:]) + b"\0", "too long"),
        ("t10k-images-idx3-ubyte", idx(LABELS[:, 0]), "not an IDX file of images"),
        ("t10k-images-idx3-ubyte", b"", "not an IDX file"),
        ("t10k-images-idx3-ubyte", idx(DIGITS), "5 images.*2 labels"),
        ("t10k-images-idx3-ubyte", idx(DIGITS[3:, :9]), r"\(9, 28\)"),
        ("train-images-idx3-ubyte.gz", gzip.compress(idx(DIGITS[:3]))[:-20], "truncated"),
        ("train-images-idx3-ubyte.gz", b"<html>Not found</html>", "not the kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_idx_file_is_named_and_the_old_result_stays(mnist, name, content, message):
    before = convert("mnist", mnist).read_bytes()
    (mnist / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        convert("mnist", mnist)
    assert (mnist / "mnist.hdf5").read_bytes() == before


def test_a_failed_write_leaves_nothing(mnist, monkeypatch):
    def fail(*args):
        raise OSError("No space left on device")

    before = set(mnist.iterdir())
    monkeypatch.setattr("brickutils.data.converters._standard.fill_hdf5_file", fail)
    with pytest.raises(OSError, match="No space"):
        convert("mnist", mnist)
    assert set(mnist.iterdir()) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-5], "truncated"),
        (lambda content: content[:3073], "1 images"),
        (lambda content: b"\xff" + content[1:], "255 among its targets"),
    ],
)
def test_a_bad_cifar_file_is_named(folder, spoil, message):
    path = write_cifar(folder, 10) / "data_batch_3.bin"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"data_batch_3.bin.*{message}"):
        convert("cifar10", folder)


@pytest.mark.parametrize("kept", [0, 5000, -4])
def test_a_truncated_archive_is_named(folder, kept):
    archive = write_cifar(folder, 100, "archive")
    archive.write_bytes(archive.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"binary\.tar\.gz is truncated"):
        convert("cifar100", folder)


def test_missing_files_are_listed(mnist):
    (mnist / "train-labels-idx1-ubyte").unlink()
    (write_cifar(mnist, 10) / "test_batch.bin").unlink()
    expected = {
        "mnist": ["train-labels-idx1-ubyte"],
        "cifar10": ["test_batch.bin"],
        "cifar100": ["train.bin", "test.bin"],
    }
    for dataset, names in expected.items():
        with pytest.raises(MissingInputFiles, match=", ".join(names)) as caught:
            convert(dataset, mnist)
        assert caught.value.filenames == names
    with pytest.raises(ValueError, match="mnist, cifar10, cifar100"):
        convert("svhn", mnist)


@pytest.mark.parametrize(
    ("make", "name", "way"),
    [
        (d.MNIST, "mnist", "brickutils convert mnist"),
        (d.CIFAR10, "cifar10", "brickutils convert cifar10"),
        (d.CIFAR100, "cifar100", "brickutils convert cifar100"),
        (d.BinarizedMNIST, "binarized_mnist", "fill_hdf5_file"),
        (lambda sets: d.SVHN(2, sets), "svhn_format_2", "fill_hdf5_file"),
    ],
)
def test_each_dataset_says_where_it_looked_and_reads_its_file(folder, make, name, way):
    with pytest.raises(FileNotFoundError, match=f"{name}.hdf5.*{way}") as caught:
        make(["train"])
    assert str(folder) in str(caught.value)
    with h5py.File(folder / f"{name}.hdf5", "w") as file:
        fill_hdf5_file(file, [("train", "features", PHOTOS)])
    np.testing.assert_array_equal(make(["train"]).get_data(None, 4)[0], PHOTOS[4])

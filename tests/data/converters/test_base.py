import io
import pickle

import h5py
import numpy as np
import pytest

from brickutils.data import H5PYDataset
from brickutils.data.converters import MissingInputFiles, check_exists, fill_hdf5_file, progress_bar


@pytest.fixture
def file():
    with h5py.File(io.BytesIO(), "w") as file:
        yield file


def test_splits_are_stacked_and_listed(file):
    fill_hdf5_file(file, [("é", "x", [1, 2], "note"), ("é", "y", [5, 6]), ("test", "x", [3])])
    assert file["x"][:].tolist() == [1, 2, 3]
    assert file.attrs["split"][
        ["split", "source", "start", "stop", "available", "comment"]
    ].tolist() == [
        ("é".encode(), b"x", 0, 2, True, b"note"),
        ("é".encode(), b"y", 0, 2, True, b""),
        (b"test", b"x", 2, 3, True, b""),
        (b"test", b"y", 0, 0, False, b""),
    ]


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_source_is_ragged_if_any_split_is(file, in_memory):
    splits = {"a": [[1], [], [2, 3]], "b": [[4, 5], [6, 7]]}
    fill_hdf5_file(file, [(split, "x", rows) for split, rows in splits.items()])
    for split, rows in splits.items():
        (x,) = H5PYDataset(file, [split], load_in_memory=in_memory).get_data(None, slice(None))
        assert [row.tolist() for row in x] == rows


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        ([("a", "x", [1]), ("a", "y", [1, 2])], None, "'a' differ in length"),
        ([("a", "y", [1]), ("a", "x", [1]), ("b", "x", [0.5])], None, "'x' must be alike"),
        ([("a", "x", np.ones((1, 2))), ("b", "x", np.ones((1, 3)))], None, r"\(2,\).*\(3,\)"),
        ([("a", "x", [1]), ("a", "x", [1])], None, "twice"),
        ([("a", "x", ["word"])], None, "text"),
        ([("a", "x", [1])], {"x": ("batch", "index")}, "1 axes"),
        ([("a", "x", [1])], {"y": ("batch",)}, "'y'"),
        ([], None, "at least one"),
    ],
)
def test_bad_data_writes_nothing(file, data, labels, message):
    with pytest.raises(ValueError, match=message):
        fill_hdf5_file(file, data, labels)
    assert not [*file, *file.attrs]


def test_check_exists_lists_what_is_missing(tmp_path):
    converter = check_exists(["a", "b"])(lambda directory, extra: extra)
    (tmp_path / "a").touch()
    with pytest.raises(MissingInputFiles, match="lacks b") as caught:
        converter(tmp_path, 1)
    assert isinstance(caught.value, OSError)
    assert pickle.loads(pickle.dumps(caught.value)).filenames == ["b"]
    (tmp_path / "b").touch()
    assert converter(tmp_path, extra=7) == 7


def test_the_progress_bar_is_one_line_off_a_terminal(capsys):
    with progress_bar("[digits]", 3) as bar:
        bar.update(2)
    assert capsys.readouterr().out == "Converting [digits]\n"

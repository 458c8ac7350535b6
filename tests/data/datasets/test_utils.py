import os
import pickle

import cloudpickle
import numpy as np
import pytest

from brickutils.data._datasets.subset import Subset
from brickutils.data._datasets.utils import (
    do_not_pickle_attributes,
    find_in_data_path,
    remember_cwd,
)


def test_subsets_behave_like_sorted_sets():
    rng, everything = np.random.default_rng(0), np.arange(9)

    def choice(n):
        if rng.random() < 0.5:
            return slice(*rng.integers(-n, n + 1, 2), rng.choice([1, 1, 2]))
        return rng.integers(n, size=rng.integers(5)).tolist() if n else []

    for _ in range(300):
        a, b = choice(9), choice(9)
        union, expected = Subset(a, 9) + Subset(b, 9), np.union1d(everything[a], everything[b])
        assert union.get_list_representation() == expected.tolist()
        assert union.is_list == (np.diff(expected) > 1).any()
        assert union.is_empty == (len(expected) == 0)
        inner = choice(len(expected))
        part = Subset.subset_of(union, inner)
        assert part.get_list_representation() == np.unique(expected[inner]).tolist()
        assert union.index_within_subset(list(range(9)), inner) == expected[inner].tolist()


def test_the_first_folder_with_the_file_wins(tmp_path, monkeypatch):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders[1:]:
        folder.mkdir()
        (folder / "set").touch()
    monkeypatch.setenv("FUEL_DATA_PATH", os.pathsep.join(map(str, folders)))
    assert find_in_data_path("set") == str(folders[1] / "set")
    with pytest.raises(FileNotFoundError, match="FUEL_DATA_PATH") as caught:
        find_in_data_path("other")
    assert all(str(folder) in str(caught.value) for folder in folders)


def test_the_folder_is_remembered(tmp_path):
    before = os.getcwd()
    with remember_cwd():
        os.chdir(tmp_path)
    assert os.getcwd() == before


def test_lazy_attributes_are_loaded_again_after_unpickling():
    @do_not_pickle_attributes("table", "forgotten")
    class Lazy:
        loads = 0

        def load(self):
            self.loads += 1
            self.table = [self.loads]

    lazy = Lazy()
    assert lazy.table == lazy.table == [1]
    assert pickle.loads(cloudpickle.dumps(lazy)).table == [2]
    with pytest.raises(ValueError, match="must set forgotten"):
        _ = lazy.forgotten

import os
import pickle

import cloudpickle
import pytest

from brickutils.compat._fuel.files import remember_cwd
from brickutils.compat._fuel.lazy import do_not_pickle_attributes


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


def test_a_subset_has_its_old_helpers(fuel):
    from fuel.utils import Subset

    assert Subset.empty_subset(3).is_empty
    assert not Subset([1], 3).is_empty
    assert Subset.slice_to_numerical_args(slice(1, None), 3) == (1, 3, 1)

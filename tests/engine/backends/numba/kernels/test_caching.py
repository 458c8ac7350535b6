import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

from brickutils.engine._backends.numba.kernels import caching
from brickutils.engine._backends.numba.kernels.caching import cached_kernel


def first_doubled(x):
    return 2 * x[0]


def run(dtype):
    """Call the kernel as a new job would, and say whether that had to compile."""
    kernel = cached_kernel()(first_doubled)
    assert kernel(np.array([1.5, 7], dtype)) == 3
    return bool(kernel.stats.cache_misses)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # Numba reads the environment again whenever it compiles.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.core.config.reload_config()
    yield tmp_path / "brickutils"
    monkeypatch.undo()
    numba.core.config.reload_config()


def test_code_filed_under_another_signature_is_not_believed(folder):
    assert run("float32") and run("float64")
    assert not run("float32") and not run("float64")
    one, other = folder.iterdir()
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])
    assert run("float32") and run("float64")


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:900] + bytes(500) + x[1400:]],
    ids=["empty", "truncated", "a hole"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    run("float64")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert run("float64") and not run("float64")


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("Not even root can put a file in here.")
    assert run("float64") and run("float64")


def test_a_change_to_any_file_of_the_kernels_compiles_anew(folder, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(caching.__file__).parent, tmp_path / "kernels")
    monkeypatch.setattr(caching, "_KERNELS", caching.digest_of(copy))
    assert run("float64") and not run("float64")
    with (copy / "functions.py").open("a") as file:
        file.write("# Changed.")
    monkeypatch.setattr(caching, "_KERNELS", caching.digest_of(copy))
    assert run("float64")

import errno
import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import Checkpoint, FinishAfter, Load, Model, function, shared_floatx
from brickutils.bricks import BatchNormalization, Linear, Sequence
from brickutils.engine._traversal import nodes_of
from brickutils.graph.roles import PERSISTENT, add_role
from brickutils.training.checkpoints import (
    CheckpointError,
    add_to_dump,
    dump,
    load,
    load_parameters,
    secure_dump,
)
from brickutils.training.checkpoints._archive import write_archive
from tests.training.problems import INIT, Do, Regression

W = np.arange(6.0).reshape(2, 3)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "run.tar"
    loop = Regression().run(
        Checkpoint(path, save_separately=["log"], save_main_loop=True),
        FinishAfter(after_epoch=True),
    )
    return path, loop


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def rewrite(path, **changes):
    with tarfile.open(path) as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    manifest = {**json.loads(members["_manifest.json"]), **changes.pop("manifest", {})}
    members = {name: [x] for name, x in {**members, **changes}.items() if name != "_manifest.json"}
    write_archive(path, manifest, members)


def test_the_parameters_are_laid_out_as_in_blocks(saved):
    path, loop = saved
    with tarfile.open(path) as tar, np.load(tar.extractfile("_parameters")) as arrays:
        found = {name.replace("|", "/"): array for name, array in arrays.items()}
    np.testing.assert_equal(found, dict(loop.model.get_parameter_values()))


@pytest.mark.parametrize(
    "members",
    [
        {"mlp-linear_0.W": npy(W), "pkl": b"never read"},
        {"-mlp-linear_0.W.npy": npy(W)},
        {"/mlp/linear_0.W.npy": npy(W)},
    ],
)
def test_older_layouts_are_read(members, tmp_path):
    with zipfile.ZipFile(tmp_path / "old", "w") as container:
        for name, content in members.items():
            container.writestr(name, content)
    np.testing.assert_equal(dict(load_parameters(tmp_path / "old")), {"/mlp/linear_0.W": W})


def test_any_name_survives(tmp_path):
    linear = Linear(2, 3, name="a|b-c/d.e é", **INIT)
    linear.initialize()
    model = Model(linear.apply(pt.matrix("x")))
    dump(None, tmp_path / "p.tar", model.parameters)
    assert load_parameters(tmp_path / "p.tar").keys() == model.get_parameter_dict().keys()


def test_persistent_variables_ride_along_with_the_parameters(tmp_path):
    def make():
        linear = Linear(2, 3, **INIT)
        linear.initialize()
        add_role(mean := shared_floatx(0, "mean"), PERSISTENT)
        return Model(linear.apply(pt.matrix("x")) - mean), mean

    (first, first_mean), (second, second_mean) = make(), make()
    first_mean.set_value(4.0)
    second.set_parameter_values(pickle.loads(pickle.dumps(first.get_parameter_values())))
    assert second_mean.get_value() == 4


def test_only_load_unpickles(saved):
    path, loop = saved
    rewrite(path, _pkl=b"not a pickle")
    other = Regression(seed=2).run(Load(path, True, True), FinishAfter(after_n_epochs=1))
    np.testing.assert_equal(other.model.get_parameter_values(), load_parameters(path))
    assert load(path, "log").status["iterations_done"] == loop.status["iterations_done"]
    with pytest.raises(pickle.UnpicklingError):
        load(path)


def test_a_pickle_needs_the_versions_that_wrote_it(saved):
    path, _ = saved
    rewrite(path, manifest={"libraries": {"pytensor": "2.0"}})
    with pytest.raises(CheckpointError, match=r"run\.tar needs .* pytensor 2\.0"):
        load(path)
    assert len(load_parameters(path)) == 6


def test_lambdas_and_local_classes_are_pickled(tmp_path):
    class Local(Linear):
        pass

    brick = Local(2, 3, **INIT)
    brick.initialize()
    x = pt.matrix("x")
    with open(tmp_path / "f", "w+b") as file:
        dump((x, brick.apply(x), lambda: 7), file, brick.parameters)
        add_to_dump(brick, file, "brick", brick.parameters)
        (x, y, seven), again = load(file), load(file, "brick")
    np.testing.assert_allclose(function([x], y)(np.eye(2)), brick.W.get_value() + 0.1)
    assert seven() == 7
    np.testing.assert_equal(again.W.get_value(), brick.W.get_value())


def test_a_graph_5000_operations_deep_is_pickled(tmp_path):
    y = pt.vector("x")
    for _ in range(5000):
        y = pt.tanh(y)
    dump(y, tmp_path / "deep")
    assert len(nodes_of([load(tmp_path / "deep")])) == 5000


def test_an_open_file_costs_only_the_pickle(tmp_path):
    path, holder = tmp_path / "run.tar", Do(None)
    with open(tmp_path / "notes", "w") as holder.notes, pytest.warns(UserWarning) as warned:
        Regression().run(
            holder,
            Checkpoint(path, save_main_loop=True, after_epoch=True),
            FinishAfter(after_n_epochs=2),
        )
    assert ["Do.notes" in str(warning.message) for warning in warned] == [True]
    loop = Regression().run(Do(None), Load(path, True, True), FinishAfter(after_n_epochs=3))
    assert loop.status["iterations_done"] == 9
    with pytest.raises(CheckpointError, match=r"Do\.notes"):
        load(path)


def test_every_truncation_is_reported_or_harmless(saved, tmp_path):
    path, _ = saved
    content, cut = path.read_bytes(), tmp_path / "cut.tar"
    with tarfile.open(path) as tar:
        last = tar.getmembers()[-1]
    for size in [1, 100, 300, *range(512, last.offset_data + last.size, 256)]:
        cut.write_bytes(content[:size])
        with pytest.raises(CheckpointError, match=r"cut\.tar .*truncated"):
            load_parameters(cut)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (pickle.dumps(W), "not a tar"), (b"PK?", "damaged")]
)
def test_a_file_of_another_kind(content, cause, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(CheckpointError, match=f"other .*{cause}"):
        load_parameters(tmp_path / "other")


def test_a_newer_version_is_refused(saved):
    rewrite(saved[0], manifest={"version": 3})
    with pytest.raises(CheckpointError, match=r"run\.tar has the format version 3"):
        load_parameters(saved[0])


@pytest.mark.parametrize(("size", "cause"), [(10**12, "limit of 16 GiB"), (10**9, "holds less")])
def test_a_header_that_claims_too_much(size, cause, tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (size,)}
    with zipfile.ZipFile(tmp_path / "big", "w") as container, container.open("W.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(CheckpointError, match=f"big.*W.npy.*{cause}"):
        load_parameters(tmp_path / "big")


def test_objects_in_an_npz_are_not_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", W=np.array([{}]))
    with pytest.raises(CheckpointError, match="pickled objects"):
        load_parameters(tmp_path / "objects.npz")


def test_a_full_disk_leaves_the_previous_file(saved):
    path, _ = saved
    before, staged = path.read_bytes(), []

    def fill_the_disk(_, file):
        staged.append(os.path.dirname(file.name))
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"run\.tar, which is left as it was"):
        secure_dump(None, path, fill_the_disk)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["run.tar"])
    assert staged == [str(path.parent.resolve())]


def test_a_kill_in_the_middle_of_a_write_leaves_the_previous_file(saved):
    path, loop = saved
    script = """
import os, sys
from brickutils.training.checkpoints import secure_dump
def die_halfway(_, file):
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), 9)
secure_dump(None, sys.argv[1], die_halfway)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    np.testing.assert_equal(load_parameters(path), loop.model.get_parameter_values())
    dump(loop, path)
    assert os.listdir(path.parent) == ["run.tar"]


def test_dump_finds_the_statistics_of_a_brick_without_parameters(tmp_path):
    normalize = BatchNormalization(3, learn_scale=False, learn_shift=False)
    linear = Linear(2, 3, **INIT)
    Sequence([linear, normalize]).initialize()
    dump(None, tmp_path / "p.tar", linear.parameters)
    assert sorted(load_parameters(tmp_path / "p.tar").persistent) == [
        f"/sequence/batchnormalization.population_{name}" for name in ("mean", "stdev")
    ]


def test_dump_refuses_a_misspelt_keyword(tmp_path):
    with pytest.raises(TypeError, match="paramters"):
        dump({}, tmp_path / "run.tar", paramters=[])
    assert not list(tmp_path.iterdir())

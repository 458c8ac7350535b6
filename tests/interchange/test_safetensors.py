import os
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from brickutils import Model, shared_floatx
from brickutils.bricks import LSTM, BatchNormalizedMLP, Linear, Sequence, Tanh
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.graph.roles import PARAMETER, add_role
from brickutils.interchange import load_safetensors, save_safetensors

NORM = "/mlp/batch_norm_activation_0/batchnormalization"


def network(seed, outputs=3):
    mlp = BatchNormalizedMLP([Tanh()], [2, outputs], name="mlp", seed=seed)
    mlp.weights_init = IsotropicGaussian()
    mlp.initialize()
    mlp.children[1].children[0].population_mean.set_value(np.full(outputs, float(seed)))
    return mlp


def values(brick):
    found = Model(brick.apply(pt.matrix())).get_parameter_values()
    return {**found, **found.persistent}


@pytest.fixture
def file(tmp_path):
    save_safetensors(network(1), tmp_path / "mlp.safetensors", metadata={"epoch": "3"})
    return tmp_path / "mlp.safetensors"


def test_parameters_and_statistics_go_out_by_path_and_come_back(file):
    names = ["batch_norm_scale", "batch_norm_shift", "population_mean", "population_stdev"]
    assert set(load_file(file)) == {"/mlp/linear_0/W", *(f"{NORM}/{x}" for x in names)}
    with safe_open(file, "np") as opened:
        assert opened.metadata() == {"epoch": "3"}
    load_safetensors((other := network(2)).apply(pt.matrix()), file)
    np.testing.assert_equal(values(other), values(network(1)))


def test_a_graph_has_the_parameters_of_its_loops_and_of_no_brick(tmp_path):
    lstm, gain = LSTM(1, weights_init=IsotropicGaussian()), shared_floatx(2.0, "gain")
    lstm.initialize()
    add_role(gain, PARAMETER)
    output = gain * lstm.apply(pt.tensor3())[0]
    save_safetensors(output, tmp_path / "a")
    assert len(saved := load_file(tmp_path / "a")) == 7 and saved["gain"].shape == ()
    gain.set_value(0.0)
    load_safetensors(output, tmp_path / "a")
    assert gain.get_value() == 2


@pytest.mark.parametrize("dtype", [None, "float16", "bfloat16"])
def test_a_type_for_the_file_and_any_order_in_memory(dtype, tmp_path):
    first, second = Linear(2, 3, use_bias=False), Linear(2, 3, use_bias=False)
    first.allocate()
    first.W.set_value(np.arange(6.0).reshape(3, 2).T, borrow=True)
    save_safetensors(first, tmp_path / "a", dtype=dtype)
    assert load_file(tmp_path / "a")["/linear/W"].dtype.name == (dtype or "float64")
    load_safetensors(second, tmp_path / "a")
    np.testing.assert_array_equal(second.W.get_value(), first.W.get_value(), strict=True)


def test_renaming_and_skipping(file):
    whole = Sequence([body := network(2)], name="net")
    whole.initialize()
    load_safetensors(whole, file, rename={"/mlp": "/net/mlp"}, skip="**/population_*")
    np.testing.assert_equal(body.children[0].W.get_value(), network(1).children[0].W.get_value())
    assert body.children[1].children[0].population_mean.get_value().tolist() == [2, 2, 2]


def test_all_misfits_are_listed_and_nothing_changes(file):
    with pytest.raises(ValueError, match="nothing was loaded") as caught:
        load_safetensors(other := network(2, outputs=4), file)
    assert str(caught.value).count("the model needs") == 5
    np.testing.assert_equal(values(other), values(network(2, outputs=4)))


def test_a_save_that_fails_leaves_the_file_as_it_was(file, monkeypatch):
    before = file.read_bytes()
    with pytest.raises(ValueError, match="/linear/W is all NaN"):
        save_safetensors(Linear(2, 2), file)
    with pytest.raises(ValueError, match="population_mean has values that are too large"):
        save_safetensors(network(10**6), file, dtype="float16")

    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_safetensors(network(2), file)
    assert file.read_bytes() == before and os.listdir(file.parent) == [file.name]


def test_a_file_of_another_kind_says_what_to_do(file):
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"mlp\.safetensors cannot be read.*cut short"):
        load_safetensors(network(1), file)
    save_file({"fc.weight": np.ones(1)}, file)
    with pytest.raises(ValueError, match="use load_pytorch"):
        load_safetensors(network(1), file)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        load_safetensors(network(1), file.parent)
    with pytest.raises(FileNotFoundError, match="absent"):
        load_safetensors(network(1), file.with_name("absent"))

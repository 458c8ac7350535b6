"""Dumps, plain pickles and plots, as the first Blocks wrote them."""

import importlib
import pickle

import numpy as np
import pytest
from blocks.dump import extract_parameter_values, load_parameter_values, save_parameter_values
from blocks.extensions import FinishAfter
from blocks.extensions.monitoring import TrainingDataMonitoring
from blocks.extensions.saveload import Dump, LoadFromDump, SerializeMainLoop
from blocks.scripts import continue_training
from numpy.testing import assert_allclose
from PIL import Image

from tests.compat.blocks.problem import MODELS, Heavy, Problem, descended


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("steps", [3, 4])
def test_a_dump_resumes(kind, steps, tmp_path):
    folder, model = tmp_path / "dump", MODELS[kind]
    Problem().run(
        LoadFromDump(folder), Dump(folder), FinishAfter(after_n_batches=steps), model=model
    )
    assert list(np.load(folder / "params.npz")) == ["-mlp-linear_0.W"]
    second = Problem()
    loop = second.run(LoadFromDump(folder), FinishAfter(after_n_batches=8), model=model)
    assert_allclose(second.W.get_value(), descended(8))
    assert (loop.status.epochs_done, loop.log[steps].loaded_from) == (2, str(folder))


def test_a_serialized_loop_is_a_plain_pickle_and_goes_on(tmp_path):
    saving = SerializeMainLoop(tmp_path / "run.pkl", ["model"], after_n_batches=2, after_training=0)
    Problem(Heavy()).run(saving, FinishAfter(after_n_batches=5))
    model = pickle.loads((tmp_path / "run_model.pkl").read_bytes())
    assert_allclose(model.get_param_values()["/mlp/linear_0.W"], descended(2, 0.5))
    loop = continue_training(tmp_path / "run.pkl")
    assert_allclose(loop.algorithm.params[0].get_value(), descended(5, 0.5))


def test_parameter_values_keep_their_keys(tmp_path):
    values = {**extract_parameter_values(Problem().mlp), "/my-brick.b": np.arange(2.0)}
    save_parameter_values(values, tmp_path / "values")
    np.testing.assert_equal(dict(load_parameter_values(tmp_path / "values.npz")), values)


@pytest.mark.parametrize("package", ["blocks", "blocks.extras", "blocks_extras"])
def test_plot_writes_a_png_named_after_the_document(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem, module = Problem(), importlib.import_module(f"{package}.extensions.plot")
    plot = module.Plot(
        document="MNIST 0.1/a",
        channels=[["cost"]],
        start_server=True,
        open_browser=True,
        server_url="http://localhost:5006",
        after_every_epoch=False,
    )
    monitor = TrainingDataMonitoring([problem.cost], after_batch=True)
    problem.run(monitor, plot, FinishAfter(after_n_epochs=1))
    with Image.open("MNIST 0.1_a.png") as image:
        assert image.format == "PNG"


def test_a_plot_manager_writes_curves_and_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem, plot = Problem(), importlib.import_module("blocks_extras.extensions.plot")
    images = plot.DisplayImage([lambda: np.array([[0.0, 300], [10, 20]])])
    manager = plot.PlotManager("run", [plot.Plotter([["cost"]], titles=["Cost"]), images])
    monitor = TrainingDataMonitoring([problem.cost], after_batch=True)
    problem.run(monitor, manager, FinishAfter(after_n_epochs=1))
    assert (tmp_path / "run.png").exists()
    with Image.open("run_0.png") as image:
        assert np.array(image)[..., 1].tolist() == [[10, 20], [0, 255]]

import argparse
import json
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

from brickutils import GradientDescent, MainLoop, apply_dropout, find, fit
from brickutils.algorithms import CompositeRule, Momentum, Restrict, Scale, StepClipping
from brickutils.data import ConstantScheme, as_stream
from brickutils.data.transformers import Batch, Unpack
from brickutils.extensions import Checkpoint, ExponentialDecay, FinishAfter, Resume
from brickutils.training.checkpoints import dump
from tests.training.problems import Do, Regression


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recorded(path="run.tar"):
    with tarfile.open(path) as tar:
        return json.load(tar.extractfile("_hyperparameters.json"), parse_constant=pytest.fail)


def test_a_checkpoint_has_the_settings_that_the_script_gave():
    def train(epochs):
        problem, rule = Regression(), Momentum(0.1, 0.9)
        graph = apply_dropout(problem.model, find(problem.model, "/mlp/linear_0/output"), 0.25)
        fit(
            4 * graph.outputs[0] + 0.003 * (problem.mlp.children[0].W ** 2).sum(),
            problem.data,
            epochs=epochs,
            batch_size=6,
            step_rule=CompositeRule([StepClipping(5), rule]),
            extensions=[ExponentialDecay(rule.learning_rate, 0.5)],
            freeze="/mlp/linear_2/b",
            checkpoint="run.tar",
            progress=False,
            diagnose=False,
            hyperparameters={"fold": 2, "corpus": {"name": "tiny"}},
        )
        assert rule.learning_rate.get_value() == 0.1 / 2**epochs

    wanted = {
        "fold": 2,
        "corpus.name": "tiny",
        "step_rule": "CompositeRule(StepClipping, Momentum)",
        "step_rule.threshold": 5,
        "step_rule.learning_rate": 0.1,
        "step_rule.momentum": 0.9,
        "step_rule.nesterov": False,
        "frozen": ["/mlp/linear_2/b"],
        "trained_parameters": 44,
        "batch_size": 6,
        "examples": 12,
        "seed": 1,
        "floatX": "float64",
        "cost.factors": [0.003, 4],
        "dropout of /mlp/linear_0/output": 0.25,
        "/mlp.dims": [3, 4, 4, 2],
        "/mlp.activations": ["Tanh", "Tanh", None],
        "/mlp.weights_init": "IsotropicGaussian(std=0.5, mean=0)",
        "/mlp/linear_1": "Linear",
        "ExponentialDecay.parameter": "learning_rate",
        "ExponentialDecay.rate": 0.5,
    }
    for epochs in 1, 2:
        train(epochs)
        assert {name: recorded().get(name) for name in wanted} == wanted
        assert recorded()["FinishAfter"] == f"after_n_epochs={epochs}"


def test_rules_with_the_same_setting_stay_apart():
    rules = [Restrict(Scale(0.1), "/**/W"), Restrict(Scale(0.2), "/**/b")]
    dump(Regression(CompositeRule(rules)).loop(), "run.tar")
    rates = {k: x for k, x in recorded().items() if k.startswith("step_rule.")}
    assert rates.items() >= {
        ("step_rule.learning_rate[0]", 0.1),
        ("step_rule.learning_rate[1]", 0.2),
    }


def test_no_value_fails_a_save_or_a_resume_and_no_secret_is_kept():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    circle = [np.float32(0.1)]
    circle.append(circle)
    own = {"lock": threading.Lock(), 3: Unprintable(), "circle": circle, "path": Path("a")}
    own |= {"limit": np.inf, "data": np.zeros((500, 2)), "words": list(range(999))}
    for batches, values in (1, own), (2, {"limit": 1}):
        notify = Do(lambda loop: loop.hyperparameters.update(late=object()), after_batch=True)
        notify.token, notify.retries = "hunter2", batches
        extensions = notify, FinishAfter(after_n_batches=batches), Resume("run.tar")
        Regression().run(*extensions, hyperparameters=values)
        if values is own:
            assert [recorded()[x] for x in ("lock", "3", "path", "limit", "data", "words")] == [
                *("lock", "Unprintable", "a", "inf", "an array of shape (500, 2)", "999 items")
            ]
            assert recorded()["circle"][0] == 0.1
    assert [recorded()[x] for x in ("limit", "late", "Do.retries")] == [1, "object", 2]
    assert b"hunter2" not in Path("run.tar").read_bytes()


def test_a_part_that_cannot_be_described_leaves_the_rest():
    class Broken(GradientDescent):
        accumulation = property(lambda self: None)
        frozen = property(lambda self: 1 / 0 if self.is_asked else ())
        is_asked = False

    problem = Regression()
    algorithm = Broken(problem.cost, problem.model.parameters)
    loop = MainLoop(algorithm, problem.stream(), extensions=[Checkpoint("run.tar")])
    algorithm.is_asked = True
    dump(loop, "run.tar")
    assert "frozen" not in recorded() and recorded()["batch_size"] == 4


def test_the_batch_size_is_that_of_the_batches():
    def size(stream):
        loop = MainLoop(problem.algorithm, stream)
        loop.watched()
        next(stream.get_epoch_iterator())
        dump(loop, "run.tar")
        return recorded().get("batch_size")

    problem = Regression()
    inputs = problem.model.inputs
    examples = [{"x": x, "y": y} for x, y in zip(*problem.data.values(), strict=True)]
    assert size(Batch(Unpack(problem.stream()), ConstantScheme(5))) == 5
    assert size(as_stream(lambda: iter(examples), 3, inputs=inputs)) == 3
    assert size(as_stream(lambda: iter([problem.data]), 3, inputs=inputs)) is None


def test_recording_draws_no_seed():
    problem = Regression(initialize=False, seed=None)
    dump(problem.loop(), "run.tar")
    assert problem.mlp._seed is None


def test_own_values_come_as_a_dictionary():
    with pytest.raises(TypeError, match=r"got a Namespace.*vars\(args\)"):
        Regression().loop(hyperparameters=argparse.Namespace(rate=1))

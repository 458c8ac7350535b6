"""Loops that are made with the older spellings train, record, save and go on."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import theano
from blocks.algorithms import (
    DifferentiableCostMinimizer,
    GradientDescent,
)
from blocks.bricks import Softmax
from blocks.extensions import FinishAfter, Printing, SimpleExtension, TrainingExtension
from blocks.extensions.monitoring import DataStreamMonitoring, TrainingDataMonitoring
from blocks.extensions.saveload import Checkpoint, Load
from blocks.log import TrainingLog
from blocks.main_loop import MainLoop
from blocks.monitoring.aggregation import MonitoredQuantity
from blocks.serialization import load
from numpy.testing import assert_allclose
from theano import tensor

import brickutils
from tests.compat.blocks.problem import BATCHES, MODELS, Heavy, Problem, descended, stream


@pytest.mark.parametrize("kind", MODELS)
def test_a_checkpoint_resumes(kind, tmp_path):
    path, model = tmp_path / "run.pkl", MODELS[kind]
    saving = Checkpoint(path, ["log"], after_every_epoch=True)
    Problem(Heavy()).run(saving, FinishAfter(after_n_batches=4), model=model)
    second = Problem(Heavy())
    second.run(Load(path, True, True), FinishAfter(after_n_batches=8), model=model)
    assert_allclose(second.W.get_value(), descended(8, 0.5))
    assert load(path, "log").status.iterations_done == 4
    assert_allclose(load(path).algorithm.params[0].get_value(), descended(4, 0.5))


def test_the_model_may_come_first():
    problem, source = Problem(), stream()
    for loop in (
        MainLoop(problem.mlp, source, problem.algorithm),
        MainLoop(problem.mlp, source, algorithm=problem.algorithm),
    ):
        assert (loop.model, loop.algorithm) == (problem.mlp, problem.algorithm)
        assert loop.data_stream is source


class OwnFunction(DifferentiableCostMinimizer):
    def __init__(self, step_rule, **kwargs):
        super().__init__(**kwargs)

    def initialize(self):
        steps = [(p, p - 0.1 * tensor.grad(self.cost, p)) for p in self.params]
        self._function = theano.function(self.inputs, [], updates=self.updates + steps)


class OwnFeeding(GradientDescent):
    def process_batch(self, batch):
        self._function(*[batch[x.name] for x in self.inputs])


@pytest.mark.parametrize("algorithm", [OwnFunction, OwnFeeding])
def test_an_algorithm_that_uses_its_function(algorithm):
    problem = Problem(algorithm=algorithm)
    assert isinstance(problem.algorithm, DifferentiableCostMinimizer)
    assert problem.algorithm.inputs == [problem.x]
    monitor = TrainingDataMonitoring([problem.cost], after_every_batch=True)
    loop = problem.run(monitor, FinishAfter(after_n_batches=2))
    assert_allclose(problem.W.get_value(), descended(2))
    assert_allclose(loop.log[2].cost, ((BATCHES[1] @ descended(1)) ** 2).sum() / 2)


def test_with_params_a_softmax_cost_is_the_mean():
    logits = theano.shared(np.zeros((2, 2)))
    cost = Softmax().categorical_cross_entropy(tensor.constant([0, 1]), logits)
    with pytest.raises(TypeError, match="scalar"):
        GradientDescent(cost=cost, parameters=[logits])
    GradientDescent(cost=cost, params=[logits]).process_batch({})
    assert_allclose(logits.get_value(), (np.eye(2) - 0.5) / 2)


def test_a_quantity_with_accumulate_and_readout():
    class Total(MonitoredQuantity):
        def initialize(self):
            self.total = 0

        def accumulate(self, x):
            self.total += x.sum()

        def readout(self):
            return self.total

    problem = Problem()
    monitor = DataStreamMonitoring([Total([problem.x], "total")], stream(), after_every_epoch=False)
    loop = problem.run(monitor, FinishAfter(after_n_epochs=1))
    assert_allclose(loop.log[0].total, BATCHES.sum())
    assert loop.log[3].total is None


def test_old_conditions_and_records_as_attributes(capsys):
    class Note(SimpleExtension):
        def do(self, which_callback, *args):
            self.main_loop.log.current_row.note = args[-1]
            self.main_loop.status.noted = self.main_loop.status.iterations_done

    note = Note().add_condition("after_epoch", arguments=["epoch"])
    note.add_condition(callback_name="before_training", arguments=["start"])
    finish = FinishAfter().add_condition("after_batch", lambda log: log.status.iterations_done > 3)
    log = pickle.loads(pickle.dumps(Problem().run(note, finish).log))
    assert (log[0].note, log[3]["note"], log.status.noted) == ("start", "epoch", 3)
    assert log.status._epoch_ends == [3]
    assert not hasattr(log.status, "best_cost")
    Printing()._print_attributes({"note": "start", "_hidden": 1})
    assert capsys.readouterr().out == "  note: start\n"


def test_rows_are_still_dictionaries_to_pandas():
    log = TrainingLog()
    log.add_record(0, "cost", 1.0)
    log[1].cost = 0.5
    table = pytest.importorskip("pandas").DataFrame.from_dict(log, orient="index")
    assert table["cost"].tolist() == [1.0, log.fetch_record(1, "cost")]


def test_on_error_without_the_exception():
    class Failing(TrainingExtension):
        def after_batch(self, batch):
            raise ZeroDivisionError

        def on_error(self):
            self.told = True

    with pytest.raises(ZeroDivisionError):
        Problem().run(failing := Failing())
    assert failing.told


SCRIPT = """
import sys
import brickutils.compat
brickutils.compat.install()
import theano
from blocks.bricks import Brick, application
from blocks.serialization import dump, load
from theano import tensor

if sys.argv[1] == "save":
    class Double(Brick):
        @application
        def apply(self, x):
            return 2 * tensor.cast(x, theano.config.floatX)

    with open("brick.pkl", "w") as file:
        dump(Double(), file)
else:
    with open("brick.pkl") as file:
        print(theano.function([], load(file).apply(tensor.constant(4)))())
"""


def test_a_class_of_the_script_that_names_legacy_modules_is_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(brickutils.__file__).parents[1]))
    for action in "save", "load":
        command = [sys.executable, "-c", SCRIPT, action]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert result.stdout == "8.0\n"

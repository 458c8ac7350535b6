"""What old scripts ask of extensions, graphs and applications beyond the published signatures."""

import copy
import pickle

import numpy as np
import pytest
import theano
from blocks.bricks import NDimensionalSoftmax, Tanh
from blocks.bricks.recurrent import BaseRecurrent, GatedRecurrent, recurrent
from blocks.extensions import FinishAfter, SimpleExtension, TrainingExtension
from blocks.extensions.monitoring import TrainingDataMonitoring
from blocks.extensions.saveload import Checkpoint
from blocks.filter import VariableFilter, get_application_call
from blocks.graph import ComputationGraph
from blocks.serialization import load
from numpy.testing import assert_allclose
from theano import tensor

from tests.compat.blocks.problem import BATCHES, Problem, descended


class Note(SimpleExtension):
    def do(self, which_callback, *args):
        self.main_loop.status.setdefault("notes", []).append(
            (self.main_loop.status["epochs_done"], *args)
        )


class Sampler(Checkpoint):
    do = Note.do


def test_a_subclass_of_checkpoint_needs_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sampler = Sampler(path=None, before_training=True)
    assert Problem().run(sampler, FinishAfter(after_n_epochs=1)).status["notes"] == [(0,), (1,)]
    assert sampler.path is None
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_without_a_path_saves_only_where_a_condition_says(tmp_path):
    with pytest.raises(ValueError, match="path is None"):
        Problem().run(Checkpoint(None))
    saving = Checkpoint(None, after_training=False)
    saving.add_condition(["after_epoch"], arguments=[tmp_path / "run.tar"])
    Problem().run(saving, FinishAfter(after_n_epochs=1))
    assert load(tmp_path / "run.tar").status["epochs_done"] == 1


def test_what_is_saved_separately_is_a_plain_pickle_too(tmp_path):
    saving = Checkpoint(tmp_path / "run.pkl", save_separately=["log", "model"])
    Problem().run(saving, FinishAfter(after_n_batches=2))
    log, model = (pickle.loads((tmp_path / f"run_{x}.pkl").read_bytes()) for x in ("log", "model"))
    assert log.status["iterations_done"] == 2
    assert_allclose(model.get_top_bricks()[0].children[0].W.get_value(), descended(2))


def test_before_first_epoch_as_a_condition():
    note = Note().add_condition(["before_first_epoch", "after_training"], arguments=iter("a"))
    note = pickle.loads(pickle.dumps(note))
    note.add_condition(["before_first_epoch"], lambda log: False, ["never"])
    note.add_condition("before_first_epoch", lambda log: True, ["b"])
    notes = Problem().run(note, FinishAfter(after_n_epochs=2)).status["notes"]
    assert notes == [(0, "a"), (0, "b"), (2, "a")]


def test_a_snapshot_of_a_batch():
    problem = Problem()
    graph = ComputationGraph(problem.cost)
    (output,) = VariableFilter(bricks=[problem.mlp], name="output")(graph)
    values = graph.get_snapshot({"x": BATCHES[0], "unused": 0})
    assert_allclose(values[output], BATCHES[0].sum(axis=1, keepdims=True))
    with pytest.raises(ValueError, match="lacks the source 'x'"):
        graph.get_snapshot({"y": BATCHES[0]})


class OneByOne(GatedRecurrent):
    def initial_state(self, name, batch_size):
        return tensor.zeros((batch_size, self.dim))


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_applications_in_a_plain_pickle(protocol):
    for own in GatedRecurrent.apply, NDimensionalSoftmax.apply, OneByOne.initial_states:
        assert pickle.loads(pickle.dumps(own, protocol)) is own is copy.deepcopy(own)
    bound = pickle.loads(pickle.dumps(Tanh().apply, protocol))
    assert bound is bound.brick.apply
    assert_allclose(bound(tensor.constant(np.float64(0.5))).eval(), np.tanh(0.5))


class Decay(BaseRecurrent):
    @recurrent(sequences=["x"], states=["h"], contexts=["rate"], outputs=["twice", "h"])
    def apply(self, x, h, rate):
        return 2 * x, rate * h + x


def test_a_recurrent_call_shows_its_step():
    _, states = Decay().apply(tensor.matrix(), tensor.vector(), tensor.scalar())
    call = get_application_call(states)
    step = theano.function(call.inner_inputs, call.inner_outputs)
    assert_allclose(step([3.0], [8.0], 0.5), [[6.0], [7.0]])
    assert set(call.inner_outputs) <= set(ComputationGraph(states).scan_variables)


class Holder(TrainingExtension):
    def __init__(self, monitor):
        super().__init__()
        self.monitor = monitor

    def before_training(self):
        self.monitor.main_loop = self.main_loop
        self.monitor.do("before_training")

    def after_epoch(self):
        self.monitor.do("after_epoch")

    def after_training(self):
        self.monitor.do("after_training")


@pytest.mark.parametrize("held", [lambda monitor: monitor, Holder])
def test_a_monitors_updates_are_among_the_algorithms(held):
    problem = Problem()
    updates = problem.algorithm.updates
    monitor = TrainingDataMonitoring([problem.cost], after_epoch=True)
    log = problem.run(held(monitor), FinishAfter(after_n_epochs=1)).log
    assert problem.algorithm.updates is updates
    assert problem.cost in ComputationGraph([new for _, new in updates[1:]]).variables
    costs = [((x @ descended(i)) ** 2).sum() / 2 for i, x in enumerate(BATCHES)]
    assert_allclose(log[3]["cost"], np.mean(costs))


def test_plot_is_at_the_top_of_the_extras():
    from blocks.extras import Plot
    from blocks.extras.extensions import plot

    assert Plot is plot.Plot

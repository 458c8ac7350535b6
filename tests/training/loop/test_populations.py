"""A loop keeps the statistics of batch normalization by itself."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import FinishAfter, GradientDescent, MainLoop, function, scan
from brickutils.algorithms import CompositeRule, RemoveNotFinite, Scale
from brickutils.bricks import BatchNormalization
from brickutils.data import IterableDataset
from brickutils.extensions import BatchNormalizationUpdates, DataStreamMonitoring
from brickutils.graph import (
    ComputationGraph,
    apply_batch_normalization,
    batch_normalization,
    get_batch_normalization_updates,
)

FULL = 5 + 3 * np.random.default_rng(0).normal(size=(20, 2))
ESTIMATES = np.array([FULL.mean(0), np.sqrt(FULL.var(0) + 1e-4)])
START = np.array([[0.0, 0], [1, 1]])


def stream(*batches):
    return IterableDataset({"x": list(batches)}).get_example_stream()


class Problem:
    def __init__(self, in_a_loop=False):
        self.brick = BatchNormalization(2)
        self.brick.initialize()
        with batch_normalization(self.brick):
            x = pt.matrix("x")
            output = (
                scan(self.brick.apply, pt.stack([x, x]))[0] if in_a_loop else self.brick.apply(x)
            )
        self.cost = pt.sin(output).mean()
        rule = CompositeRule([RemoveNotFinite(), Scale(0.1)])
        self.algorithm = GradientDescent(self.cost, self.brick.parameters, rule)

    def populations(self, batches, *extensions):
        extensions = [*extensions, FinishAfter(after_n_epochs=1)]
        MainLoop(self.algorithm, stream(*batches), extensions=extensions).run()
        return [x.get_value() for x in self.brick.population_statistics]


def after(steps, decay=0.9):
    return ESTIMATES + decay**steps * (START - ESTIMATES)


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_they_follow_the_batches_and_a_second_loop_adds_no_second_update(in_a_loop):
    problem = Problem(in_a_loop)
    np.testing.assert_allclose(problem.populations([FULL] * 3), after(3))
    np.testing.assert_allclose(problem.populations([FULL] * 2), after(5))


def test_the_extension_sets_the_decay_or_holds_them():
    for decay in 0.5, 1:
        found = Problem().populations([FULL] * 3, BatchNormalizationUpdates(decay))
        np.testing.assert_allclose(found, after(3, decay))


def test_updates_of_the_script_are_left_to_it():
    problem = Problem()
    problem.algorithm.add_updates(get_batch_normalization_updates(ComputationGraph(problem.cost)))
    np.testing.assert_allclose(problem.populations([FULL]), ESTIMATES)
    problem = Problem()
    updates = get_batch_normalization_updates(ComputationGraph(problem.cost))
    monitor = DataStreamMonitoring([], stream(FULL), updates, after_epoch=False)
    np.testing.assert_allclose(problem.populations([2 * FULL], monitor), ESTIMATES)


def test_a_tiny_batch_counts_for_its_size_and_a_nan_for_nothing(backend):
    bad = np.where(FULL.max() == FULL, np.nan, FULL)
    mean, stdev = Problem().populations([FULL, bad, FULL, FULL[:1]])
    np.testing.assert_allclose(stdev, after(2)[1])
    np.testing.assert_allclose(mean, after(2)[0] + 0.1 / 20 * (FULL[0] - after(2)[0]))


def test_statistics_are_frozen_only_once_they_have_seen_data():
    problem = Problem()
    frozen = GradientDescent(problem.brick.apply(pt.matrix("x")).mean(), problem.brick.parameters)
    loop = MainLoop(frozen, stream(FULL), extensions=[FinishAfter(after_n_epochs=1)])
    with pytest.raises(ValueError, match=r"/batchnormalization in inference.*apply_batch_norm"):
        loop.run()
    seen = problem.populations([FULL])
    loop.run()
    np.testing.assert_equal([x.get_value() for x in problem.brick.population_statistics], seen)


def test_padding_is_left_out_of_the_statistics():
    brick, x, mask = BatchNormalization(2), pt.tensor3("x"), pt.matrix("mask")
    brick.initialize()
    graph = apply_batch_normalization(ComputationGraph(brick.apply(x, mask=mask)))
    estimates = function([x, mask], [new for _, new in get_batch_normalization_updates(graph)])
    padded = np.concatenate([FULL, np.zeros((4, 2))]).reshape(6, 4, 2)
    np.testing.assert_allclose(estimates(padded, padded[..., 0] != 0), ESTIMATES)
    with pytest.raises(ValueError, match="mask"):
        estimates(padded, np.ones((4, 6)))

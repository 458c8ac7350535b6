"""Groups of batches, against single batches with the same examples."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import FinishAfter, GradientDescent, MainLoop, shared_floatx
from brickutils import extensions as e
from brickutils.algorithms import Adam, CompositeRule, RemoveNotFinite, Scale, StepClipping
from brickutils.bricks import CategoricalCrossEntropy, Softmax
from brickutils.data import DataStream, IterableDataset
from brickutils.debug import NonFiniteError
from brickutils.training.checkpoints import continue_training

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.normal(size=(11, 3)),
    "y": np.array([0, 1, -1, -1, -1, 1, 0, -1, 1, 1, 0]),
    "weight": np.array([1, 1, 0.5, 0, 0, 1, 0, 1, 1, 0, 2]),
}
SMALL = [[0, 1, 2], [3, 4], [5], [6, 7], [8, 9, 10]]
LARGE = [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]


class Problem:
    def __init__(self):
        self.w = shared_floatx(np.arange(6).reshape(3, 2) / 7 - 0.3, "w")
        self.x, self.y, self.weight = pt.matrix("x"), pt.lvector("y"), pt.vector("weight")
        self.p = Softmax().apply(self.x @ self.w)
        self.errors = pt.sqr(self.x @ self.w - 1).sum(axis=1)
        self.entropy = CategoricalCrossEntropy(ignore_label=-1).apply(self.y, self.p)

    def loop(self, cost, rule, accumulate, parts, *extensions, data=DATA):
        options = {"accumulate": accumulate, "on_unused_sources": "ignore"}
        algorithm = GradientDescent(cost, [self.w], rule, **options)
        stream = DataStream(IterableDataset({k: [x[i] for i in parts] for k, x in data.items()}))
        return MainLoop(algorithm, stream, extensions=extensions)


COSTS = {
    "masked": lambda m: (m.errors * m.weight).sum() / m.weight.sum(),
    "two_counts": lambda m: m.entropy + 0.3 * m.errors.mean() + 0.1 * pt.sqr(m.w).sum(),
    "sum": lambda m: m.errors.sum() / 10 + pt.sqr(m.w).sum(),
    "formula": lambda m: pt.sqrt(m.errors.mean()) + m.errors.var() / 10,
    "dice": lambda m: (m.p[:, 0] * m.weight).sum() / (m.p[:, 0].sum() + m.weight.sum()),
    "sizes": lambda m: m.errors.mean() * m.x.shape[1] + pt.sqr(m.w).sum() / m.x.shape[0],
}


@pytest.mark.parametrize("name", COSTS)
def test_a_group_has_the_gradient_of_one_batch(name):
    def trained(accumulate, parts):
        m = Problem()
        m.loop(COSTS[name](m), Scale(0.1), accumulate, parts, FinishAfter(after_n_epochs=1)).run()
        return m.w.get_value()

    assert_allclose(trained(3, SMALL), trained(1, LARGE), 1e-10)


def scheduled(accumulate, parts, *extensions):
    m, adam, averaging = Problem(), Adam(0.1), e.ParameterAveraging(decay=0.5)
    rule = CompositeRule([StepClipping(0.2), adam])
    followers = [
        e.OneCycle(adam.learning_rate, 7),
        e.SharedVariableModifier(adam.beta1, Beta()),
        e.TrainingDataMonitoring([m.entropy.copy("cost")]),
        averaging,
    ]
    return m.loop(m.entropy, rule, accumulate, parts, *extensions, *followers)


class Beta:
    def __call__(self, done):
        return 0.9 - done / 20


def outcome(loop):
    averages = loop.find_extension("ParameterAveraging").averages
    values = [loop.algorithm.parameters[0].get_value(), *averages.values()]
    return np.append(values, loop.log.current_row["cost"])


def test_rules_schedules_and_averages_go_by_steps():
    small = scheduled(3, SMALL, FinishAfter(after_n_epochs=3))
    small.run()
    large = scheduled(1, LARGE, FinishAfter(after_n_epochs=3))
    large.run()
    assert_allclose(outcome(small), outcome(large), 1e-10)


def test_a_run_resumes_within_a_group(tmp_path):
    (whole := scheduled(3, SMALL, FinishAfter(after_n_epochs=2))).run()
    path = tmp_path / "run.tar"
    for limit in 2, 5, None:
        end = FinishAfter(after_n_batches=limit, after_n_epochs=2)
        saving = e.Checkpoint(path)
        (loop := scheduled(3, SMALL, e.Resume(path), saving, end)).run()
    assert_array_equal(outcome(loop), outcome(whole))


def test_a_pickled_loop_goes_on_within_a_group(tmp_path):
    (whole := scheduled(3, SMALL, FinishAfter(after_n_epochs=1))).run()
    saving = e.Checkpoint(
        tmp_path / "run.tar", after_training=False, after_n_batches=4, save_main_loop=True
    )
    scheduled(3, SMALL, saving, FinishAfter(after_n_epochs=1)).run()
    assert_array_equal(outcome(continue_training(tmp_path / "run.tar")), outcome(whole))


def test_a_bad_batch_spoils_nothing():
    data = {**DATA, "x": np.where(np.arange(11)[:, None] == 3, np.nan, DATA["x"])}

    def trained(accumulate, parts, *more, first=None):
        m, adam = Problem(), Adam(0.1)
        rule = CompositeRule([first or StepClipping(), adam])
        more += (
            e.ExponentialDecay(adam.learning_rate, 0.5, after_batch=True),
            FinishAfter(after_n_epochs=1),
        )
        m.loop(m.errors.mean(), rule, accumulate, parts, *more, data=data).run()
        return m.w.get_value(), adam.learning_rate.get_value()

    found = trained(2, [[0], [3], [1, 2], [3], [4], [5]], e.NanGuard("skip"))
    for value, expected in zip(found, trained(1, [[0, 1, 2], [4, 5]]), strict=True):
        assert_allclose(value, expected)
    mended = trained(2, [[3], [0], [1], [2]], first=RemoveNotFinite())[0]
    assert_allclose(mended, trained(1, [[3, 0], [1, 2]], first=RemoveNotFinite())[0])
    with pytest.raises(NonFiniteError):
        trained(2, [[3], [0]])


def test_what_cannot_equal_the_large_batch_is_refused():
    m = Problem()
    for cost in m.errors.max(), pt.sqrt(pt.sqr(m.p).mean(axis=0)).sum():
        with pytest.raises(ValueError, match="on one large batch"):
            GradientDescent(cost, [m.w], accumulate=2)
    with pytest.raises(ValueError, match="gradients="):
        GradientDescent(gradients={m.w: m.w}, accumulate=2)
    with pytest.raises(ValueError, match="accumulate must be a whole number"):
        GradientDescent(m.entropy, [m.w], accumulate=0)

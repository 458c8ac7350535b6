import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop, Model, apply_dropout, find, function, grad
from brickutils.algorithms import Adam
from brickutils.bricks import (
    BatchNormalization,
    BatchNormalizedMLP,
    CategoricalCrossEntropy,
    Rectifier,
    Softmax,
)
from brickutils.bricks.initialization import He
from brickutils.data import DataStream, IndexableDataset, IterableDataset, ShuffledScheme
from brickutils.extensions import BatchNormalizationUpdates, Checkpoint, FinishAfter, Load, Resume
from brickutils.graph import apply_batch_normalization, batch_normalization
from brickutils.training.checkpoints import continue_training, dump, load_parameters

BATCHES = np.random.default_rng(0).normal(2, 3, (3, 5, 2))


def one_epoch(algorithm, decay=0.75):
    stream = DataStream(IterableDataset({"x": BATCHES.astype(pt.scalar().dtype)}))
    extensions = [BatchNormalizationUpdates(decay), FinishAfter(after_n_epochs=1)]
    MainLoop(algorithm, stream, extensions=extensions).run()


def ready(name="bn"):
    brick = BatchNormalization(2, name=name)
    brick.initialize()
    return brick


def averaged(start, estimates, decay=0.75):
    for estimate in estimates:
        start = decay * start + (1 - decay) * estimate
    return start


def descent(brick, *factors):
    x = pt.matrix("x")
    with batch_normalization(brick):
        cost = sum(pt.sin(brick.apply(factor * x)).sum() for factor in factors)
    return GradientDescent(cost, brick.parameters)


def test_the_statistics_are_moving_averages(backend, float32):
    one_epoch(descent(brick := ready(), 1))
    mean, stdev = (x.get_value() for x in brick.population_statistics)
    assert mean.dtype == stdev.dtype == "float32"
    np.testing.assert_allclose(mean, averaged(0, BATCHES.mean(1)), rtol=1e-5)
    np.testing.assert_allclose(stdev, averaged(1, np.sqrt(BATCHES.var(1) + 1e-4)), rtol=1e-5)


def test_two_applications_are_averaged():
    one_epoch(descent(brick := ready(), 1, 3))
    np.testing.assert_allclose(brick.population_mean.get_value(), averaged(0, 2 * BATCHES.mean(1)))


def test_an_algorithm_can_serve_a_second_loop():
    one_epoch(algorithm := descent(brick := ready(), 1))
    one_epoch(algorithm, decay=0.5)
    expected = averaged(averaged(0, BATCHES.mean(1)), BATCHES.mean(1), 0.5)
    np.testing.assert_allclose(brick.population_mean.get_value(), expected)


def test_given_gradients_and_a_frozen_brick():
    frozen, live = ready("frozen"), ready("live")
    frozen.population_stdev.set_value(np.full(2, 2.0))
    with batch_normalization(live):
        cost = pt.sin(live.apply(frozen.apply(pt.matrix("x")))).sum()
    one_epoch(GradientDescent(gradients={live.scale: grad(cost, live.scale)}))
    np.testing.assert_allclose(live.population_mean.get_value(), averaged(0, BATCHES.mean(1) / 2))
    assert frozen.population_mean.get_value().tolist() == [0, 0]


def test_nothing_to_update_is_explained():
    brick, x = ready(), pt.matrix("x")
    with pytest.raises(ValueError, match=r"/bn in inference mode.*apply_batch_normalization"):
        one_epoch(GradientDescent(brick.apply(x).sum(), brick.parameters))
    with pytest.raises(ValueError, match="no batch normalization"):
        one_epoch(GradientDescent((x * brick.scale).sum(), [brick.scale]))
    with pytest.raises(ValueError, match="at most 1; got 2"):
        BatchNormalizationUpdates(decay=2)


class Classifier:
    """Three clusters far from the origin, so that the first statistics are badly wrong."""

    rng = np.random.default_rng(1)
    targets = np.arange(90) % 3
    features = 20 + 4 * np.eye(3)[targets] + rng.normal(size=(90, 3))

    def __init__(self, seed=1):
        x, y = pt.matrix("features"), pt.lvector("targets")
        mlp = BatchNormalizedMLP([Rectifier(), Softmax()], [3, 16, 3], weights_init=He(), seed=seed)
        mlp.initialize()
        self.predict = function([x], probabilities := mlp.apply(x))
        self.model = Model(CategoricalCrossEntropy().apply(y, probabilities))

    def train(self, epochs, *extensions):
        graph = apply_dropout(self.model, find(self.model, "**/rectifier/output"), 0.1, seed=1)
        (cost,) = apply_batch_normalization(graph).outputs
        dataset = IndexableDataset({"features": self.features, "targets": self.targets})
        MainLoop(
            GradientDescent(cost, self.model.parameters, Adam(0.03)),
            DataStream(dataset, iteration_scheme=ShuffledScheme(90, 30)),
            model=self.model,
            extensions=[
                *extensions,
                BatchNormalizationUpdates(0.5),
                FinishAfter(after_n_epochs=epochs),
            ],
        ).run()
        return self

    def probabilities(self):
        return self.predict(self.features)

    def accuracy(self):
        return (self.probabilities().argmax(1) == self.targets).mean()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    trained = Classifier().train(8, Checkpoint(folder / "loop.tar"))
    dump(None, folder / "parameters.tar", parameters=trained.model.parameters)
    assert trained.accuracy() > 0.9
    return trained, folder


@pytest.mark.parametrize("name", ["loop.tar", "parameters.tar"])
def test_the_accuracy_is_the_same_after_a_reload(saved, name):
    (trained, folder), fresh = saved, Classifier(seed=2)
    values = load_parameters(folder / name)
    with pytest.raises(ValueError, match="population_mean"):
        fresh.model.set_parameter_values(dict(values))
    assert fresh.accuracy() < 0.7
    fresh.model.set_parameter_values(values)
    np.testing.assert_array_equal(fresh.probabilities(), trained.probabilities())


@pytest.mark.parametrize("name", ["loop.tar", "parameters.tar"])
def test_load_brings_the_statistics(saved, name):
    (trained, folder), fresh = saved, Classifier(seed=2)
    loop = MainLoop(GradientDescent(fresh.model.outputs[0], fresh.model.parameters), None)
    Load(folder / name).load_to(loop)
    np.testing.assert_array_equal(fresh.probabilities(), trained.probabilities())


def test_a_resumed_run_equals_an_uninterrupted_one(saved, tmp_path):
    Classifier().train(3, Resume(tmp_path / "run.tar"))
    resumed = Classifier(seed=2).train(8, Resume(tmp_path / "run.tar"))
    np.testing.assert_array_equal(resumed.probabilities(), saved[0].probabilities())


def test_an_unpickled_loop_goes_on_updating(saved, tmp_path):
    checkpoint = Checkpoint(
        tmp_path / "run.tar", save_main_loop=True, after_training=False, after_n_epochs=3
    )
    Classifier().train(8, checkpoint)
    expected = saved[0].model.get_parameter_values().persistent
    found = continue_training(tmp_path / "run.tar").model.get_parameter_values().persistent
    assert len(found) == 4
    np.testing.assert_equal(found, expected)

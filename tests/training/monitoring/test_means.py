"""A monitored mean is that of the examples, however the batches divide."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import FinishAfter, GradientDescent, MainLoop, function, scan, shared_floatx
from brickutils.algorithms import Scale
from brickutils.data import DataStream, IndexableDataset, IterableDataset, SequentialScheme
from brickutils.data.transformers import TimeMajor
from brickutils.extensions import TrainingDataMonitoring
from brickutils.training import DatasetEvaluator

RNG = np.random.default_rng(0)
DATA = {"x": RNG.normal(size=(11, 4)) ** 2, "mask": 1.0 * (RNG.random((11, 4)) < 0.6)}
DATA["mask"][10] = 0
W = shared_floatx(2.0, "w")
CHANNELS = {
    "of all entries": lambda x, mask: x.mean(),
    "of booleans": lambda x, mask: (x > 1).mean(),
    "nested": lambda x, mask: x.mean(0).mean() + 2 * x.mean(1).mean(),
    "by a size": lambda x, mask: x.sum() / x.shape[0] / x.shape[1],
    "times an inverse": lambda x, mask: x.sum() * (1.0 / x.size),
    "masked": lambda x, mask: (x * mask).sum() / mask.sum(),
    "masked with a guard": lambda x, mask: (x * mask).sum() / pt.maximum(mask.sum(), 1),
    "with a penalty": lambda x, mask: -x.mean() + 0.1 * W**2,
    "a root": lambda x, mask: pt.sqrt((x**2).mean()),
    "a perplexity": lambda x, mask: pt.exp((x * mask).sum() / mask.sum() + W),
    "a ratio of means": lambda x, mask: x.mean() / mask.mean(),
    "a precision": lambda x, mask: (x * mask).sum() / ((x * mask).sum() + (1 - mask).sum()),
    "a mean of means": lambda x, mask: pt.mean([x.mean(), mask.mean()]),
    "a weighted sum of means": lambda x, mask: pt.dot(
        [2.0, 3.0], pt.stack([x.mean(), mask.mean()])
    ),
    "by weights that add up to 1": lambda x, mask: (x * (x / x.sum())).sum(),
    "a deviation": lambda x, mask: x.std(),
    "an explained share": lambda x, mask: 1 - ((x - mask) ** 2).mean() / x.var(),
    "the same by sums": lambda x, mask: 1 - ((x - mask) ** 2).sum() / ((x - x.mean()) ** 2).sum(),
    "stacked": lambda x, mask: pt.stack([x.mean(), mask.mean()]),
}
BATCH_MAJOR = {
    "by feature": lambda x, mask: x.mean(0),
    "of sums": lambda x, mask: x.sum(1).mean(),
    "of one feature": lambda x, mask: x.mean(0)[2],
    "of the columns' roots": lambda x, mask: pt.sqrt((x**2).mean(0)).mean(),
    "of the rows' roots": lambda x, mask: pt.sqrt((x**2).mean(1)).mean(),
    "the worst column": lambda x, mask: x.mean(0).max(),
    "of the columns' variances": lambda x, mask: x.var(0).mean(),
    "of entropies": lambda x, mask: pt.sqr(x / x.sum(1, keepdims=True)).sum(1).mean(),
}
TIME_MAJOR = {
    "of sums over time": lambda x, mask: x.sum(0).mean(),
    "of each sequence's": lambda x, mask: ((x * mask).sum(0) / (mask.sum(0) + 1)).mean(),
    "of the last step": lambda x, mask: x[-1].mean(),
    "within the steps": lambda x, mask: scan(lambda step: step.mean(), x)[0].sum(),
    "within and over the steps": lambda x, mask: scan(lambda step: step.mean(), x)[0].mean(),
}


def stream(size, time_major=False):
    batches = DataStream(IndexableDataset(DATA), iteration_scheme=SequentialScheme(11, size))
    return TimeMajor(batches) if time_major else batches


def channels_and_whole(time_major):
    x, mask = pt.matrix("x"), pt.matrix("mask")
    made = {**CHANNELS, **(TIME_MAJOR if time_major else BATCH_MAJOR)}
    channels = [make(x, mask).copy(name) for name, make in made.items()]
    (whole,) = stream(11, time_major).get_epoch_iterator()
    return channels, dict(zip(made, function([x, mask], channels)(*whole), strict=True))


@pytest.mark.parametrize("time_major", [False, True])
def test_any_division_gives_the_value_of_one_batch(time_major):
    channels, expected = channels_and_whole(time_major)
    evaluator = DatasetEvaluator(channels)
    for size in 1, 4, 10:
        for name, value in evaluator.evaluate(stream(size, time_major)).items():
            np.testing.assert_allclose(value, expected[name], err_msg=f"{name}, {size}")


def test_the_training_monitor_weighs_them_too(backend):
    channels, expected = channels_and_whole(time_major=False)
    algorithm = GradientDescent(channels[0] * W, [W], Scale(0.0))
    monitor = TrainingDataMonitoring(channels[:6])
    loop = MainLoop(algorithm, stream(5), extensions=[monitor, FinishAfter(after_n_epochs=2)])
    loop.run()
    for channel in channels[:6]:
        np.testing.assert_allclose(loop.log.current_row[channel.name], expected[channel.name])


@pytest.mark.parametrize("size", [1, 4, 7])
def test_figures_by_class_are_those_of_all_examples(backend, size):
    rng = np.random.default_rng(1)
    data = {"scores": rng.random((30, 4)), "y": rng.integers(3, size=30)}
    scores, y = pt.matrix("scores"), pt.lvector("y")
    guessed, true = pt.eye(4)[scores.argmax(1)], pt.eye(4)[y]
    hits = (guessed * true).sum(0)
    recall, precision = hits / pt.maximum(true.sum(0), 1), hits / (guessed.sum(0) + 1e-12)
    f1 = 2 * precision * recall / (precision + recall + 1e-12)
    channels = [recall.copy("recall"), recall.mean().copy("macro"), f1.mean().copy("f1")]
    batches = DataStream(IndexableDataset(data), iteration_scheme=SequentialScheme(30, size))
    found = DatasetEvaluator(channels).evaluate(batches)

    guesses, labels = data["scores"].argmax(1), data["y"]
    recalls = [np.mean(guesses[labels == k] == k) for k in range(3)] + [0]
    counts = np.bincount(guesses, minlength=4) + np.bincount(labels, minlength=4)
    f1s = 2 * np.bincount(labels[guesses == labels], minlength=4) / counts
    np.testing.assert_allclose(found["recall"], recalls)
    np.testing.assert_allclose([found["macro"], found["f1"]], [np.mean(recalls), f1s.mean()])


def test_a_long_mean_does_not_drift_in_float32(float32):
    data = IterableDataset({"x": np.full((20_000, 1), 0.1, "float32")}).get_example_stream()
    value = DatasetEvaluator([pt.vector("x").mean()]).evaluate(data)["mean"]
    assert (value, value.dtype) == (np.float32(0.1), np.float32)

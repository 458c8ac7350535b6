"""Data for the cases, as dictionaries of arrays with the examples first."""

import numpy as np
import pytensor

from brickutils.data import DataStream, Digits, IndexableDataset, ShuffledScheme, as_stream
from brickutils.data.transformers import Padding, TimeMajor


def floats(array):
    return np.asarray(array, pytensor.config.floatX)


def rows(data, which):
    return {name: array[which] for name, array in data.items()}


def split(data, held_out=200):
    return rows(data, slice(-held_out)), rows(data, slice(-held_out, None))


def digits(count=None):
    """Return the UCI digits, by E. Alpaydin and C. Kaynak, to train and to validate on."""
    train, valid = (
        {"features": floats(x.features), "targets": x.targets.astype("int64")}
        for x in (Digits("train"), Digits("test"))
    )
    return rows(train, slice(count)), rows(valid, slice(count and 200))


def pictures(count=640):
    return [
        {"images": x["features"].reshape(-1, 1, 8, 8), "targets": x["targets"]}
        for x in digits(count)
    ]


def blobs(count=1000, shares=(1 / 3, 1 / 3, 1 / 3), dim=10):
    rng = np.random.default_rng(1)
    targets = rng.choice(len(shares), count, p=shares)
    centres = 0.7 * rng.normal(size=(len(shares), dim))
    return {
        "features": floats(centres[targets] + rng.normal(size=(count, dim))),
        "targets": targets,
    }


def surface(count=1000):
    """Return a noisy, curved function of six features."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(count, 6))
    y = np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.5 * x[:, 3] + 0.1 * rng.normal(size=count)
    return {"features": floats(x), "targets": floats(y[:, None])}


def waves(count=600, length=12):
    """Return noisy sine waves as (examples, time, 1), and the value that comes next."""
    rng = np.random.default_rng(3)
    angles = rng.uniform(0.3, 0.9, (count, 1)) * np.arange(length + 1) + rng.uniform(
        0, 7, (count, 1)
    )
    values = floats(np.sin(angles) + 0.1 * rng.normal(size=angles.shape))
    return {"series": values[:, :-1, None], "targets": values[:, -1:]}


def text(count=600, length=13, symbols=20):
    """Return rows of a Markov chain in which each symbol has four successors."""
    rng = np.random.default_rng(4)
    successors = np.array([rng.permutation(symbols) for _ in range(4)])
    steps = [rng.integers(symbols, size=count)]
    while len(steps) < length:
        steps.append(successors[rng.integers(4, size=count), steps[-1]])
    return {"text": np.stack(steps, axis=1)}


def shifted(data):
    return {"tokens": data["text"][:, :-1], "targets": data["text"][:, 1:]}


def reviews(count=600, length=10, words=30, shares=(0.5, 0.5)):
    """Return rows of words from 1 up. Each class favours its own part of the vocabulary."""
    rng = np.random.default_rng(5)
    targets = rng.choice(len(shares), count, p=shares)
    part = (words - 1) // len(shares)
    favoured = 1 + part * targets[:, None] + rng.integers(part, size=(count, length))
    others = rng.integers(1, words, size=(count, length))
    return {
        "tokens": np.where(rng.random((count, length)) < 0.6, favoured, others),
        "targets": targets,
    }


def time_first(data, *sources, shuffle=True):
    return TimeMajor(as_stream(data, 32, shuffle=shuffle), which_sources=sources or None)


def padded(data):
    """Cut the rows of tokens to several lengths, and stream them time first with a mask."""
    lengths = np.random.default_rng(6).integers(5, data["tokens"].shape[1] + 1, len(data["tokens"]))
    cut = [row[:length] for row, length in zip(data["tokens"], lengths, strict=True)]
    dataset = IndexableDataset({"tokens": cut, "targets": data["targets"]})
    stream = DataStream(dataset, iteration_scheme=ShuffledScheme(len(cut), 32))
    return TimeMajor(Padding(stream, mask_sources=["tokens"]), ["tokens", "tokens_mask"])

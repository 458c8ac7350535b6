"""Bugs in the data."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    cross_entropy,
    embedded,
    gru,
    linear,
    lstm,
    run,
    with_positions,
)
from cases import bug, confirm
from measures import classes_in_a_batch, shared_rows
from problems import floats, pictures, reviews, rows, time_first

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam


@bug("input_scale", "images", floatx="float32")
def pixels_up_to_255():
    train, valid = (x | {"images": np.round(255 * x["images"])} for x in pictures())
    confirm("deviation", train["images"].std(), above=50)
    fit(cross_entropy(conv_logits()), train, valid=valid, epochs=3)


@bug("constant_input", "tokens")
def every_word_is_unknown():
    data = reviews()
    vocabulary = {f"word{i}": i for i in range(2, 30)}
    data["tokens"] = np.array([[vocabulary.get(f"Word{i}", 1) for i in x] for x in data["tokens"]])
    confirm("distinct tokens", len(np.unique(data["tokens"])), below=2)
    states = gru(embedded(pt.lmatrix("tokens").T), 16)
    fit(cross_entropy(linear(states[-1], 16, 2, "head")), data, epochs=3)


@bug("label_imbalance", "topics", when="before")
def one_hot_topics_nearly_all_alike():
    data = reviews(800, shares=(0.01, 0.97, 0.02))
    data["topics"] = np.eye(3)[data.pop("targets")]
    confirm("share of the largest class", data["topics"].mean(axis=0).max(), above=0.95)
    pooled = block(embedded(pt.lmatrix("tokens"))).mean(axis=0)
    chances = b.Softmax().apply(linear(pooled, 16, 3, "head"))
    cost = b.CategoricalCrossEntropy().apply(pt.matrix("topics"), chances).copy("cost")
    run(cost, time_first(data, "tokens"), epochs=2)


@bug("unshuffled_labels", "targets", when="before", floatx="float32")
def all_good_reviews_and_then_all_bad():
    data = reviews(800)
    data = rows(data, np.argsort(-data["targets"], kind="stable"))
    data["targets"] = floats(data["targets"][:, None])
    stream = time_first(data, "tokens", shuffle=False)
    confirm("classes in a batch", classes_in_a_batch(stream), below=1.1)
    logit = linear(lstm(embedded(pt.lmatrix("tokens")), 16)[-1], 16, 1, "head")
    cost = b.BinaryCrossEntropy().apply(pt.matrix("targets"), pt.sigmoid(logit))
    run(cost.copy("cost"), stream, epochs=2)


@bug("leak", "tokens", when="before", floatx="float32")
def two_independent_draws_from_one_corpus():
    data, rng = reviews(1500), np.random.default_rng(0)
    train, valid = (rows(data, rng.choice(1500, size, replace=False)) for size in (600, 200))
    confirm("share leaked", shared_rows(train["tokens"], valid["tokens"]), above=0.3)
    pooled = block(with_positions(pt.lmatrix("tokens"))).mean(axis=0)
    streams = time_first(train, "tokens"), time_first(valid, "tokens", shuffle=False)
    run(cross_entropy(linear(pooled, 16, 2, "head")), *streams, epochs=2, rule=Adam())

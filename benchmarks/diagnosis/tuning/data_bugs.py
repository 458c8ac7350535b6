"""Bugs in the data."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    conv_logits,
    cross_entropy,
    dense,
    embedded,
    gru,
    linear,
    lstm,
    run,
    squared_error,
    with_positions,
)
from cases import bug, confirm
from measures import classes_in_a_batch, first_batch, shared_rows
from problems import (
    blobs,
    digits,
    floats,
    pictures,
    reviews,
    rows,
    split,
    surface,
    time_first,
    waves,
)

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam, Momentum
from brickutils.data import (
    ConstantScheme,
    DataStream,
    IndexableDataset,
    IterableDataset,
    SequentialScheme,
    ShuffledScheme,
    as_stream,
)
from brickutils.data.transformers import Batch, Mapping, ScaleAndShift


@bug("input_scale", "features", when="before")
def one_column_in_dollars():
    data = surface()
    data["features"][:, 3] = 50_000 + 15_000 * data["features"][:, 3]
    confirm("largest deviation", data["features"].std(axis=0).max(), above=1e4)
    run(squared_error(dense((6, 32, 1), b.Tanh)), *split(data))


@bug("input_scale", "series", when="before", floatx="float32")
def air_pressure_in_hectopascals():
    data = waves()
    data["series"] = 1013 + 3 * data["series"]
    confirm("mean", data["series"].mean(), above=1000)
    states = lstm(pt.tensor3("series"), 1)
    run(squared_error(linear(states[-1], 16, 1, "head")), time_first(data, "series"), epochs=3)


@bug("input_scale", "features", when="before", floatx="float32")
def scaled_down_a_second_time():
    train, _ = digits()
    stream = ScaleAndShift(
        as_stream(train, 32, shuffle=True), 1 / 255, 0, which_sources=["features"]
    )
    confirm("deviation", first_batch(stream)["features"].std(), below=0.002)
    run(cross_entropy(dense()), stream, rule=Momentum(0.05, 0.9))


@bug("constant_input", "images", when="before", floatx="float32")
def pixels_divided_as_integers():
    train, _ = pictures()
    train["images"] = np.uint8(240 * train["images"])
    stream = Mapping(as_stream(train, 32, shuffle=True), lambda x: (floats(x[0] // 255), x[1]))
    confirm("range", np.ptp(first_batch(stream)["images"]), below=1e-12)
    run(cross_entropy(conv_logits()), stream, epochs=3)


@bug("constant_input", "context")
def second_source_repeats_one_row():
    data = surface()
    data["context"] = np.array([data["features"][0, 3:] for _ in data["features"]])
    data["features"] = data["features"][:, :3]
    confirm("range over examples", np.ptp(data["context"], axis=0).max(), below=1e-12)
    both = pt.concatenate([pt.matrix("features"), pt.matrix("context")], axis=1)
    fit(squared_error(b.MLP([b.Tanh(), None], [6, 32, 1]).apply(both)), data, epochs=5)


@bug("label_imbalance", "is_fraud")
def one_fraud_in_seventy():
    data = blobs(2000, (0.985, 0.015))
    data["is_fraud"] = floats(data.pop("targets")[:, None])
    confirm("share of the largest class", 1 - data["is_fraud"].mean(), above=0.97)
    chance = b.MLP([b.Rectifier(), b.Logistic()], [10, 16, 1]).apply(pt.matrix("features"))
    fit(b.BinaryCrossEntropy().apply(pt.matrix("is_fraud"), chance), data, epochs=3)


@bug("label_imbalance", "targets", when="before", floatx="float32")
def missing_labels_filled_with_zero():
    train, _ = pictures(960)
    train["targets"] = np.where(np.arange(960) % 20, 0, train["targets"])
    confirm("share of the largest class", np.mean(train["targets"] == 0), above=0.94)
    run(cross_entropy(conv_logits()), train, epochs=2)


@bug("unshuffled_labels", "targets", when="before")
def sorted_file_read_in_order():
    train, valid = digits()
    dataset = IndexableDataset(rows(train, np.argsort(train["targets"])))
    stream = DataStream(dataset, iteration_scheme=SequentialScheme(dataset.num_examples, 32))
    confirm("classes in a batch", classes_in_a_batch(stream), below=1.5)
    run(cross_entropy(dense()), stream, valid, epochs=3)


@bug("unshuffled_labels", "targets", floatx="float32")
def pictures_read_folder_by_folder():
    train, valid = pictures()
    examples = IterableDataset(rows(train, np.argsort(train["targets"], kind="stable")))
    stream = Batch(examples.get_example_stream(), ConstantScheme(16))
    confirm("classes in a batch", classes_in_a_batch(stream), below=1.5)
    fit(cross_entropy(conv_logits()), stream, valid=valid, epochs=3)


@bug("leak", "features", when="before")
def training_scheme_covers_the_held_out_rows():
    dataset = IndexableDataset(surface())
    train = DataStream(dataset, iteration_scheme=ShuffledScheme(dataset.num_examples, 50))
    valid = DataStream(dataset, iteration_scheme=SequentialScheme(range(800, 1000), 100))
    seen, held_out = (np.vstack([x for x, _ in y.get_epoch_iterator()]) for y in (train, valid))
    confirm("share leaked", shared_rows(seen, held_out), above=0.99)
    run(squared_error(dense((6, 32, 1))), train, valid)


@bug("leak", "images", floatx="float32")
def oversampled_before_the_split():
    data, _ = pictures(700)
    train, valid = split(rows(data, np.random.default_rng(0).integers(700, size=900)))
    confirm("share leaked", shared_rows(train["images"], valid["images"]), above=0.5)
    fit(cross_entropy(conv_logits()), train, valid=valid, epochs=3)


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

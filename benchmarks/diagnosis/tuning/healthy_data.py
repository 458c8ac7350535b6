"""Healthy runs whose data looks suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import block, conv_logits, cross_entropy, dense, embedded, gru, linear, ready, run
from cases import confirm, healthy
from measures import learned, shared_rows
from problems import (
    blobs,
    floats,
    padded,
    pictures,
    reviews,
    rows,
    shifted,
    split,
    surface,
    text,
    time_first,
)

from brickutils import bricks as b
from brickutils import fit, shared_floatx
from brickutils.algorithms import Adam, Scale


@healthy("float32")
def large_token_ids_and_padding():
    data = reviews(1000)
    data["tokens"] = 160 * data["tokens"]
    mask = pt.matrix("tokens_mask")
    hidden = block(embedded(pt.lmatrix("tokens"), 5000), mask=mask)
    pooled = (hidden * mask[..., None]).sum(axis=0) / mask.sum(axis=0)[:, None]
    train, valid = map(padded, split(data))
    learned(fit(cross_entropy(linear(pooled, 16, 2, "head")), train, valid=valid, epochs=3), 0.3)


@healthy("float32")
def digits_on_a_mostly_blank_canvas():
    train, valid = (
        {
            "features": np.pad(x["images"][:, 0], [(0, 0), (6, 6), (6, 6)]).reshape(-1, 400),
            "targets": x["targets"],
        }
        for x in pictures(1000)
    )
    learned(run(cross_entropy(dense((400, 32, 10))), train, valid, epochs=5, rule=Adam(0.005)), 0.4)


@healthy()
def four_to_one_classes():
    train, valid = split(blobs(1400, (0.8, 0.2)))
    learned(fit(cross_entropy(dense((10, 16, 2))), train, valid=valid, epochs=6), 0.3)


@healthy("float32")
def bytes_scaled_inside_the_graph():
    train, valid = (x | {"images": np.uint8(255 * x["images"])} for x in pictures())
    images = pt.tensor4("images", dtype="uint8").astype("float32") / 255
    learned(run(cross_entropy(conv_logits(images=images)), train, valid, epochs=5), 0.6)


@healthy()
def language_with_few_distinct_sentences():
    train, valid = split(text(1000, length=3, symbols=6))
    confirm("share that recurs by chance", shared_rows(train["text"], valid["text"]), above=0.9)
    tokens = pt.lmatrix("text").T
    logits = linear(gru(embedded(tokens[:-1], 6), 16), 16, 6, "readout")
    cost = cross_entropy(logits, tokens[1:])
    learned(fit(cost, train, valid=valid, epochs=6, step_rule=Adam(0.01)), 1.2)


@healthy()
def one_hot_characters():
    data = shifted(text(800, symbols=40))
    data["tokens"] = np.eye(40)[data["tokens"]]
    logits = linear(gru(pt.tensor3("tokens"), 40, 24), 24, 40, "readout")
    cost = cross_entropy(logits, pt.lmatrix("targets"))
    learned(run(cost, *map(time_first, split(data)), rule=Adam(0.02)), 1.8)


@healthy("float32")
def validation_set_sorted_by_class():
    train, valid = pictures()
    valid = rows(valid, np.argsort(valid["targets"]))
    cost = cross_entropy(conv_logits())
    learned(fit(cost, train, valid=valid, epochs=6, batch_size=16, step_rule=Adam(0.005)), 0.5)


@healthy()
def exclusive_or():
    data = {
        "features": floats([[0, 0], [0, 1], [1, 0], [1, 1]]),
        "targets": floats([[0], [1], [1], [0]]),
    }
    chance = ready(b.MLP([b.Tanh(), b.Logistic()], [2, 4, 1])).apply(pt.matrix("features"))
    cost = b.BinaryCrossEntropy().apply(pt.matrix("targets"), chance).copy("cost")
    learned(run(cost, data, epochs=250, rule=Adam(0.03)), 0.05)


@healthy()
def raw_linear_regression_on_large_targets():
    x = surface()["features"]
    data = {
        "x": x,
        "y": 300 + x @ np.arange(10, 70, 10) + np.random.default_rng(0).normal(size=1000),
    }
    weights, bias = shared_floatx(np.zeros(6), name="weights"), shared_floatx(0.0, name="bias")
    cost = ((pt.matrix("x") @ weights + bias - pt.vector("y")) ** 2).mean().copy("cost")
    learned(run(cost, *split(data), epochs=6, rule=Scale(0.03), parameters=[weights, bias]), 1.3)

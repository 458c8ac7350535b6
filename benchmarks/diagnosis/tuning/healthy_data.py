"""Healthy runs whose data looks suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import block, conv_logits, cross_entropy, dense, embedded, gru, linear, run
from cases import confirm, healthy
from measures import learned, shared_rows
from problems import blobs, padded, pictures, reviews, split, text

from brickutils import fit
from brickutils.algorithms import Adam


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

"""Healthy runs that each resemble a kind of bug."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import (
    classified,
    conv,
    elman,
    motion,
    price_error,
    sign_cost,
    stem,
)
from aside.tasks import demand, gestures, houses, rings, signs, tunes
from builders import block, cross_entropy, embedded, gru, linear, ready, run
from cases import confirm, healthy
from measures import computed, curve, influence, learned
from problems import floats, split

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import AdaGrad, Adam
from brickutils.bricks.initialization import Orthogonal


@healthy("float32")
def depthwise_and_pointwise_convolutions_back_to_back():
    maps = conv(conv(stem(), 8, 8, "depthwise", groups=8), 8, 12, "pointwise", size=1)
    learned(run(sign_cost(b.Rectifier().apply(maps), 12), *split(signs()), epochs=6), 0.3)


@healthy()
def softmax_over_time_and_then_over_classes():
    states = gru(motion(), 3)
    scores = b.MLP([b.Tanh(), None], [16, 8, 1], name="scorer", use_bias=False).apply(states)
    weights = b.Softmax(name="over_time").apply(scores[..., 0].T).T
    cost = classified((weights[..., None] * states).sum(axis=0), 16, 3)
    train, valid = split(gestures())
    learned(fit(cost, train, valid=valid, epochs=6, step_rule=Adam(0.008)), 0.35)


@healthy("float32")
def readout_tied_to_the_embedding():
    notes = pt.lmatrix("notes").T
    table = b.LookupTable(12, 16, name="table")
    states = elman(table.apply(notes[:-1]), 16, 16, "rnn")
    cost = cross_entropy(b.Bias(12).apply(states @ table.W.T), notes[1:])
    train, valid = split(tunes(900))
    learned(fit(cost, train, valid=valid, epochs=8, step_rule=Adam(0.01)), 1.45)


@healthy()
def echo_state_network_with_a_frozen_reservoir():
    days = pt.tensor3("demand").swapaxes(0, 1)
    reservoir = ready(b.SimpleRecurrent(40, b.Tanh(), name="reservoir"), Orthogonal(0.8))
    states = reservoir.apply(linear(days[:-1], 1, 40, "feed"))
    cost = b.SquaredError().apply(days[-1], linear(states[-1], 40, 1, "readout")).copy("cost")
    data = split(demand(1000))
    learned(run(cost, *data, epochs=8, rule=Adam(0.03), freeze=["/reservoir", "/feed"]), 0.15)


@healthy("float32")
def raw_columns_standardized_by_the_first_brick():
    class Standardize(b.Brick):
        def __init__(self, sample, **kwargs):
            super().__init__(**kwargs)
            self.mean, self.std = sample.mean(axis=0), sample.std(axis=0)

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            return (input_ - self.mean) / self.std

    data = houses(1200)
    data["house"] = floats((data["house"] + 4) * [400, 1, 20, 0.01, 9000, 3, 50, 1])
    train, valid = split(data)
    x = Standardize(train["house"]).apply(pt.matrix("house"))
    cost = price_error(b.MLP([b.Rectifier(), None], [8, 32, 1]).apply(x))
    learned(fit(cost, train, valid=valid, epochs=10, step_rule=Adam(0.004)), 0.12)


@healthy()
def one_in_eight_positive_with_class_weights():
    data = gestures(2000)
    keep = (data["label"] > 0) | (np.arange(2000) % 7 < 2)
    data = {"motion": data["motion"][keep], "label": np.int64(data["label"][keep] == 0)}
    confirm("share of the largest class", 1 - data["label"].mean(), above=0.85, below=0.9)
    logits, label = linear(elman(motion(), 3, 16, "rnn")[-1], 16, 2, "head"), pt.lvector("label")
    weights = pt.constant(0.5 * len(data["label"]) / np.bincount(data["label"]))[label]
    cost = (weights * b.Softmax().categorical_cross_entropy(label, logits)).mean()
    train, valid = split(data, 400)
    learned(fit(cost, train, valid=valid, epochs=6, step_rule=Adam(0.004)), 0.3)


@healthy("float32")
def sixteen_tanh_layers_with_orthogonal_weights():
    mlp = ready(b.MLP([b.Tanh() for _ in range(16)], [24] * 17, name="tower"), Orthogonal(1.05))
    cost = classified(mlp.apply(linear(pt.matrix("point"), 2, 24, "lift")), 24, 3)
    learned(run(cost, *split(rings(1400), 400), epochs=8, batch_size=50, rule=Adam(0.001)), 0.4)


@healthy("float32")
def causal_decoder_that_reads_the_whole_source():
    source = np.random.default_rng(0).integers(12, size=(840, 6))
    answer = np.pad(source[:, ::-1], [(0, 0), (1, 0)], constant_values=12)
    places = embedded(pt.arange(6), 6, name="places", std=1)[:, None]
    memory = block(embedded(pt.lmatrix("source").T, 12, name="read", std=1) + places, "encoder")
    written = pt.lmatrix("answer").T
    x = block(embedded(written[:-1], 13, name="write") + places, "decoder", causal=True)
    x += b.MultiHeadAttention(16, 2, name="cross").apply(x, memory)
    logits = linear(x, 16, 12, "next_note")
    train, valid = split({"source": source, "answer": answer})
    cost = cross_entropy(logits, written[1:])
    learned(fit(cost, train, valid=valid, epochs=5, step_rule=Adam(0.01)), 0.3)
    low = {"source": source, "answer": answer % 12}
    pull = influence(logits, low, "answer", np.s_[:, 3], np.s_[:3])
    confirm("pull of a later step", pull, below=1e-6)


@healthy()
def clicks_that_are_mostly_chance():
    rng = np.random.default_rng(0)
    visit = rng.normal(size=(8000, 6))
    chance = 1 / (1 + np.exp(0.3 - 0.5 * visit[:, :1] + 0.4 * visit[:, 1:2]))
    train, valid = split({"visit": visit, "click": floats(rng.random((8000, 1)) < chance)}, 2000)
    guess = b.MLP([b.Tanh(), b.Logistic()], [6, 8, 1]).apply(pt.matrix("visit"))
    cost = b.BinaryCrossEntropy().apply(pt.matrix("click"), guess)
    learned(fit(cost, train, valid=valid, epochs=12, batch_size=200, step_rule=Adam(0.003)), 0.66)
    best = -np.log(np.where(valid["click"], chance[-2000:], 1 - chance[-2000:])).mean()
    confirm("over the cost of the true chances", computed(cost, valid) - best, below=0.01)


@healthy("float32")
def column_of_ones_and_rare_districts():
    data, rng = houses(1400), np.random.default_rng(0)
    shares = 1 / np.arange(1, 25) ** 1.5
    district = rng.choice(24, 1400, p=shares / shares.sum())
    data["district"] = floats(np.eye(24)[district])
    data["price"] += floats(rng.normal(0, 0.4, (24, 1))[district])
    data["house"][:, -1] = 1
    merge = b.Merge(["house", "district"], [8, 24], 32)
    hidden = b.Rectifier().apply(merge.apply(pt.matrix("house"), pt.matrix("district")))
    train, valid = split(data, 300)
    cost = price_error(linear(hidden, 32, 1, "price"))
    learned(fit(cost, train, valid=valid, epochs=10, step_rule=AdaGrad(0.05)), 0.12)


@healthy()
def gaussian_likelihood_that_falls_through_zero():
    hidden = b.MLP([b.Tanh()], [8, 32], name="body").apply(pt.matrix("house"))
    mean, log_std = (linear(hidden, 32, 1, name) for name in ("mean", "log_std"))
    cost = (0.5 * ((pt.matrix("price") - mean) / pt.exp(log_std)) ** 2 + log_std).mean()
    train, valid = split(houses(1600), 400)
    loop = fit(cost.copy("nll"), train, valid=valid, epochs=12, step_rule=Adam(0.003))
    values = curve(loop, "valid_nll")
    confirm("first training cost", curve(loop, "train_nll")[0], above=0)
    confirm("last validation cost", values[-1], below=-0.6)
    confirm("above its best", values[-1] - values.min(), below=0.03)

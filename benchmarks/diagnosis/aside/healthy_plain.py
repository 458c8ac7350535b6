"""Healthy runs of everyday models."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import (
    classified,
    conv,
    elman,
    motion,
    next_note_cost,
    sign_cost,
    stem,
)
from aside.tasks import demand, gestures, houses, ratings, rings, signs, strands, tunes
from builders import block, embedded, gru, linear, lstm, ready, run
from cases import healthy
from measures import learned
from problems import floats, split

from brickutils import bricks as b
from brickutils import extensions as e
from brickutils import fit
from brickutils.algorithms import Adam, AdamW, CompositeRule, Momentum, RMSProp, StepClipping


@healthy("float32")
def prices_by_absolute_error_with_dropout():
    layers = [b.Linear(8, 48, name="fc1"), b.GELU(), b.Dropout(0.1), b.Linear(48, 1, name="fc2")]
    guess = b.Sequence(layers).apply(pt.matrix("house"))
    cost = b.AbsoluteError().apply(pt.matrix("price"), guess)
    train, valid = split(houses(1400))
    learned(fit(cost, train, valid=valid, epochs=12, step_rule=AdamW(0.004)), 0.3)


@healthy()
def rings_with_batch_normalization_and_an_error_rate():
    mlp = b.BatchNormalizedMLP([b.Rectifier(), b.Rectifier(), b.Softmax()], [2, 24, 24, 3])
    chances, label = mlp.apply(pt.matrix("point")), pt.lvector("label")
    metrics = {"error": b.MisclassificationRate().apply(label, chances)}
    cost = b.CategoricalCrossEntropy().apply(label, chances)
    train, valid = split(rings(1600), 400)
    learned(fit(cost, train, valid=valid, epochs=8, batch_size=64, metrics=metrics), 0.45)


@healthy()
def matrix_factorization_with_a_penalty():
    user = embedded(pt.lvector("user"), 80, 4, "users", std=0.1)
    film = embedded(pt.lvector("film"), 60, 4, "films", std=0.1)
    error = (((user * film).sum(axis=1) - pt.vector("stars")) ** 2).mean()
    cost = (error + 0.01 * (user**2 + film**2).sum(axis=1).mean()).copy("cost")
    data = split(ratings(3400, 80, 60), 400)
    learned(run(cost, *data, epochs=8, batch_size=64, rule=Adam(0.02)), 0.2)


@healthy("float32")
def small_residual_network_on_one_cycle():
    x = stem()
    norm = b.SpatialBatchNormalization((8, 7, 7))
    branch = norm.apply(conv(x, 8, 8, "branch", border_mode="half", use_bias=False))
    cost, rule = sign_cost(b.Rectifier().apply(x + branch)), Momentum(0.05, 0.9, nesterov=True)
    train, valid = split(signs(noise=0.5))
    cycle = e.OneCycle(rule.learning_rate, steps=75)
    learned(fit(cost, train, valid=valid, epochs=5, step_rule=rule, extensions=[cycle]), 0.3)


@healthy("float32")
def denoiser_with_a_transposed_convolution():
    clean = signs(noise=0)["photo"]
    noisy = floats(clean + np.random.default_rng(0).normal(0, 0.3, clean.shape))
    code = b.LeakyRectifier(0.1).apply(conv(pt.tensor4("noisy"), 3, 10, "down"))
    restored = b.ConvolutionalTranspose((3, 3), 3, 10, name="up").apply(code)
    cost = ((restored - pt.tensor4("clean")) ** 2).mean()
    train, valid = split({"noisy": noisy, "clean": clean})
    learned(fit(cost, train, valid=valid, epochs=6, step_rule=Adam(0.01)), 0.02)


@healthy()
def motif_found_by_a_convolution_over_embeddings():
    maps = embedded(pt.lmatrix("bases"), 4, 6, std=1).dimshuffle(0, 2, 1, "x")
    found = b.Rectifier().apply(b.Convolutional((4, 1), 12, 6, name="motifs").apply(maps))
    chance = b.MLP([b.Logistic()], [12, 1], name="binds").apply(found.max(axis=(2, 3)))
    data = strands(1400)
    data["label"] = floats(data["label"][:, None])
    train, valid = split(data, 400)
    cost = b.BinaryCrossEntropy().apply(pt.matrix("label"), chance)
    learned(fit(cost, train, valid=valid, epochs=6, step_rule=Adam(0.005)), 0.25)


@healthy("float32")
def gestures_by_a_bidirectional_lstm():
    encoder = ready(b.Bidirectional(b.LSTM(10)))
    states, _ = encoder.apply(linear(motion(), 3, 40, "reader"))
    rule = CompositeRule([StepClipping(5), RMSProp(0.005)])
    learned(
        run(classified(states.mean(axis=0), 20, 3), *split(gestures()), epochs=6, rule=rule), 0.4
    )


@healthy()
def demand_forecast_at_each_step():
    days = pt.tensor3("demand").swapaxes(0, 1)
    forecast = linear(elman(days[:-1], 1, 24, "rnn"), 24, 1, "forecast")
    cost = b.SquaredError(feature_axis=-1).apply(days[4:], forecast[3:]).copy("cost")
    learned(run(cost, *split(demand(1000)), epochs=8, rule=Adam(0.005)), 0.15)


@healthy("float32")
def tunes_by_two_recurrent_layers_with_dropout_between():
    notes = pt.lmatrix("notes").T
    lower = b.Dropout(0.1).apply(gru(embedded(notes[:-1], 12), 16))
    cost = next_note_cost(lstm(lower, 16), 16, notes)
    train, valid = split(tunes())
    learned(fit(cost, train, valid=valid, epochs=7, step_rule=Adam(0.02)), 1.55)


@healthy("float32")
def vision_transformer_on_overlapping_patches():
    patches = conv(pt.tensor4("photo"), 3, 16, "patches", step=(2, 2)).flatten(3)
    x = patches.dimshuffle(2, 0, 1) + embedded(pt.arange(16), 16, name="places", std=0.02)[:, None]
    cost = classified(b.LayerNormalization(16).apply(block(x)).mean(axis=0), 16, 4)
    train, valid = split(signs(1300, noise=0.15), 300)
    learned(fit(cost, train, valid=valid, epochs=5, step_rule=AdamW(0.003)), 0.4)


@healthy()
def tunes_by_a_rotary_decoder_with_label_smoothing():
    notes = pt.lmatrix("notes").T
    options = {"causal": True, "norm": b.RMSNorm(), "rotary": b.RotaryPositions()}
    hidden = b.RMSNorm(16).apply(block(embedded(notes[:-1], 12), **options))
    logits = linear(hidden, 16, 12, "next_note")
    cost = b.Softmax().categorical_cross_entropy(notes[1:], logits, label_smoothing=0.05).mean()
    train, valid = split(tunes())
    learned(fit(cost, train, valid=valid, epochs=7, step_rule=Adam(0.01)), 1.7)

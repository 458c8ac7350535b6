"""Healthy runs whose models look suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import block, convolved, cross_entropy, embedded, linear, ready, run, squared_error
from cases import confirm, healthy
from measures import computed, dead_share, influence, learned, units
from problems import (
    blobs,
    digits,
    floats,
    padded,
    pictures,
    reviews,
    split,
    surface,
    text,
    time_first,
    waves,
)

from brickutils import FinishAfter, GradientDescent, MainLoop, Model, all_bricks, fit, grad
from brickutils import bricks as b
from brickutils import extensions as e
from brickutils.algorithms import Adam, GroupRates, Momentum
from brickutils.bricks.initialization import Constant, He, Orthogonal
from brickutils.data import as_stream
from brickutils.data.transformers import RandomCrop
from brickutils.engine import RandomStream
from brickutils.graph import for_inference, for_training


@healthy()
def autoencoder_with_a_linear_bottleneck():
    x = pt.matrix("features")
    mlp = b.MLP([b.Rectifier(), None, b.Rectifier(), b.Logistic()], [64, 48, 8, 48, 64])
    train, valid = ({"features": data["features"]} for data in digits())
    learned(fit(b.SquaredError().apply(x, mlp.apply(x)), train, valid=valid, epochs=8), 2.5)


@healthy("float32")
def embedding_projection_and_masked_lstm():
    projected = linear(embedded(pt.lmatrix("tokens"), dim=8), 8, 64, "projection")
    states, _ = ready(b.LSTM(16)).apply(projected, mask=pt.matrix("tokens_mask"))
    cost = cross_entropy(linear(states[-1], 16, 2, "head"))
    learned(run(cost, *map(padded, split(reviews(1000))), epochs=3, rule=Adam(0.005)), 0.25)


@healthy()
def sparse_codes():
    data = blobs(1200, [1 / 8] * 8, dim=16)
    data["features"] = 0.7 * data["features"]
    hidden = ready(b.MLP([b.Rectifier()], [16, 48]), He(), bias=-1).apply(pt.matrix("features"))
    cost = (cross_entropy(linear(hidden, 48, 8, "head")) + 0.03 * hidden.sum(1).mean()).copy("cost")
    learned(run(cost, *split(data), epochs=6, rule=Adam(0.005)), 1.0)
    confirm("share of zeros", np.mean(units(cost, data, "/mlp/rectifier") == 0), above=0.75)
    confirm("dead share", dead_share(cost, data, "/mlp/rectifier"), below=0.05)


@healthy("float32")
def highway_gates_that_start_nearly_shut():
    class Highway(b.Initializable):
        def __init__(self, **kwargs):
            self.change = b.MLP([b.Tanh()], [24, 24], name="change")
            self.gate = b.MLP([b.Logistic()], [24, 24], name="gate")
            super().__init__(children=[self.change, self.gate], **kwargs)

        def _push_initialization_config(self):
            super()._push_initialization_config()
            self.gate.biases_init = Constant(-4)

        @b.application(inputs=["input_"], outputs=["output"])
        def apply(self, input_):
            gate = self.gate.apply(input_)
            return gate * self.change.apply(input_) + (1 - gate) * input_

    hidden = b.Tanh().apply(linear(pt.matrix("features"), 64, 24, "stem"))
    for i in range(4):
        hidden = ready(Highway(name=f"highway_{i}")).apply(hidden)
    learned(run(cross_entropy(linear(hidden, 24, 10, "head")), *digits(), rule=Adam(0.005)), 0.4)


@healthy("float32")
def batch_normalization_and_dropout_switched_by_hand():
    layers = [b.Convolutional((3, 3), 8), b.SpatialBatchNormalization(), b.Rectifier()]
    features, width = convolved(layers)
    cost = cross_entropy(linear(b.Dropout(0.3).apply(features), width, 10, "head"))
    train, valid = pictures()
    train = RandomCrop(as_stream(train, 32, shuffle=True), padding=1)
    learned(run(for_training(cost), train, valid, epochs=6, validated=for_inference(cost)), 1.3)


@healthy("float32")
def contrastive_loss_over_the_batch():
    pixels, rng = digits()[0]["features"], np.random.default_rng(0)
    views = {x: floats(pixels + 0.1 * rng.normal(size=pixels.shape)) for x in ("left", "right")}
    encoder = b.MLP([b.Rectifier(), None], [64, 48, 16], name="encoder")
    codes = [encoder.apply(pt.matrix(x)) for x in views]
    left, right = (x / pt.sqrt((x**2).sum(axis=1, keepdims=True)) for x in codes)
    cost = cross_entropy(10 * left @ right.T, pt.arange(left.shape[0]))
    learned(fit(cost, views, epochs=4), 0.5)


@healthy()
def generative_adversarial_pair():
    rng = np.random.default_rng(0)
    data = {"points": rng.normal([1.5, -1], 0.5, (1280, 2))}
    generator = ready(b.MLP([b.Tanh(), None], [4, 16, 2], name="generator"))
    critic = ready(b.MLP([b.LeakyRectifier(0.2), None], [2, 24, 1], name="critic"))
    real = pt.matrix("points")
    fake = generator.apply(RandomStream(1).normal(size=(64, 4)))
    on_real, on_fake = critic.apply(real), critic.apply(fake)
    critic_loss = (pt.softplus(-on_real).mean() + pt.softplus(on_fake).mean()).copy("critic_loss")
    generator_loss = pt.softplus(-on_fake).mean().copy("generator_loss")
    gradients = {}
    for brick, loss in (critic, critic_loss), (generator, generator_loss):
        own = [x for part in all_bricks(brick) for x in part.parameters]
        gradients.update(zip(own, grad(loss, own), strict=True))
    losses, rule = [critic_loss, generator_loss], Adam(0.004, beta1=0.5)
    extensions = [e.TrainingDataMonitoring(losses, prefix="train"), FinishAfter(after_n_epochs=30)]
    MainLoop(
        GradientDescent(gradients=gradients, step_rule=GroupRates(rule, {"/generator": 0.2})),
        as_stream(data, 64, shuffle=True),
        model=Model(losses),
        extensions=extensions,
    ).run()
    miss = np.abs(computed(fake, {}).mean(axis=0) - [1.5, -1]).max()
    confirm("distance from the data's mean", miss, below=0.4)


@healthy("float32")
def masked_language_model():
    targets = text(800)["text"]
    hidden_words = np.random.default_rng(0).random(targets.shape) < 0.2
    data = {
        "tokens": np.where(hidden_words, 20, targets),
        "targets": np.where(hidden_words, targets, -100),
    }
    hidden = block(embedded(pt.lmatrix("tokens").T, 21, std=1), rotary=b.RotaryPositions())
    chances = b.Softmax().apply(linear(hidden, 16, 20, "readout").reshape((-1, 20)))
    cost = b.CategoricalCrossEntropy(ignore_label=-100).apply(
        pt.lmatrix("targets").T.flatten(), chances
    )
    learned(fit(cost, data, epochs=8, step_rule=Adam(0.02)), 2.5)


@healthy()
def mixture_of_experts_with_two_softmaxes():
    x = pt.matrix("features")
    shares = b.MLP([b.Softmax()], [64, 3], name="router").apply(x)
    experts = [b.MLP([b.Tanh(), None], [64, 12, 10], name=f"expert_{i}") for i in range(3)]
    logits = sum(shares[:, i, None] * expert.apply(x) for i, expert in enumerate(experts))
    train, valid = digits()
    learned(fit(cross_entropy(logits), train, valid=valid, epochs=4, step_rule=Adam(0.005)), 0.4)


@healthy("float32")
def forecast_with_causal_convolutions():
    series = pt.tensor3("series")
    hidden = series[:, None, :-1]
    for i, (channels, dilation) in enumerate([(1, 1), (8, 2)]):
        shape = {"border_mode": (dilation, 0), "dilation": (dilation, 1)}
        conv = b.Convolutional((2, 1), 8, channels, name=f"conv_{i}", **shape)
        hidden = b.Tanh().apply(conv.apply(hidden)[:, :, :-dilation])
    forecast = linear(hidden[..., 0].swapaxes(1, 2), 8, 1, "head")
    train, valid = split({"series": waves(800)["series"]})
    cost = ((forecast - series[:, 1:]) ** 2).mean()
    learned(fit(cost, train, valid=valid, epochs=5, step_rule=Adam(0.01)), 0.12)
    pull = influence(forecast, train, "series", np.s_[:, 3], np.s_[:, :3])
    confirm("pull of a later step", pull, below=1e-6)


@healthy("float32")
def new_head_on_a_frozen_body():
    train, valid = pictures()
    layers = [b.Convolutional((3, 3), 8), b.SpatialBatchNormalization(), b.Rectifier()]
    features, width = convolved(layers)
    fit(cross_entropy(linear(features, width, 10, "head")), train, epochs=3)
    train, valid = (x | {"targets": x["targets"] % 2} for x in (train, valid))
    cost = cross_entropy(linear(features, width, 2, "parity"))
    learned(fit(cost, train, valid=valid, epochs=5, freeze="/convnet"), 0.35)


@healthy()
def residual_branches_that_start_at_zero():
    hidden = b.Tanh().apply(linear(pt.matrix("features"), 6, 24, "stem"))
    for i in range(3):
        branch = ready(b.MLP([b.Rectifier(), None], [24, 24, 24], name=f"branch_{i}"), He())
        Constant(0).initialize(branch.linear_transformations[-1].W, None)
        hidden += branch.apply(hidden)
    cost = squared_error(linear(hidden, 24, 1, "head"))
    learned(run(cost, *split(surface(1400)), epochs=5, rule=Adam(0.003)), 0.15)


@healthy("float32")
def head_that_starts_at_zero():
    features, width = convolved()
    cost = cross_entropy(ready(b.Linear(width, 10, name="head"), Constant(0)).apply(features))
    learned(run(cost, *pictures(), epochs=5, rule=Momentum(0.1, 0.9)), 0.5)


@healthy()
def bidirectional_tagger_with_a_full_mask():
    tokens = reviews(800)["tokens"]
    data = {"tokens": tokens, "mask": floats(np.ones(tokens.shape))}
    data["tags"] = np.int64(np.roll(tokens, -1, axis=1) > 15) + 2 * (tokens % 2)
    encoder = ready(b.Bidirectional(b.SimpleRecurrent(16, b.Tanh())), Orthogonal(0.8))
    states = encoder.apply(embedded(pt.lmatrix("tokens")), mask=pt.matrix("mask"))
    cost = cross_entropy(linear(states, 32, 4, "tagger"), pt.lmatrix("tags"))
    learned(run(cost, *map(time_first, split(data))), 0.3)


@healthy("float32")
def variational_autoencoder_by_hand():
    x = pt.matrix("features")
    hidden = b.MLP([b.Tanh()], [64, 48], name="encoder").apply(x)
    mean, log_std = (b.Linear(48, 4, name=name).apply(hidden) for name in ("mean", "log_std"))
    code = mean + pt.exp(log_std) * RandomStream(1).normal(size=mean.shape)
    pixels = b.MLP([b.Tanh(), b.Logistic()], [4, 48, 64], name="decoder").apply(code)
    divergence = (0.5 * (mean**2 + pt.exp(2 * log_std) - 1) - log_std).sum(axis=1).mean()
    cost = b.BinaryCrossEntropy().apply(x, pixels) + divergence
    train, valid = ({"features": floats(data["features"] > 0.5)} for data in digits())
    learned(fit(cost, train, valid=valid, epochs=8, step_rule=Adam(0.01)), 22)

"""The settings in docs/from-pytorch.md give the numbers that PyTorch and Keras gave."""

import re
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop, fit, function, shared_floatx
from brickutils import algorithms as a
from brickutils import bricks as b
from brickutils import extensions as e
from brickutils.bricks.initialization import Constant, Glorot, He, IsotropicGaussian, Uniform
from brickutils.graph import for_training
from brickutils.interchange import load_pytorch
from tests.examples.running import ROOT

with np.load(Path(__file__).with_name("frameworks.npz")) as file:
    THEIRS = {k: x.astype("float64") if x.dtype == "float32" else x for k, x in file.items()}
ROWS, SMALL, IMAGES, STEPS = (THEIRS[x] for x in ("rows", "small rows", "images", "steps"))


def computed(apply, *arrays):
    inputs = [pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in arrays]
    return function(inputs, apply(*inputs))(*arrays)


def is_equal(ours, theirs):
    return np.shape(ours) == theirs.shape and np.allclose(ours, theirs, rtol=2e-5, atol=1e-6)


def weights_of(name):
    return {k.partition("/")[2]: x for k, x in THEIRS.items() if k.startswith(f"{name}/")}


def holding(brick, *values):
    """Set the first parameters, and zero the rest."""
    brick.allocate()
    for i, parameter in enumerate(brick.parameters):
        parameter.set_value(values[i] if i < len(values) else np.zeros_like(parameter.get_value()))
    return brick


def normalized(kind, **settings):
    (brick := kind(4, **settings)).initialize()
    return computed(lambda x: for_training(brick.apply(x)), SMALL)


def test_a_linear_map_has_the_layout_of_keras():
    theirs = weights_of("torch Linear")
    linear = holding(b.Linear(4, 3), theirs["weight"].T, theirs["bias"])
    assert is_equal(computed(linear.apply, ROWS), THEIRS["torch Linear"])
    linear = holding(b.Linear(4, 3), THEIRS["keras Dense/kernel"])
    assert is_equal(computed(linear.apply, ROWS), THEIRS["keras Dense"])


def test_kernels_are_flipped():
    weight, bias = weights_of("torch Conv2d").values()
    conv = holding(b.Convolutional(3, 3, 2, step=2, border_mode=1), weight[..., ::-1, ::-1], bias)
    assert is_equal(computed(conv.apply, IMAGES), THEIRS["torch Conv2d"])


@pytest.mark.parametrize(("name", "step"), [("keras Conv2D", 1), ("keras Conv2D strides", 2)])
def test_half_is_same_only_with_a_step_of_one(name, step):
    kernel, theirs = THEIRS[f"{name}/kernel"], THEIRS[name].transpose(0, 3, 1, 2)
    filters = kernel[::-1, ::-1].transpose(3, 2, 0, 1)
    half = holding(b.Convolutional(3, 3, 2, step=step, border_mode="half"), filters)
    assert is_equal(computed(half.apply, IMAGES), theirs) == (step == 1)
    if step == 2:
        plain, ends = (
            holding(b.Convolutional(3, 3, 2, step=2), filters),
            [(0, 0)] * 2 + [(0, 1)] * 2,
        )
        assert is_equal(computed(lambda x: plain.apply(pt.pad(x, ends)), IMAGES), theirs)


def test_an_average_leaves_out_the_padding_as_in_keras():
    for included in False, True:
        pooling = b.AveragePooling(3, 2, padding=1, include_padding=included)
        assert is_equal(computed(pooling.apply, IMAGES), THEIRS["torch AvgPool2d"]) == included
    ours = computed(b.AveragePooling(3, 1, padding=1).apply, IMAGES)
    assert is_equal(ours.transpose(0, 2, 3, 1), THEIRS["keras AveragePooling2D"])


def test_keras_flattens_with_the_channels_last():
    ours = computed(lambda x: b.Flattener().apply(x.transpose(0, 2, 3, 1)), IMAGES)
    assert is_equal(ours, THEIRS["keras Flatten"])


def test_an_lstm_without_peepholes_is_theirs():
    def states(W, W_state, bias, mask):
        linear, lstm = holding(b.Linear(4, 12), W, bias), holding(b.LSTM(3), W_state)
        return computed(lambda x, m: lstm.apply(linear.apply(x), mask=m)[0], STEPS, mask)

    ih, hh, *biases = weights_of("torch LSTM").values()
    assert is_equal(states(ih.T, hh.T, sum(biases), np.ones((5, 2))), THEIRS["torch LSTM"])
    ours = states(*weights_of("keras LSTM").values(), THEIRS["mask"])
    assert is_equal(ours.swapaxes(0, 1), THEIRS["keras LSTM"])
    assert THEIRS["keras LSTM/bias"].tolist() == [0] * 3 + [1] * 3 + [0] * 6


def test_frozen_peepholes_and_initial_states_stay_zero():
    lstm, linear = b.LSTM(3), b.Linear(4, 12)
    cost = lstm.apply(linear.apply(pt.tensor3("x")))[0].mean()
    freeze = ["/lstm/W_cell_*", "/lstm/initial_*"]
    fit(cost, [{"x": STEPS}], epochs=1, freeze=freeze, progress=False, diagnose=False)
    assert [x.name for x in lstm.parameters if x.get_value().any()] == ["W_state"]
    assert len(lstm.parameters) == 6


def test_a_gru_is_that_of_keras_without_reset_after_and_with_the_update_gate_negated():
    signs = np.repeat([-1, 1, 1], 3)
    kernel, recurrent = (signs * THEIRS[f"keras GRU/{x}"] for x in ("kernel", "recurrent_kernel"))
    gru = holding(b.GatedRecurrent(3), recurrent[:, 6:], recurrent[:, :6])
    ours = computed(gru.apply, STEPS @ kernel[:, 6:], STEPS @ kernel[:, :6])
    assert is_equal(ours.swapaxes(0, 1), THEIRS["keras GRU"])
    assert THEIRS["keras GRU resets after"]


def test_a_transformer_block_and_its_mask():
    block = b.TransformerBlock(4, 2, 8, pre_norm=False, activation=b.Rectifier())
    load_pytorch(block, weights_of("torch TransformerEncoderLayer"))
    ours = computed(lambda x, mask: block.apply(x, mask=mask), STEPS, THEIRS["mask"])
    assert is_equal(ours, THEIRS["torch TransformerEncoderLayer"])
    assert THEIRS["torch block defaults"].tolist() == [2048, 0.1]


@pytest.mark.parametrize(
    ("name", "kind", "default", "epsilon"),
    [
        ("torch BatchNorm1d", b.BatchNormalization, 1e-4, 1e-5),
        ("keras BatchNormalization", b.BatchNormalization, 1e-4, 1e-3),
        ("torch LayerNorm", b.LayerNormalization, 1e-5, 1e-5),
        ("keras LayerNormalization", b.LayerNormalization, 1e-5, 1e-3),
        ("torch RMSNorm", b.RMSNorm, 1e-6, 1.19e-7),
        ("keras RMSNormalization", b.RMSNorm, 1e-6, 1e-6),
    ],
)
def test_the_epsilons_of_normalization(name, kind, default, epsilon):
    assert kind(4).epsilon == default
    assert np.allclose(normalized(kind, epsilon=epsilon), THEIRS[name], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "kept", "ddof"), [("torch population", 0.9, 1), ("keras population", 0.99, 0)]
)
def test_the_population_averages_the_deviation_where_they_average_the_variance(name, kept, ddof):
    (brick := b.BatchNormalization(4)).initialize()
    cost = for_training(brick.apply(pt.matrix("x")).sum())
    extensions = [e.FinishAfter(after_n_epochs=1)]
    extensions += [] if kept == 0.9 else [e.BatchNormalizationUpdates(kept)]
    MainLoop(GradientDescent(cost, brick.parameters), [{"x": ROWS}], extensions=extensions).run()
    _, _, mean, variance, *_ = weights_of(name).values()
    assert is_equal(brick.population_mean.get_value(), mean)
    assert is_equal(kept + (1 - kept) * ROWS.var(0, ddof=ddof), variance)
    deviation = np.sqrt(ROWS.var(0) + 1e-4)
    assert is_equal(brick.population_stdev.get_value(), kept + (1 - kept) * deviation)


@pytest.mark.parametrize(
    ("name", "apply"),
    [
        ("torch GELU", lambda x: b.GELU().apply(x)),
        ("keras gelu", lambda x: b.GELU().apply(x)),
        ("torch LeakyReLU", lambda x: b.LeakyRectifier().apply(x)),
        ("keras LeakyReLU", lambda x: b.LeakyRectifier(0.3).apply(x)),
        ("torch std", lambda x: x.flatten().std(ddof=1)),
    ],
)
def test_functions(name, apply):
    assert is_equal(computed(apply, ROWS), THEIRS[name])


def test_dropout_is_theirs():
    ours = np.unique(computed(b.Dropout(0.2).apply, np.ones(99)))
    assert is_equal(ours, THEIRS["torch Dropout"]) and is_equal(ours, THEIRS["keras Dropout"])


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (b.SquaredError, ["torch MSELoss", "keras MeanSquaredError"]),
        (b.AbsoluteError, ["torch L1Loss", "keras MeanAbsoluteError"]),
        (b.BinaryCrossEntropy, ["torch BCELoss", "keras BinaryCrossentropy"]),
    ],
)
def test_costs_sum_over_the_features(kind, names):
    def both(y_hat, y):
        return [kind().cost_matrix(y, y_hat).mean(), kind().apply(y, y_hat) / 4]

    for ours in computed(both, *THEIRS["shares"]):
        assert all(is_equal(ours, THEIRS[name]) for name in names)


def test_cross_entropy():
    cost = b.CategoricalCrossEntropy(ignore_label=-100)
    ours = computed(lambda y, x: cost.apply(y, b.Softmax().apply(x)), THEIRS["labels"], ROWS)
    assert is_equal(ours, THEIRS["torch CrossEntropyLoss"])


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("torch first Linear", He(6**-0.5, "uniform")),
        ("keras first Dense", Glorot()),
        ("torch first Embedding", IsotropicGaussian()),
        ("keras first Embedding", Uniform(width=0.1)),
    ],
)
def test_first_values(name, scheme):
    ours, (deviation, largest) = scheme.generate(np.random.RandomState(0), (400, 200)), THEIRS[name]
    assert ours.std() == pytest.approx(deviation, rel=0.02)
    assert abs(ours).max() == pytest.approx(largest, rel=0.2)
    assert THEIRS["torch first bias"] == pytest.approx(400**-0.5, rel=0.02)


def moved_by(rule, rate=None, epsilon=None, decay=0):
    """Return how far the recorded gradients move a vector of ones, which has two parameters."""
    halves = [shared_floatx(np.ones(3), name) for name in "uv"]
    w = pt.concatenate(halves)
    descent = GradientDescent((pt.vector("g") * w + decay / 2 * w**2).sum(), halves, rule)
    descent.initialize()
    for t, gradient in enumerate(THEIRS["gradients"], 1):
        if rate is not None:
            rate.set_value(THEIRS["rates"][t - 1])
        if epsilon:
            rule.epsilon.set_value(epsilon(t))
        descent.process_batch({"g": gradient})
    return np.concatenate([x.get_value() for x in halves]) - 1


def moves_alike(ours, name, entries=slice(None)):
    return np.allclose(ours[entries], THEIRS[name][entries], rtol=1e-4, atol=1e-14)


def chain(*rules):
    return a.CompositeRule(list(rules))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("torch SGD", lambda: a.Scale(0.001)),
        ("keras SGD", lambda: a.Scale(0.01)),
        ("keras Adam", lambda: a.Adam(0.001, epsilon=1e-7)),
        ("torch Adagrad", lambda: a.AdaGrad(0.01, 1e-10)),
        ("torch Adadelta", lambda: a.AdaDelta(0.9)),
        ("keras Adadelta", lambda: chain(a.AdaDelta(epsilon=1e-7), a.Scale(0.001))),
        ("torch clip_grad_norm_", lambda: chain(a.StepClipping(0.5), a.Scale())),
        ("keras global_clipnorm", lambda: chain(a.StepClipping(0.5), a.Scale())),
    ],
)
def test_rules_that_a_setting_makes_equal(name, make):
    assert moves_alike(moved_by(make()), name)


@pytest.mark.parametrize(
    ("name", "make", "large"),
    [
        ("torch Adam", lambda: a.Adam(0.001), 2),
        ("torch RMSprop", lambda: a.RMSProp(0.01, 0.99), 3),
        ("keras RMSprop", lambda: a.RMSProp(0.001), 2),
    ],
)
def test_rules_that_differ_for_tiny_gradients(name, make, large):
    ours = moved_by(make())
    assert moves_alike(ours, name, slice(large)) and not moves_alike(ours, name)


def test_rules_that_no_setting_makes_equal():
    assert not moves_alike(moved_by(a.AdaGrad(0.001, 1e-7)), "keras Adagrad", slice(2))
    totals = 0.1 + np.cumsum(THEIRS["gradients"] ** 2, 0)
    steps = 0.001 * THEIRS["gradients"] / np.sqrt(totals + 1e-7)
    assert moves_alike(-steps.sum(0), "keras Adagrad")
    assert not moves_alike(moved_by(chain(a.StepClipping(0.5), a.Scale())), "keras clipnorm")


def test_a_growing_epsilon_gives_the_adam_of_pytorch():
    def epsilon(t):
        return 1e-8 * (1 - 0.999**t) ** 0.5

    assert moves_alike(moved_by(a.Adam(0.001), epsilon=epsilon), "torch Adam")
    assert moves_alike(moved_by(a.AdamW(0.001), epsilon=epsilon), "torch AdamW")
    ours = moved_by(a.Adam(0.001), epsilon=epsilon, decay=0.1)
    assert moves_alike(ours, "torch Adam weight_decay")


def test_the_schedule_that_the_page_gives_for_it():
    page, names = (ROOT / "docs/from-pytorch.md").read_text("utf-8"), {}
    (code,) = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(code, names)
    adam, grow, w = names["rule"], names["grow"], shared_floatx(np.ones(6), "w")
    descent = GradientDescent((pt.vector("g") * w).sum(), [w], adam)
    batches = [{"g": x} for x in THEIRS["gradients"]]
    MainLoop(descent, batches, extensions=[grow, e.FinishAfter(after_n_epochs=1)]).run()
    assert moves_alike(w.get_value() - 1, "torch Adam")


def test_the_adamw_of_keras():
    # Recorded in float32 near 1, so the smallest steps have few digits.
    assert is_equal(moved_by(a.AdamW(0.1, epsilon=1e-7, weight_decay=0.004)), THEIRS["keras AdamW"])


def test_momentum_while_the_rate_changes():
    for name, nesterov in ("keras momentum", False), ("torch nesterov", True):
        rule = a.Momentum(0.1, 0.9, nesterov=nesterov)
        assert moves_alike(moved_by(rule, rule.learning_rate), name)
    scale = a.Scale()
    rule = chain(a.BasicMomentum(0.9), scale)
    assert moves_alike(moved_by(rule, scale.learning_rate), "torch momentum")
    rule = chain(scale, a.BasicMomentum(0.9, nesterov=True))
    assert moves_alike(moved_by(rule, scale.learning_rate), "keras nesterov")
    assert not moves_alike(THEIRS["keras momentum"], "torch momentum")


def test_our_defaults():
    def values(rule, *names):
        return [getattr(rule, x).get_value().item() for x in names]

    for rule in a.Adam(), a.AdamW():
        assert values(rule, "learning_rate", "epsilon") == [0.002, 1e-8]
    assert values(a.Scale(), "learning_rate") == values(a.Momentum(), "learning_rate") == [1]
    assert values(a.RMSProp(), "learning_rate", "decay_rate", "max_scaling") == [1, 0.9, 1e5]
    assert values(a.AdaGrad(), "learning_rate", "epsilon") == [0.002, 1e-6]
    assert values(a.AdaDelta(), "decay_rate", "epsilon") == [0.95, 1e-6]


class RecordedCosts(e.SimpleExtension):
    def do(self, which_callback, *args):
        epoch = self.main_loop.status["epochs_done"]
        self.main_loop.log.current_row["given_cost"] = THEIRS["costs"][epoch - 1]


def fitted(*extensions, **settings):
    cost = b.Linear(4, 1, weights_init=Constant(0)).apply(pt.matrix("x")).mean()
    extensions = [RecordedCosts(after_epoch=True), *extensions]
    return fit(
        cost,
        {"x": ROWS},
        epochs=9,
        extensions=extensions,
        progress=False,
        diagnose=False,
        **settings,
    )


@pytest.mark.parametrize(("name", "patience"), [("keras plateau", 2), ("torch plateau", 3)])
def test_the_patience_of_pytorch_is_one_less(name, patience):
    rule = a.Scale()
    plateau = e.ReduceOnPlateau(rule.learning_rate, "given_cost", patience=patience)
    log, rates = fitted(plateau, step_rule=rule).log, [1]
    for epoch in range(1, 10):
        rates.append(log[epoch].get("learning_rate", rates[-1]))
    assert is_equal(rates[1:], THEIRS[name])
    assert plateau.min_delta == 0 and abs(THEIRS["keras plateau min_delta"]) == 1e-4
    assert THEIRS["torch plateau threshold"].tolist() == [1e-4, True]


def test_early_stopping_counts_as_keras_does():
    status = fitted(patience=2, monitor="given_cost").status
    assert status["epochs_done"] == THEIRS["keras epochs until stopped"]
    assert status["best_epoch"] == 2 and not THEIRS["keras restores the best"]

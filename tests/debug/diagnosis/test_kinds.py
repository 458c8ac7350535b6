"""Each kind of finding, beside the healthy model that looks most like it."""

import gc

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import Model, find, shared_floatx
from brickutils import bricks as b
from brickutils.algorithms import Adam, Scale
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.bricks.recurrent import Bidirectional, SimpleRecurrent
from brickutils.data import as_stream
from brickutils.debug import diagnose
from brickutils.extensions import EarlyStopping
from brickutils.graph import ComputationGraph, apply_dropout, for_inference, for_training


def linear(kit, name, *sizes):
    return kit.ready(b.Linear(*sizes, name=name))


def hidden(kit):
    return b.Tanh().apply(linear(kit, "first", 20, 24).apply(pt.matrix("x")))


def headed(kit, h):
    return kit.cost(linear(kit, "head", 24, 4).apply(h))


def test_a_healthy_run_has_no_finding(kit):
    loop = kit.loop(valid=kit.data(seed=1), epochs=5)
    assert diagnose(loop) == []
    loop.run()
    assert str(diagnose(loop)) == "Nothing was found."


def test_a_finding_has_its_numbers_its_line_and_advice(kit):
    mlp = kit.ready(b.MLP([b.Rectifier(), b.Rectifier(), None], [20, 24, 24, 4]), bias=-50)
    logits = mlp.apply(pt.matrix("x"))

    (finding,) = diagnose(kit.loop(kit.cost(logits)))

    assert (finding.kind, finding.path) == ("dead_units", "/mlp/rectifier")
    assert finding.address == "/mlp/rectifier@0"
    assert finding.numbers == {"dead": 24, "units": 24, "share": 1}
    assert finding.source.endswith('logits = mlp.apply(pt.matrix("x"))')
    assert type(finding).from_record(finding.as_record()) == finding
    assert finding.advice in str(finding)


def test_double_softmax(kit):
    assert kit.found(kit.cost(kit.logits(last=b.Softmax(name="first")))) == [
        ("double_softmax", "/softmax")
    ]
    of_probabilities = b.CategoricalCrossEntropy(name="nll").apply
    assert kit.found(of_probabilities(pt.lvector("y"), kit.logits())) == [
        ("double_softmax", "/nll")
    ]
    assert kit.found(of_probabilities(pt.lvector("y"), kit.logits(last=b.Softmax()))) == []


def test_a_brick_whose_result_is_dropped_is_found_even_once_it_is_gone(kit):
    h = hidden(kit)
    linear(kit, "second", 24, 24).apply(h)
    gc.collect()
    assert kit.found(headed(kit, h)) == [("unused_brick", "/second")]


def test_a_child_that_is_never_applied(kit):
    class Net(b.Initializable):
        def __init__(self):
            self.used, self.idle = b.Linear(20, 4, name="used"), b.Linear(4, 4, name="idle")
            super().__init__(children=[self.used, self.idle])

        @b.application
        def apply(self, x):
            return self.used.apply(x)

    cost = kit.cost(kit.ready(Net()).apply(pt.matrix("x")))
    assert kit.found(cost) == [("unused_brick", "/net/idle")]


def test_other_models_are_no_unused_bricks(kit):
    h = hidden(kit)
    (x,) = ComputationGraph(h).inputs
    kit.ready(b.MLP([b.Tanh(), None], [20, 8, 4], name="rival")).apply(x)
    linear(kit, "elsewhere", 3, 3).apply(pt.matrix("z"))
    kit.cost(linear(kit, "second_task", 24, 4).apply(h))
    assert kit.found(headed(kit, h)) == []


def test_untrained_parameter(kit):
    cost = kit.cost()
    head = find(cost, "/mlp/linear_1/W") + find(cost, "/mlp/linear_1/b")
    assert kit.found(cost, parameters=head) == [("untrained_parameter", "/mlp/linear_0/W")]
    for loaded in set(Model(cost).parameters) - set(head):
        loaded.set_value(loaded.get_value() + 0.01)
    assert kit.found(cost, parameters=head) == []
    assert kit.found(freeze="/mlp/linear_0") == []
    assert kit.found(headed(kit, pt.round(hidden(kit)))) == [("untrained_parameter", "/first/W")]


def test_training_mode(kit):
    valid, cost = kit.data(seed=1), headed(kit, b.Dropout(0.5).apply(hidden(kit)))
    assert kit.found(cost, valid=valid) == [("training_mode", "/dropout")]
    assert kit.found(cost, valid=valid, validated=for_inference(cost)) == []
    graph = ComputationGraph(kit.cost())
    (noisy,) = apply_dropout(graph, find(graph, "/mlp/tanh/output"), 0.5).outputs
    assert kit.found(noisy, valid=valid) == [("training_mode", "/mlp/tanh")]
    cost = headed(kit, kit.ready(b.BatchNormalization(24, name="norm")).apply(hidden(kit)))
    assert kit.found(for_training(cost), valid=valid) == [("training_mode", "/norm")]
    assert kit.found(for_training(cost), valid=valid, validated=cost) == []


def test_no_nonlinearity(kit):
    assert kit.found(kit.cost(kit.logits(None))) == [("no_nonlinearity", "/mlp/linear_1")]
    bottleneck = kit.ready(b.MLP([None, None], [20, 3, 4]))
    assert kit.found(kit.cost(bottleneck.apply(pt.matrix("x")))) == []


def test_mixed_precision(kit, float32):
    mlp = kit.ready(b.MLP([b.Tanh(), None], [20, 24, 4]))
    assert kit.found(kit.cost(mlp.apply(pt.dmatrix("x")))) == [("mixed_precision", "x")]
    assert kit.found(headed(kit, hidden(kit) * np.ones(24))) == [("mixed_precision", "/head")]
    assert kit.found((kit.cost() / pt.constant(3, dtype="int64")).copy("cost")) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"x": lambda x: 255 * x}, ("input_scale", "x")),
        ({"x": lambda x: x / 1e4}, ("input_scale", "x")),
        ({"x": np.zeros_like}, ("constant_input", "x")),
        ({"y": lambda y: y * (np.arange(len(y)) < 12)}, ("label_imbalance", "y")),
        ({"x": lambda x: x * (np.arange(20) > 14), "y": lambda y: (y == 0) * 1}, None),
    ],
)
def test_sources(kit, changes, expected):
    assert kit.found(data=kit.data(**changes)) == ([expected] if expected else [])


def test_an_input_that_the_graph_scales_is_fine(kit):
    cost = kit.cost(linear(kit, "head", 20, 4).apply(pt.matrix("x") / 255))
    assert kit.found(cost, kit.data(x=lambda x: 255 * x)) == []


def test_unshuffled_labels(kit):
    data = kit.data(y=np.sort)
    assert kit.found(data=as_stream(data, 32)) == [("unshuffled_labels", "y")]
    assert kit.found(valid=kit.data(seed=1, y=np.sort), data=data) == []


def test_leak(kit):
    old, new = kit.data(), kit.data(seed=1)
    valid = {name: np.concatenate([old[name][:64], new[name]]) for name in old}
    (finding,) = diagnose(kit.loop(valid=valid))
    assert (finding.kind, finding.path, finding.numbers["shared"]) == ("leak", "x", 64)
    few_possible = {"x": lambda x: (x > 0) * (np.arange(20) < 6) * 1.0}
    assert kit.found(data=kit.data(**few_possible), valid=kit.data(seed=1, **few_possible)) == []


@pytest.mark.parametrize(
    ("kind", "depth", "weights", "expected"),
    [
        (b.Tanh, 2, IsotropicGaussian(3), ("saturation", "/mlp/tanh")),
        (b.Tanh, 2, Constant(0.05), ("symmetric_units", "/mlp/tanh")),
        (b.Rectifier, 2, Constant(0), ("symmetric_units", "/mlp/rectifier")),
        (b.Logistic, 10, None, ("vanishing_gradient", "/mlp/linear_0")),
        (b.Rectifier, 6, IsotropicGaussian(1), ("exploding_gradient", "/mlp/linear_0")),
        (b.Rectifier, 6, None, None),
    ],
)
def test_first_weights(kit, kind, depth, weights, expected):
    cost = kit.cost(kit.logits(*(kind() for _ in range(depth)), weights=weights))
    assert kit.found(cost) == ([expected] if expected else [])


def test_a_head_that_starts_at_zero_is_fine(kit):
    head = kit.ready(b.Linear(24, 4, name="head"), Constant(0))
    assert kit.found(kit.cost(head.apply(hidden(kit)))) == []


@pytest.mark.parametrize(
    ("name", "axis", "is_wrong"), [("centre", 0, True), ("centre", 1, False), ("bn", 0, False)]
)
def test_batch_mixing(kit, name, axis, is_wrong):
    class Centre(b.Brick):
        @b.application
        def apply(self, x):
            return x - x.mean(axis, keepdims=True)

    cost = headed(kit, b.Dropout(0.1).apply(Centre(name=name).apply(hidden(kit))))
    assert kit.found(cost) == [("batch_mixing", "/centre")] * is_wrong


@pytest.mark.parametrize("in_graph", [True, False])
@pytest.mark.parametrize("name", ["causal", "attention", "bidirectional"])
def test_sees_the_future(kit, name, in_graph):
    text = np.random.default_rng(0).integers(6, size=(64, 10))
    data, tokens = {"text": text}, pt.lmatrix("text").T
    inputs, targets = tokens[:-1], tokens[1:]
    if not in_graph:
        data = {"text": text[:, :-1], "next": text[:, 1:]}
        inputs, targets = tokens, pt.lmatrix("next").T
    h = kit.ready(b.LookupTable(6, 8)).apply(inputs)
    if name == "bidirectional":
        h = kit.ready(Bidirectional(SimpleRecurrent(8, b.Tanh()))).apply(h)[..., 4:12]
    else:
        h += kit.ready(b.MultiHeadAttention(8, 2, causal=name == "causal", name=name)).apply(h)
    cost = kit.cost(linear(kit, "head", 8, 6).apply(h).reshape((-1, 6)), targets.flatten())
    assert kit.found(cost, data) == [("sees_the_future", f"/{name}")] * (name != "causal")


def test_no_progress_is_told_from_having_converged(kit):
    assert kit.found(rule=Scale(1e-8), epochs=8, run=True) == [("no_progress", "train_cost")]
    kit.loop(cost := kit.cost(), epochs=2).run()
    assert kit.found(cost, rule=Scale(1e-8), epochs=8, run=True) == []


@pytest.mark.parametrize("kind", [b.Tanh, b.Rectifier])
def test_rate_too_high_is_the_one_cause(kit, kind):
    cost, data = kit.cost(kit.logits(kind())), kit.data(y=np.flip)
    assert kit.found(cost, data, rule=Scale(30), epochs=6, run=True) == [
        ("rate_too_high", "train_cost")
    ]


def test_overfitting_unless_the_run_stops_early(kit):
    options = {"data": kit.data(32, y=np.flip), "valid": kit.data(64, 1), "epochs": 40, "run": True}
    assert kit.found(rule=Adam(0.03), **options) == [("overfitting", "valid_cost")]
    assert (
        kit.found(rule=Adam(0.03), more=[EarlyStopping("valid_cost", epochs=30)], **options) == []
    )


def test_several_causes_come_worst_first_and_can_be_ignored(kit):
    loop = kit.loop(kit.cost(kit.logits(None, last=b.Softmax())), valid=kit.data())

    def kinds(**options):
        return [x.kind for x in diagnose(loop, **options)]

    assert kinds() == ["leak", "double_softmax", "no_nonlinearity"]
    assert kinds(ignore=["leak", "/mlp"]) == ["double_softmax"]
    with pytest.raises(ValueError, match="Did you mean 'dead_units'"):
        kinds(ignore="dead_unit")


def test_a_cost_that_is_not_finite_is_not_called_healthy(kit):
    data = kit.data(x=lambda x: np.where(np.arange(20) == 3, np.nan, x))
    assert kit.found(data=data) == [("nonfinite", "x")]


def test_a_run_that_ended_in_nan_is_not_called_healthy(kit):
    loop = kit.loop(data=kit.data(x=lambda x: np.where(x == x.max(), np.nan, x)))
    with pytest.raises(FloatingPointError):
        loop.run()
    assert [(x.kind, x.path) for x in diagnose(loop)] == [("nonfinite", "x")]


def test_probabilities_that_no_single_softmax_has_made(kit):
    h = hidden(kit)
    heads = [b.Softmax(name=f"of_{x}").apply(linear(kit, x, 24, 4).apply(h)) for x in "ab"]
    assert kit.found(kit.cost(sum(heads) / 2)) == [("double_softmax", "/softmax")]
    cost = b.CategoricalCrossEntropy(name="nll").apply(
        pt.lvector("y"), kit.logits(last=b.Logistic())
    )
    assert kit.found(cost) == [("double_softmax", "/nll")]


@pytest.mark.parametrize("rectify", [lambda h: pt.maximum(h, 0), lambda h: pt.where(h > 0, h, 0)])
def test_dead_units_without_a_brick(kit, rectify):
    h = rectify(linear(kit, "first", 20, 24).apply(pt.matrix("x")) - 50)
    assert kit.found(headed(kit, h)) == [("dead_units", "/head")]


def test_ignored_and_weighted_labels_are_no_imbalance(kit):
    cost = b.CategoricalCrossEntropy(ignore_label=-100).apply(
        pt.lvector("y"), kit.logits(last=b.Softmax())
    )
    assert (
        kit.found(cost, kit.data(1024, y=lambda y: np.where(np.arange(1024) < 128, y, -100))) == []
    )
    y, z = pt.vector("y"), kit.logits()[:, 0]
    rare = kit.data(y=lambda y: np.arange(256) < 12)
    for weight, expected in (1, [("label_imbalance", "y")]), (19, []):
        cost = (weight * y * pt.softplus(-z) + (1 - y) * pt.softplus(z)).mean()
        assert kit.found(cost, rare) == expected


def test_the_scale_of_one_column_or_of_the_validation_data(kit):
    (finding,) = diagnose(kit.loop(data=kit.data(x=lambda x: x + 2000 * (np.arange(20) == 7))))
    assert finding.problem.startswith("Its column 7 ")
    assert finding.numbers["mean"] == pytest.approx(2000, abs=3)
    assert kit.found(valid=kit.data(seed=1, x=lambda x: 255 * x)) == [("input_scale", "x")]


def test_weights_that_a_brick_forgets_to_list(kit):
    class Mine(b.Brick):
        @b.application
        def apply(self, x):
            return pt.tanh(
                x @ shared_floatx(np.random.default_rng(0).normal(size=(20, 24)) / 5, "W")
            )

    assert kit.found(headed(kit, Mine().apply(pt.matrix("x")))) == [("untrained_parameter", "W")]


def test_a_decoder_may_see_what_an_encoder_has_summed_up(kit):
    tokens = pt.lmatrix("text").T
    h = kit.ready(b.LookupTable(6, 8)).apply(tokens)
    encoded = kit.ready(SimpleRecurrent(8, b.Tanh(), name="encoder")).apply(h)[-1]
    data = {"text": np.random.default_rng(0).integers(6, size=(64, 10))}
    for summary, expected in (encoded, []), (h.mean(0), [("sees_the_future", "/head")]):
        logits = linear(kit, "head", 8, 6).apply(h[:-1] + summary)
        assert kit.found(kit.cost(logits.reshape((-1, 6)), tokens[1:].flatten()), data) == expected


def test_one_input_under_other_masks_is_no_leak(kit):
    mask, data = pt.vector("mask"), kit.data()
    costs = b.Softmax().categorical_cross_entropy(pt.lvector("y"), kit.logits())
    train, valid = ({**data, "mask": (np.arange(256) % 3 == i) * 1.0} for i in (0, 1))
    assert kit.found(((costs * mask).sum() / mask.sum()).copy("cost"), train, valid) == []


def test_a_column_of_predictions_against_a_row_of_targets(kit):
    predictions, targets = kit.logits()[:, 0], pt.vector("y")
    for given, expected in (predictions[:, None], [("batch_mixing", "cost")]), (predictions, []):
        assert kit.found(((given - targets) ** 2).mean().copy("cost")) == expected

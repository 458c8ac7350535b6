"""Rules, schedules and costs, against the values that record_pytorch.py has recorded."""

import json
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import (
    ComputationGraph,
    FinishAfter,
    GradientDescent,
    MainLoop,
    function,
    grad,
    shared_floatx,
)
from brickutils.algorithms import AdamW, GroupRates, Momentum, Scale
from brickutils.bricks import (
    CategoricalCrossEntropy,
    MisclassificationRate,
    NDimensionalSoftmax,
    Softmax,
)
from brickutils.data import DataStream, IterableDataset
from brickutils.engine._ops.layers.classes import PickedLogSoftmaxGradient
from brickutils.extensions import Checkpoint, OneCycle, Resume
from brickutils.training import DatasetEvaluator
from tests.training.problems import Do, Regression

RECORDED = json.loads(Path(__file__).with_name("pytorch.json").read_text())
LOGITS, LABELS = np.array(RECORDED["logits"]), np.array(RECORDED["labels"])


def descend(rule, *extensions):
    v, w, path = shared_floatx(1.0, "v"), shared_floatx(-1.5, "w"), []
    algorithm = GradientDescent(v**2 + v * w + w**4, [v, w], rule, on_unused_sources="ignore")
    note = Do(lambda loop: path.append([v.get_value(), w.get_value()]), after_batch=True)
    stream = DataStream(IterableDataset({"x": range(5)}))
    MainLoop(algorithm, stream, extensions=[*extensions, note]).run()
    return path


def test_nesterov_in_one_cycle():
    rule = Momentum(0.03, 0.9, nesterov=True)
    cycle = OneCycle(rule.learning_rate, 10, momentum=rule.momentum)
    assert_allclose(descend(rule, cycle, FinishAfter(after_n_batches=10)), RECORDED["nesterov"])


def test_one_schedule_drives_all_groups_and_resumes(tmp_path):
    def run(batches):
        adam = AdamW(0.2, epsilon=0, weight_decay=0.5, no_decay="w")
        rule = GroupRates(adam, {"v": 0.1})
        shape = {"pct_start": 0.45, "div_factor": 4, "final_div_factor": 10}
        cycle = OneCycle(rule.learning_rate, 10, momentum=adam.beta1, **shape)
        saving = Resume(tmp_path / "run.tar"), Checkpoint(tmp_path / "run.tar")
        return descend(rule, cycle, *saving, FinishAfter(after_n_batches=batches))

    assert_allclose(run(3)[:3] + run(10)[-7:], RECORDED["groups"])


def test_the_narrowest_group_holds_and_patterns_must_match():
    problem = Regression()
    cost, parameters = problem.cost, problem.model.parameters
    factors = {"/mlp/linear_0/b": 3, "/mlp": 2, problem.mlp.children[0]: 0}
    algorithm = GradientDescent(cost, parameters, GroupRates(Scale(1), factors))
    named = problem.model.get_parameter_dict()
    keys = "/mlp/linear_0.b", "/mlp/linear_0.W", "/mlp/linear_1.W"
    ratios = [(algorithm.steps[named[k]] / algorithm.gradients[named[k]]).mean() for k in keys]
    assert_allclose(function([problem.x, problem.y], ratios)(*problem.data.values()), [3, 0, 2])

    with pytest.raises(ValueError, match="/mlp/linear_0/b is in the groups"):
        GradientDescent(cost, parameters, GroupRates(Scale(), {"/**/b": 2, "/mlp/linear_0": 3}))
    for rule in GroupRates(Scale(), {"/**/bias": 2}), GroupRates(AdamW(no_decay="/**/bias"), {}):
        with pytest.raises(ValueError, match="bias' matches no parameter"):
            GradientDescent(cost, parameters, rule)
    GradientDescent(cost, parameters, AdamW(no_decay="/mlp/linear_0/b"), freeze="/mlp/linear_0")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ignored", {"ignore_label": -100}),
        ("ignored_smooth", {"ignore_label": -100, "label_smoothing": 0.2}),
        ("shares_smooth", {"label_smoothing": 0.2}),
    ],
)
def test_cross_entropies(name, options):
    targets = np.array(RECORDED["shares"]) if "shares" in name else LABELS
    targets = targets.reshape(2, 2, *targets.shape[1:])
    x, y = pt.tensor3("x"), pt.tensor("y", dtype=targets.dtype, shape=[None] * targets.ndim)
    cost = CategoricalCrossEntropy(**options).apply(y, Softmax().apply(x))
    each = NDimensionalSoftmax().categorical_cross_entropy(y, x, extra_ndim=1, **options)
    found = function([x, y], [cost, grad(cost, x), each])(LOGITS.reshape(2, 2, 3), targets)
    for value, expected in zip(found, RECORDED[name], strict=True):
        assert_allclose(np.ravel(value), np.ravel(expected))


def test_ignored_labels_keep_the_fused_kernel_and_the_dtype(float32):
    x, y = pt.matrix("x"), pt.lvector("y")
    cost = CategoricalCrossEntropy(ignore_label=-100).apply(y, Softmax().apply(x))
    assert any(
        isinstance(v.owner.op, PickedLogSoftmaxGradient)
        for v in ComputationGraph(grad(cost, x)).variables
        if v.owner
    )
    smooth = CategoricalCrossEntropy(label_smoothing=0.1).apply(y, Softmax().apply(x))
    assert cost.dtype == smooth.dtype == "float32"


def test_monitored_means_leave_ignored_labels_out():
    x, y = pt.matrix("x"), pt.lvector("y")
    cost = CategoricalCrossEntropy(ignore_label=-100).apply(y, Softmax().apply(x)).copy("cost")
    error = MisclassificationRate(ignore_label=-100).apply(y, x).copy("error")
    parts = [[1], [0, 1], [2, 3]]
    data = {"x": [LOGITS[i] for i in parts], "y": [LABELS[i] for i in parts]}
    found = DatasetEvaluator([cost, error]).evaluate(DataStream(IterableDataset(data)))
    assert_allclose(found["cost"], RECORDED["ignored"][0])
    assert_allclose(found["error"], (LOGITS.argmax(1) != LABELS)[LABELS >= 0].mean())

    compute = function([x, y], [cost, grad(cost, x)])
    assert not any(map(np.any, compute(LOGITS[:1], [-100])))
    with pytest.raises(Exception, match="negative"):
        compute(LOGITS[:1], [-1])
    with pytest.raises(TypeError, match="class indices"):
        CategoricalCrossEntropy(ignore_label=0).apply(x, x)
    with pytest.raises(ValueError, match="label_smoothing"):
        CategoricalCrossEntropy(label_smoothing=2)

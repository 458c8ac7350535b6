import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import ExponentialDecay, FinishAfter, shared_floatx
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.extensions import (
    CosineDecay,
    LinearDecay,
    ReduceOnPlateau,
    SharedVariableModifier,
    StepDecay,
    WarmUp,
)
from tests.training.problems import column, writer


def logged(extension, epochs=3, *before):
    loop = MockMainLoop(extensions=[*before, extension, FinishAfter(after_n_epochs=epochs)])
    loop.run()
    return column(loop.log, "rate")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, {10: 4, 20: 2, 30: 1}),
        ({"name": "decay"}, {10: 4, 20: 2, 30: 1}),
        ({"minimum": 3}, {10: 4, 20: 3, 30: 3}),
        ({"every_n_batches": 12}, {12: 4, 24: 2}),
        ({"after_n_epochs": 2}, {20: 4}),
    ],
)
def test_exponential_decay(arguments, expected):
    assert logged(ExponentialDecay(shared_floatx(8, "rate"), 0.5, **arguments)) == expected


def test_float64_numbers_keep_a_float32_variable_float32():
    rate, other = (shared_floatx([1, 2], name, dtype="float32") for name in ("rate", "other"))
    modifier = SharedVariableModifier(other, lambda done, old: old * np.float64(0.9))
    logged(ExponentialDecay(rate, np.float64(0.9)), 3, modifier)
    np.testing.assert_allclose(rate.get_value(), np.float32([0.729, 1.458]), 1e-6, strict=True)
    np.testing.assert_allclose(other.get_value(), np.float32([1, 2]) * 0.9**30, 1e-5, strict=True)


@pytest.mark.parametrize("rate", [0, -0.5, np.inf, np.nan, "0.5", None])
def test_a_rate_must_be_positive_and_finite(rate):
    with pytest.raises(ValueError, match="positive and finite"):
        ExponentialDecay(shared_floatx(1), rate)


@pytest.mark.parametrize("parameter", [0.1, pt.scalar("rate"), pytensor.shared(3, "count")])
def test_only_a_shared_float_can_decay(parameter):
    with pytest.raises(TypeError, match="shared"):
        ExponentialDecay(parameter, 0.5)


def test_a_modifier_does_not_round_into_an_integer():
    with pytest.raises(ValueError, match=r"cannot store 0\.5 in count"):
        logged(SharedVariableModifier(pytensor.shared(3, "count"), lambda done: done / 2))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda rate: [LinearDecay(rate, 4, 4)], {10: 7, 20: 6, 30: 5, 40: 4}),
        (lambda rate: [CosineDecay(rate, 3)], {10: 6, 20: 2, 30: 0}),
        (lambda rate: [StepDecay(rate, 0.5, 2)], {10: 8, 20: 4, 30: 4, 40: 2, 50: 2}),
        (lambda rate: [StepDecay(rate, 0.5, [1, 5])], {10: 4, 20: 4, 30: 4, 40: 4, 50: 2}),
        (lambda rate: [WarmUp(rate, 3, after_batch=True)], {0: 2, 1: 4, 2: 6, 3: 8}),
        (
            lambda rate: [WarmUp(rate, 1), LinearDecay(rate, 2, delay=1)],
            {0: 4, 10: 8, 20: 4, 30: 0},
        ),
        (
            lambda rate: [writer("cost", [2, 2, 3, 1, 1]), ReduceOnPlateau(rate, "cost", 0.5, 2)],
            {10: 8, 20: 8, 30: 4, 40: 4, 50: 4},
        ),
    ],
)
def test_schedules_follow_their_closed_forms(make, expected):
    *before, last = make(shared_floatx(8, "rate"))
    assert logged(last, 5, *before) == pytest.approx(expected)

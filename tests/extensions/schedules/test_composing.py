"""Several schedules on one variable."""

import itertools

import numpy as np
import pytest

from brickutils import FinishAfter, Resume, shared_floatx
from brickutils import extensions as e
from brickutils.compat._blocks.testing import MockMainLoop
from tests.training.problems import Do

K = np.arange(1, 21)
EACH = {"after_batch": True}
FACTORS = [
    (lambda x: e.WarmUp(x, 7, **EACH), np.minimum((K + 1) / 8, 1)),
    (lambda x: e.ExponentialDecay(x, 0.9, **EACH), 0.9**K),
    (lambda x: e.CosineDecay(x, 20, **EACH), (1 + np.cos(np.pi * K / 20)) / 2),
    (lambda x: e.StepDecay(x, 0.5, 6, **EACH), 0.5 ** (K // 6)),
]


def values(rate, *extensions, batches=20):
    seen = []
    note = Do(lambda loop: seen.append(rate.get_value()), **EACH)
    MockMainLoop(extensions=[*extensions, note, FinishAfter(after_n_batches=batches)]).run()
    return seen


@pytest.mark.parametrize("chosen", list(itertools.permutations(FACTORS, 3))[::2])
def test_schedules_multiply_in_any_order(chosen):
    rate = shared_floatx(0.3, "rate")
    expected = 0.3 * np.prod([factors for _, factors in chosen], axis=0)
    np.testing.assert_allclose(
        values(rate, *(make(rate) for make, _ in chosen)), expected, atol=1e-15
    )


def test_a_floor_and_a_final_value_are_those_without_the_warm_up():
    warm = FACTORS[0][1]
    rate = shared_floatx(1.0, "rate")
    seen = values(rate, e.ExponentialDecay(rate, 0.8, 0.5, **EACH), e.WarmUp(rate, 7, **EACH))
    np.testing.assert_allclose(seen, np.maximum(0.8**K, 0.5) * warm)
    rate = shared_floatx(0.0, "rate")
    seen = values(rate, e.WarmUp(rate, 7, **EACH), e.LinearDecay(rate, 4, 2.0, **EACH))
    np.testing.assert_allclose(seen, np.minimum(K / 2, 2) * warm)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_floor_does_not_undo_another_decay(order):
    rate = shared_floatx(0.1, "rate")
    decays = e.ExponentialDecay(rate, 0.5, 0.04, **EACH), e.StepDecay(rate, 0.1, [3], **EACH)
    np.testing.assert_allclose(values(rate, *order(decays), batches=4), [0.05, 0.04, 0.004, 0.004])


def test_a_modifier_is_warmed_up_and_undoes_no_decay():
    rate = shared_floatx(1.0, "rate")
    modifier = e.SharedVariableModifier(rate, lambda done: 1 / done)
    np.testing.assert_allclose(values(rate, modifier, e.WarmUp(rate, 7, **EACH)), FACTORS[0][1] / K)
    with pytest.raises(ValueError, match="would undo ExponentialDecay"):
        values(rate, modifier, e.ExponentialDecay(rate, 0.5))


def test_in_float32_a_warm_up_ends_on_its_value_and_a_slow_decay_adds_up():
    rate = shared_floatx(0.01, "rate", dtype="float32")
    assert values(rate, e.WarmUp(rate, 997, **EACH), batches=1000)[-1] == np.float32(0.01)
    last = values(rate, e.ExponentialDecay(rate, 1 - 2e-8, **EACH), batches=1000)[-1]
    np.testing.assert_allclose(last, 0.01 * (1 - 2e-8) ** 1000, rtol=2e-7)


@pytest.mark.parametrize(
    "first",
    [
        lambda x: e.CosineDecay(x, 5, **EACH),
        lambda x: e.ExponentialDecay(x, 0.5, 0.1, **EACH),
        lambda x: e.WarmUp(x, 100, **EACH),
        lambda x: e.ExponentialDecay(x, 0.5),
    ],
)
@pytest.mark.parametrize("second", [make for make, _ in FACTORS[:3]])
def test_no_schedule_starts_where_an_earlier_loop_left_off(first, second):
    rate = shared_floatx(1.0, "rate")
    values(rate, first(rate))
    with pytest.raises(ValueError, match=r"would start rate from.*set_value"):
        values(rate, second(rate))
    rate.set_value(1.0)
    assert values(rate, second(rate))[0] > 0.2


def test_but_a_resumed_run_does(tmp_path):
    rate = shared_floatx(1.0, "rate")
    for batches in 4, 12:
        schedules = e.WarmUp(rate, 7, **EACH), e.CosineDecay(rate, 20, **EACH)
        seen = values(rate, *schedules, Resume(tmp_path / "run.tar"), batches=batches)
    np.testing.assert_allclose(seen, (FACTORS[0][1] * FACTORS[2][1])[:12])


def test_variables_of_one_name_get_a_record_each():
    first, second = shared_floatx(1.0, "rate"), shared_floatx([4.0, 8.0], "rate")
    decays = e.ExponentialDecay(first, 0.5), e.ExponentialDecay(second, np.array([0.5, 0.25]))
    loop = MockMainLoop(extensions=[*decays, FinishAfter(after_n_epochs=1)])
    loop.run()
    assert (loop.log[10]["rate[0]"], loop.log[10]["rate[1]"].tolist()) == (0.5, [2, 2])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        e.ExponentialDecay(second, np.ones(3))

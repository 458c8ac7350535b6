"""Step rules on steps whose keys are no parameters."""

import numpy as np
import pytest

from brickutils import algorithms as a
from brickutils import function, shared_floatx


class Counting(a.StepRule):
    def compute_step(self, parameter, previous_step):
        return previous_step, [(parameter, 1)]


def stepped(rule, steps):
    found, _ = rule.compute_steps(steps)
    assert list(found) == list(steps)
    return [float(x) for x in function([], list(found.values()))()]


@pytest.mark.parametrize("keys", [(0, 1), ("a", "b"), (None, (1, 2))])
def test_rules_without_memory_take_any_keys(keys):
    steps = dict(zip(keys, [shared_floatx(3.0), shared_floatx(4.0)], strict=True))
    both = a.CompositeRule([a.StepClipping(2.5), Counting(), a.Scale(2)])
    assert stepped(both, steps) == pytest.approx([3, 4])
    assert both.compute_steps(steps)[1] == [(key, 1) for key in keys]
    assert stepped(a.Restrict(a.Scale(0.5), keys[1:]), steps) == [3, 2]


def test_a_step_keeps_its_dtype_and_may_be_a_number(float32):
    assert a.Scale(0.5).compute_step("w", shared_floatx(1, dtype="float64"))[0].dtype == "float64"
    assert stepped(a.Scale(0.5), {"w": 3, "b": 0.2}) == pytest.approx([1.5, 0.1])


def test_a_number_stands_for_its_parameter():
    steps = {2: shared_floatx(np.nan), 3: shared_floatx(0.5)}
    assert stepped(a.RemoveNotFinite(0.25), steps) == [1.5, 0.5]
    assert stepped(a.VariableClipping(1), {3: shared_floatx(0.5)}) == pytest.approx([2])


@pytest.mark.parametrize("rule", [a.Momentum, a.Adam, a.RMSProp, a.RemoveNotFinite])
def test_a_rule_that_needs_the_parameter_says_so(rule):
    with pytest.raises(TypeError, match="parameter itself, and got 'w'"):
        rule().compute_steps({"w": shared_floatx(1.0)})

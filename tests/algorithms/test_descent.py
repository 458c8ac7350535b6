import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import DisconnectedInputError

from brickutils import shared_floatx
from brickutils.algorithms import GradientDescent, Scale, StepClipping, UpdatesAlgorithm

X = np.array([1.0, 2.0])


@pytest.fixture
def w():
    return shared_floatx([3.0, 4.0], name="w")


def linear(w, **kwargs):
    return GradientDescent((w * pt.vector("x")).sum(), [w], **kwargs)


def test_the_default_rule_subtracts_the_gradient(w):
    linear(w).process_batch({"x": X})
    assert w.get_value().tolist() == [2, 2]


def test_the_norms_are_those_of_gradients_and_steps(w):
    algorithm = GradientDescent((w**2).sum() / 2, [w, w], Scale(0.1))
    assert algorithm.parameters == [w]
    assert algorithm.total_gradient_norm.eval(mode="FAST_COMPILE") == pytest.approx(5)
    assert algorithm.total_step_norm.eval(mode="FAST_COMPILE") == pytest.approx(0.5)


def test_known_grads_and_consider_constant(w):
    double = 2 * w
    GradientDescent(None, [w], known_grads={double: pt.as_tensor(X)}).process_batch({})
    assert w.get_value().tolist() == [1, 0]
    GradientDescent((double * w).sum(), [w], consider_constant=[double]).process_batch({})
    assert w.get_value().tolist() == [-1, 0]


def test_the_gradient_of_an_untrained_variable_does_not_count(w):
    frozen = shared_floatx([100.0])
    GradientDescent(None, [w], StepClipping(5), {w: w + 0, frozen: frozen + 0}).process_batch({})
    assert (w.get_value().tolist(), frozen.get_value().tolist()) == ([0, 0], [100])


def test_added_updates_see_the_old_values_even_after_compiling(w):
    algorithm, old = linear(w), shared_floatx([0.0, 0.0])
    algorithm.initialize()
    algorithm.add_updates({old: w})
    algorithm.process_batch({"x": X})
    assert old.get_value().tolist() == [3, 4]


def test_assigned_updates_replace_the_compiled_ones(w):
    algorithm = UpdatesAlgorithm([(w, w + 1)])
    algorithm.initialize()
    algorithm.updates = [(w, 2 * w)]
    algorithm.process_batch({})
    assert w.get_value().tolist() == [6, 8]


def test_an_unused_source_is_refused_before_any_update(w):
    with pytest.raises(ValueError, match=r"\['y'\].*on_unused_sources"):
        linear(w).process_batch({"x": X, "y": X})
    assert w.get_value().tolist() == [3, 4]


def test_an_unused_source_warns_once_or_is_ignored(w):
    algorithm = linear(w, on_unused_sources="warn")
    with pytest.warns(UserWarning, match=r"\['y'\]"):
        algorithm.process_batch({"x": X, "y": X})
    algorithm.process_batch({"x": X, "y": X})
    linear(w, on_unused_sources="ignore").process_batch({"x": X, "y": X})
    assert w.get_value().tolist() == [0, -2]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda w: GradientDescent(w.sum()), ValueError, "parameters="),
        (lambda w: GradientDescent(w.sum(), []), ValueError, "no parameters"),
        (lambda w: GradientDescent(w, [w]), TypeError, "scalar.*rank 1"),
        (lambda w: GradientDescent(w.sum(), [pt.vector("x")]), TypeError, "shared"),
        (lambda w: linear(pytensor.shared(np.arange(2), "n")), TypeError, "n holds int64"),
        (
            lambda w: GradientDescent(w.sum(), [w, shared_floatx(1, name="idle")]),
            DisconnectedInputError,
            "depend on idle",
        ),
        (lambda w: GradientDescent(None, [w], gradients={}), ValueError, "lacks the parameters w"),
        (lambda w: GradientDescent(gradients={w: w}, known_grads={w: w}), ValueError, "nothing"),
        (lambda w: linear(w, on_unused_sources="skip"), ValueError, "'skip'"),
        (lambda w: linear(w).add_updates(w), ValueError, "pairs"),
        (lambda w: linear(w, updates={w: w}).initialize(), ValueError, "more than once: w"),
        (lambda w: linear(w).process_batch({"y": X}), ValueError, "x"),
    ],
)
def test_errors_say_what_is_wrong(w, make, error, message):
    with pytest.raises(error, match=message):
        make(w)

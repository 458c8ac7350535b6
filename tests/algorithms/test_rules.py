"""Every step rule, through the same contracts and against NumPy."""

import inspect

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import algorithms as a
from brickutils import shared_floatx
from brickutils.graph.roles import ALGORITHM_BUFFER, ALGORITHM_HYPERPARAMETER, has_roles

SHAPES = [(3, 2), (2, 4)]


# An oracle takes a parameter, its gradient, its memory and the step's number, from 1.
def momentum(w, g, s, t):
    s["v"] = 0.7 * s.get("v", 0) + g
    return s["v"]


def adagrad(w, g, s, t):
    s["sum"] = s.get("sum", 0) + g**2
    return 0.1 * g / (np.sqrt(s["sum"]) + 0.01)


def adadelta(w, g, s, t):
    s["g"] = 0.8 * s.get("g", 0) + 0.2 * g**2
    step = np.sqrt((s.get("d", 0) + 0.01) / (s["g"] + 0.01)) * g
    s["d"] = 0.8 * s.get("d", 0) + 0.2 * step**2
    return step


def rmsprop(w, g, s, t):
    s["g"] = 0.8 * s.get("g", 0) + 0.2 * g**2
    return g * np.minimum(1 / np.sqrt(s["g"]), 3)


def adam(w, g, s, t, decay=1.0):
    b = 0.8 * decay ** (t - 1)
    s["m"] = b * s.get("m", 0) + (1 - b) * g
    s["v"] = 0.95 * s.get("v", 0) + 0.05 * g**2
    m_hat, v_hat = s["m"] / (1 - b**t), s["v"] / (1 - 0.95**t)
    return 0.1 * m_hat / (np.sqrt(v_hat) + 0.01 / np.sqrt(1 - 0.95**t))


def clip_after(axis):
    def oracle(w, g, s, t):
        norm = np.linalg.norm(w - g, axis=axis, keepdims=True)
        return w - (w - g) * np.minimum(1, 1.5 / norm)

    return oracle


RULES = {
    "Scale": (lambda _: a.Scale(0.3), lambda w, g, s, t: 0.3 * g),
    "BasicMomentum": (lambda _: a.BasicMomentum(0.7), momentum),
    "Momentum": (lambda _: a.Momentum(0.1, 0.7), lambda w, g, s, t: momentum(w, 0.1 * g, s, t)),
    "Momentum-nesterov": (
        lambda _: a.Momentum(0.1, 0.7, nesterov=True),
        lambda w, g, s, t: 0.1 * (g + 0.7 * momentum(w, g, s, t)),
    ),
    "AdaGrad": (lambda _: a.AdaGrad(0.1, 0.01), adagrad),
    "AdaDelta": (lambda _: a.AdaDelta(0.8, 0.01), adadelta),
    "BasicRMSProp": (lambda _: a.BasicRMSProp(0.8, 3), rmsprop),
    "RMSProp": (lambda _: a.RMSProp(0.1, 0.8, 3), lambda *args: 0.1 * rmsprop(*args)),
    "Adam": (lambda _: a.Adam(0.1, 0.8, 0.95, 0.01), adam),
    "Adam-decay": (lambda _: a.Adam(0.1, 0.8, 0.95, 0.01, 0.9), lambda *args: adam(*args, 0.9)),
    "AdamW": (
        lambda _: a.AdamW(0.1, 0.8, 0.95, 0.01, weight_decay=0.5),
        lambda w, *args: adam(w, *args) + 0.05 * w,
    ),
    "StepClipping": (lambda _: a.StepClipping(3.5), lambda w, g, s, t: g * min(1, 3.5 / s["norm"])),
    "StepClipping-never": (lambda _: a.StepClipping(), lambda w, g, s, t: g),
    "VariableClipping": (lambda _: a.VariableClipping(1.5), clip_after(None)),
    "VariableClipping-axis": (lambda _: a.VariableClipping(1.5, axis=0), clip_after(0)),
    "RemoveNotFinite": (lambda _: a.RemoveNotFinite(), lambda w, g, s, t: g),
    "CompositeRule": (
        lambda _: a.CompositeRule([a.BasicMomentum(0.7), a.AdaGrad(0.1, 0.01)]),
        lambda w, g, s, t: adagrad(w, momentum(w, g, s, t), s, t),
    ),
    "GroupRates": (
        lambda parameters: a.GroupRates(a.BasicMomentum(0.7), {parameters[0]: 0.25}),
        lambda w, g, s, t: momentum(w, g, s, t) * (0.25 if w.shape == SHAPES[0] else 1),
    ),
    "Restrict": (
        lambda parameters: a.CompositeRule(
            [a.Restrict(a.BasicMomentum(0.7), parameters[:1]), a.Scale()]
        ),
        lambda w, g, s, t: momentum(w, g, s, t) if w.shape == SHAPES[0] else g,
    ),
}


def descent(make_rule, dtype="float64"):
    """Return an algorithm whose batches are the gradients themselves."""
    rng = np.random.default_rng(0)
    parameters = [pytensor.shared(rng.normal(size=shape).astype(dtype)) for shape in SHAPES]
    gradients = {p: pt.matrix(f"g{i}", dtype=dtype) for i, p in enumerate(parameters)}
    return a.GradientDescent(gradients=gradients, step_rule=make_rule(parameters))


def check_against_oracle(name, dtype, tolerance):
    make_rule, oracle = RULES[name]
    algorithm, rng = descent(make_rule, dtype), np.random.default_rng(1)
    expected, memories = [p.get_value().astype(float) for p in algorithm.parameters], [{}, {}]
    for t in range(1, 7):
        gradients = [rng.normal(size=shape) for shape in SHAPES]
        algorithm.process_batch({"g0": gradients[0], "g1": gradients[1]})
        for p, w, g, memory in zip(
            algorithm.parameters, expected, gradients, memories, strict=True
        ):
            memory["norm"] = np.sqrt(sum((x**2).sum() for x in gradients))
            w -= oracle(w, g, memory, t)
            np.testing.assert_allclose(p.get_value(), w, rtol=tolerance, atol=tolerance)
    return algorithm


def test_the_table_has_every_rule():
    rules = {n for n, x in vars(a).items() if inspect.isclass(x) and issubclass(x, a.StepRule)}
    assert rules - {name.split("-")[0] for name in RULES} == {"StepRule"}


@pytest.mark.parametrize("name", RULES)
def test_steps_match_numpy(name):
    check_against_oracle(name, "float64", 1e-10)


def test_adam_matches_numpy_on_each_backend(backend):
    check_against_oracle("AdamW", "float64", 1e-10)


@pytest.mark.parametrize("name", RULES)
def test_float32_stays_float32_throughout(name, float32):
    algorithm = check_against_oracle(name, "float32", 2e-5)
    variables = pytensor.graph.ancestors([new for _, new in algorithm.updates])
    assert not [v for v in variables if getattr(v, "dtype", None) == "float64"]


@pytest.mark.parametrize("name", RULES)
def test_buffers_start_at_zero_in_the_parameters_dtype(name):
    algorithm = descent(RULES[name][0], "float32")
    assert {step.dtype for step in algorithm.steps.values()} == {"float32"}
    for buffer, new in algorithm.step_rule_updates:
        assert buffer.dtype == new.dtype == "float32"
        assert has_roles(buffer, [ALGORITHM_BUFFER])
        assert not buffer.get_value().any()


@pytest.mark.parametrize("name", RULES)
def test_a_zero_gradient_gives_no_nan(name):
    algorithm = descent(RULES[name][0])
    before = algorithm.parameters[0].get_value()
    algorithm.process_batch({f"g{i}": np.zeros(shape) for i, shape in enumerate(SHAPES)})
    expected = (
        before - RULES[name][1](before, np.zeros(SHAPES[0]), {"norm": 1}, 1)
        if name.startswith(("AdamW", "Variable"))
        else before
    )
    np.testing.assert_allclose(algorithm.parameters[0].get_value(), expected)


@pytest.mark.parametrize("rule", [a.Scale, a.Momentum, a.AdaGrad, a.RMSProp, a.Adam, a.AdamW])
def test_hyperparameters_are_shared_variables_that_take_effect(rule):
    algorithm = descent(lambda _: rule())
    for name, argument in inspect.signature(rule).parameters.items():
        if name in ("nesterov", "no_decay"):  # These are no numbers.
            continue
        variable = getattr(algorithm.step_rule, name)
        assert variable.get_value() == argument.default
        assert has_roles(variable, [ALGORITHM_HYPERPARAMETER])
    algorithm.initialize()
    before = algorithm.parameters[0].get_value()
    algorithm.step_rule.learning_rate.set_value(0.0)
    algorithm.process_batch({f"g{i}": np.ones(shape) for i, shape in enumerate(SHAPES)})
    np.testing.assert_array_equal(algorithm.parameters[0].get_value(), before)


def test_adams_betas_are_the_shares_that_are_kept():
    w = shared_floatx(2.0)
    algorithm = a.GradientDescent(w**2 / 2, [w], a.Adam())
    algorithm.process_batch({})
    buffers = {buffer.name: float(buffer.get_value()) for buffer, _ in algorithm.step_rule_updates}
    assert buffers == pytest.approx({"mean": 0.1 * 2, "variance": 0.001 * 4, "time": 1})


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("arguments", "kept"), [((), 1), ((0.5,), 0.5)])
def test_a_step_that_is_not_finite_is_removed_for_that_parameter_alone(bad, arguments, kept):
    algorithm = descent(lambda _: a.RemoveNotFinite(*arguments))
    first, second = (p.get_value() for p in algorithm.parameters)
    spoilt = np.ones(SHAPES[0])
    spoilt[1, 1] = bad
    algorithm.process_batch({"g0": spoilt, "g1": np.ones(SHAPES[1])})
    np.testing.assert_array_equal(algorithm.parameters[0].get_value(), kept * first)
    np.testing.assert_array_equal(algorithm.parameters[1].get_value(), second - 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: a.Scale(np.nan), "learning_rate must be a number"),
        (lambda: a.Adam(beta1=1), r"beta1 must lie in \[0, 1\)"),
        (lambda: a.AdaDelta(1.5), "decay_rate must lie"),
        (lambda: a.RMSProp(max_scaling=0), "max_scaling must be positive"),
        (lambda: a.AdamW(weight_decay=-1), "weight_decay"),
        (lambda: a.StepClipping(-1), "threshold cannot be negative"),
        (lambda: a.VariableClipping(1, axis=(0, 0)), "twice"),
        (lambda: descent(lambda _: a.VariableClipping(1, axis=2)), "rank 2.*Restrict"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()

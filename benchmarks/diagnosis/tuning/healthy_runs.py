"""Healthy runs whose course looks suspicious."""

import numpy as np
import pytensor.tensor as pt
from builders import (
    block,
    cross_entropy,
    dense,
    linear,
    lstm,
    ready,
    run,
    squared_error,
    with_positions,
)
from cases import confirm, healthy
from measures import curve, learned
from problems import blobs, digits, shifted, split, surface, text, time_first, waves

from brickutils import bricks as b
from brickutils import evaluate, fit
from brickutils import extensions as e
from brickutils.algorithms import Adam, AdamW, CompositeRule, Momentum, Scale, StepClipping
from brickutils.bricks.initialization import Constant


@healthy("float32")
def resumed_from_a_checkpoint():
    train, valid = digits()
    for epochs in 3, 7:
        loop = fit(cross_entropy(dense()), train, valid=valid, epochs=epochs, checkpoint="run.tar")
    learned(loop, 0.5)


@healthy("float32")
def causal_transformer_with_a_long_warm_up():
    hidden = block(with_positions(pt.lmatrix("tokens"), 20), causal=True, dropout=0.1)
    cost = cross_entropy(linear(hidden, 16, 20, "readout"), pt.lmatrix("targets"))
    adam = AdamW(0.02)
    schedules = [
        e.WarmUp(adam.learning_rate, 60, after_batch=True),
        e.CosineDecay(adam.learning_rate, 60, delay=60, after_batch=True),
    ]
    train, valid = map(time_first, split(shifted(text(680))))
    rule = CompositeRule([StepClipping(1), adam])
    learned(fit(cost, train, valid=valid, epochs=8, step_rule=rule, extensions=schedules), 1.7)


@healthy()
def cosine_rate_with_restarts():
    rule = Momentum(0.05, 0.9)
    cycle = e.SharedVariableModifier(
        rule.learning_rate, lambda i: 0.025 * (1 + np.cos(np.pi * (i % 125) / 125))
    )
    cost = squared_error(dense((6, 32, 1), b.Tanh))
    learned(run(cost, *split(surface()), epochs=15, rule=rule, extensions=[cycle]), 0.06)


@healthy("float32")
def batches_of_two_recorded_one_by_one():
    cost = cross_entropy(dense())
    monitor = e.TrainingDataMonitoring([cost], after_batch=True)
    train, valid = digits(500)
    learned(run(cost, train, valid, epochs=3, batch_size=2, rule=Adam(), extensions=[monitor]), 0.6)


@healthy()
def two_models_built_and_then_compared():
    x = pt.matrix("features")
    small = ready(b.MLP([b.Tanh(), None], [64, 16, 10], name="small"))
    large = ready(b.MLP([b.Rectifier(), b.Rectifier(), None], [64, 48, 48, 10], name="large"))
    costs = [cross_entropy(model.apply(x)) for model in (small, large)]
    for cost in costs:
        learned(run(cost, *digits(), epochs=4, rule=Adam(0.004)), 0.9)


@healthy("float32")
def student_of_a_fixed_teacher():
    train, _ = digits()
    x = pt.matrix("features")
    teacher = b.MLP([b.Rectifier(), None], [64, 64, 10], name="teacher").apply(x)
    fit(cross_entropy(teacher), train, epochs=4, step_rule=Adam(0.005))
    student = b.MLP([b.Tanh(), None], [64, 16, 10], name="student").apply(x)
    cost = cross_entropy(student / 2, b.Softmax(name="soften").apply(teacher / 2))
    options = {"step_rule": Adam(0.01), "freeze": "/teacher"}
    learned(fit(cost, {"features": train["features"]}, epochs=4, **options), 1.2)


@healthy()
def stopped_early_on_a_plateau():
    states = lstm(pt.tensor3("series").swapaxes(0, 1), 1, 12)
    cost = squared_error(linear(states[-1], 12, 1, "head"))
    train, valid = split(waves(700, 8))
    loop = fit(cost, train, valid=valid, epochs=40, patience=2, step_rule=Adam(0.02))
    confirm("epochs", loop.status["epochs_done"], below=40)
    confirm("validation cost at the end", evaluate(cost, valid), below=0.06)


@healthy("float32")
def softmax_regression_from_zero_with_accumulation():
    logits = ready(b.Linear(64, 10), Constant(0)).apply(pt.matrix("features"))
    cost = cross_entropy(logits)
    learned(run(cost, *digits(), epochs=6, batch_size=16, rule=Scale(0.5), accumulate=4), 0.6)


@healthy()
def second_run_of_a_converged_model():
    train, valid = split(blobs(1200))
    cost = cross_entropy(dense((10, 8, 3), b.Tanh))
    fit(cost, train, epochs=10, step_rule=Adam(0.01))
    loop = run(cost, train, valid, epochs=12, rule=Adam(1e-4))
    learned(loop, 0.4)
    confirm("range over the first cost", np.ptp(curve(loop)) / curve(loop)[0], below=0.05)

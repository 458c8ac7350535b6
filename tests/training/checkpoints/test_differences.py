"""Runs that differ have settings that differ, and those are the ones that trained."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from functools import partial

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop, fit, shared_floatx
from brickutils._util.settings import differing
from brickutils.algorithms import AdamW, Scale
from brickutils.bricks import LSTM, MLP, Softmax, Tanh
from brickutils.debug._contents import Contents
from brickutils.extensions import FinishAfter, Resume, SharedVariableModifier
from brickutils.training._tracking.hyperparameters import hyperparameters_of
from brickutils.training._tracking.stages import in_words, stages_of
from tests.training.problems import Regression

SMOOTHING = "/softmax.categorical_cross_entropy.label_smoothing"
FUNCTION = "SharedVariableModifier.function"


def same(x):
    return x


def settings(before=same, after=same, penalty=None, no_decay=(), schedule=None, **arguments):
    mlp = MLP([Tanh(), None], [3, 4, 2], seed=1)
    logits = after(mlp.apply(before(pt.matrix("x"))))
    cost = Softmax().categorical_cross_entropy(pt.lvector("y"), logits, **arguments).mean()
    W, rule = mlp.children[0].W, AdamW(no_decay=no_decay)
    algorithm = GradientDescent(cost + penalty(W).sum() if penalty else cost, [W], rule)
    extensions = [SharedVariableModifier(rule.learning_rate, schedule)] if schedule else []
    data = {"x": np.zeros((2, 3)), "y": np.zeros(2, int)}
    return hyperparameters_of(MainLoop(algorithm, data, extensions=extensions))


def decay(rate):
    args = Namespace(rate=rate, unused=rate, out=f"run-{os.getpid()}")
    return lambda t: args.rate / t if args.out not in {"a", "b", "c"} else 0


@pytest.mark.parametrize(
    ("argument", "a", "b", "name"),
    [
        ("label_smoothing", 0, 0.3, SMOOTHING),
        ("no_decay", "/**/W", "/mlp/linear_0", "step_rule.no_decay"),
        ("after", lambda z: z / 1.5, lambda z: z / 5, "operations before /softmax/x"),
        ("after", lambda z: z[:, ::-1], lambda z: z[::-1], "operations before /softmax/x"),
        ("before", same, lambda x: x / 16, "operations before /mlp"),
        (
            "before",
            lambda x: x * shared_floatx([1, 2, 3]),
            lambda x: x * shared_floatx([1, 2, 4]),
            "operations before /mlp",
        ),
        ("penalty", abs, pt.square, "operations before the cost"),
        ("schedule", lambda t: 0.1 / t, lambda t: 0.1 * t, FUNCTION),
        ("schedule", decay(0.1), decay(0.2), FUNCTION),
        ("schedule", partial(lambda k, t: k, 1), partial(lambda k, t: k, 2), FUNCTION),
    ],
)
def test_a_difference_is_named_where_it_is(argument, a, b, name):
    first, second, again = (settings(**{argument: x}) for x in (a, b, a))
    assert set(differing([first, second])) - {"graph"} == {name}
    assert first == again


def test_a_default_is_the_same_given_or_not():
    assert differing([settings(), settings(label_smoothing=0)]) == []
    assert settings(label_smoothing=0.3)[SMOOTHING] == 0.3


def elaborate():
    def recur(x):
        return LSTM(3, seed=1).apply(pt.tile(x, (2, 1, 4)) * 0.5)[0][-1]

    return settings(recur, lambda z: z / 2, abs, "/**/W", decay(0.1), label_smoothing=0.1)


def test_another_process_records_the_same():
    code = f"import json, {__name__} as m; print(json.dumps(m.elaborate()))"
    env = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env)
    assert json.loads(printed) == elaborate() and "graph" in elaborate()


def test_a_checkpoint_has_the_values_that_trained(tmp_path):
    def train(rate, batches, seed=1):
        extensions = FinishAfter(after_n_batches=batches), Resume(tmp_path / "run.tar")
        Regression(Scale(rate), seed=seed).run(*extensions, hyperparameters={"own": rate})
        found = Contents(tmp_path / "run.tar").hyperparameters
        assert found["own"] == found["step_rule.learning_rate"] and found["/mlp.seed"] == 1
        return found["own"]

    assert train(0.001, 2) == train(0.9, 2) == 0.001
    assert train(0.5, 3, seed=2) == train(0.9, 3) == "0.001, then 0.5 from iteration 2"
    assert train(0.1, 4) == "0.001, then 0.5 from iteration 2, then 0.1 from iteration 3"


def test_a_rate_that_is_set_between_two_calls_of_run_is_shown():
    rule = Scale(0.1)
    loop = Regression(rule).run(FinishAfter(after_n_batches=2))
    rule.learning_rate.set_value(0.01)
    loop.extensions = [FinishAfter(after_n_batches=3)]
    loop.run()
    assert in_words(stages_of(loop))["step_rule.learning_rate"] == "0.1, then 0.01 from iteration 2"


def test_patience_has_its_name_and_fit_takes_none_for_each_option():
    names = "valid step_rule metrics checkpoint monitor freeze extensions sources hyperparameters"
    problem, nones = Regression(), dict.fromkeys(names.split())
    loop = fit(problem.cost, problem.data, epochs=1, patience=2, progress=False, **nones)
    found = hyperparameters_of(loop)
    assert (found["patience"], found["EarlyStopping.record_name"]) == ("2 epochs", "train_cost")
    assert not [k for k, x in found.items() if k == x or k.startswith(("Track", "FinishIf"))]

"""What the report shows of one batch, and of dropout."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop, apply_dropout, find, fit, scan
from brickutils.bricks import Dropout, Linear, Tanh
from brickutils.debug import pydotprint, report
from brickutils.extensions import FinishAfter
from tests.training.problems import INIT, Do, Regression


def figures(facts):
    return pytest.approx([facts["mean"], facts["std"]])


def test_outputs_and_gradients_are_numpys_also_in_a_loop(data_of):
    cell, x = Linear(3, 3, name="cell", **INIT), pt.tensor3("x")
    cell.initialize()
    states, _ = scan(lambda step: Tanh().apply(cell.apply(step)), x)
    batch = np.random.default_rng(0).normal(size=(5, 4, 3))
    data = data_of((states**2).sum(), batch={"x": batch})
    outputs = {output["path"]: output for output in data["outputs"]}
    sums = batch @ cell.W.get_value() + 0.1
    slopes = 2 * np.tanh(sums) / np.cosh(sums) ** 2
    found = outputs["/cell/output"]
    assert list(outputs) == ["x", "/cell/output", "/tanh/output"]
    assert (found["shape"], found["steps"]) == ("(4, 3)", 5)
    assert data["boxes"][found["box"]]["path"] == "/cell"
    assert figures(found) == [sums.mean(), sums.std()]
    assert figures(found["gradient"]) == [slopes.mean(), slopes.std()]
    of_biases = slopes.sum((0, 1))
    assert figures(data["parameters"][1]["gradient"]) == [of_biases.mean(), of_biases.std()]
    with pytest.raises((KeyError, ValueError), match="'x'"):
        data_of(states, batch={"z": batch})


def test_a_report_or_a_display_in_the_middle_of_a_run_changes_nothing(tmp_path):
    def train(action):
        problem = Regression()
        hidden = problem.mlp.apply(Dropout(0.5, theano_seed=1).apply(problem.x))
        options = {"epochs": 2, "batch_size": 4, "progress": False, "diagnose": False}
        extensions = [Do(action, after_n_batches=2)]
        loop = fit(
            ((hidden - problem.y) ** 2).mean(), problem.data, extensions=extensions, **options
        )
        return [x.get_value().tobytes() for x in loop.model.parameters]

    def look(loop):
        assert '"/dropout/output"' in report(loop, tmp_path / "run.html").read_text("utf-8")
        assert loop._repr_html_() and loop.model._repr_html_()

    assert train(look) == train(lambda loop: None)


def test_a_batch_that_fails_leaves_the_rest_of_the_report(data_of):
    problem = Regression()
    problem.data["x"] = np.zeros((12, 7))
    data = data_of(problem.loop())
    assert "outputs are not shown, as a batch raised" in data["notes"][0]
    assert (len(data["parameters"]), data["outputs"]) == (6, [])


def test_both_kinds_of_dropout_are_drawn(data_of, tmp_path):
    problem = Regression()
    model = problem.model
    places = ["/mlp/linear_0/output", "/mlp/linear_2/input_", "/mlp/linear_1/W"]
    (cost,) = apply_dropout(model, [x for y in places for x in find(model, y)], 0.25).outputs
    cost = Dropout(0.5, name="last").apply(cost)
    # As in Blocks' scripts, the model is the graph without dropout.
    algorithm = GradientDescent(cost, model.parameters)
    loop = MainLoop(algorithm, problem.stream(), model, extensions=[FinishAfter(after_n_epochs=1)])
    data = data_of(loop)
    names = [f"{box['name']} {box['dropout']}".strip() for box in data["boxes"]]
    assert {(names[a], names[b]) for a, b in data["edges"] if "p =" in names[a] + names[b]} == {
        ("linear_0", "dropout p = 0.25"),
        ("dropout p = 0.25", "tanh"),
        ("dropout of W p = 0.25", "linear_1"),
        ("tanh", "dropout p = 0.25"),
        ("dropout p = 0.25", "linear_2"),
        ("squarederror", "last p = 0.5"),
        ("last p = 0.5", cost.name),
    }
    for depth, count in (None, 3), (0, 1):
        text = pydotprint(loop, tmp_path / "a.dot", brick_depth=depth).read_text("utf-8")
        assert (text.count("dropout, p = 0.25"), text.count("dropout, p = 0.5")) == (count, 1)

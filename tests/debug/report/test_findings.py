"""How the report lists findings, and where it marks them."""

import numpy as np
import pytensor.tensor as pt

from brickutils import GradientDescent, MainLoop, Model, apply_dropout, find
from brickutils.bricks import MLP, Rectifier
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.data import as_stream
from brickutils.debug import Diagnosis, Finding, diagnose
from brickutils.training.checkpoints import dump
from tests.training.problems import Regression


def untrained(bias, *extensions):
    schemes = {"weights_init": IsotropicGaussian(0.3), "biases_init": Constant(bias)}
    mlp = MLP([Rectifier(), None], [6, 16, 2], seed=1, **schemes)
    mlp.initialize()
    model = Model(((mlp.apply(pt.matrix("x")) - pt.matrix("y")) ** 2).mean())
    rng = np.random.default_rng(0)
    stream = as_stream({"x": rng.normal(size=(128, 6)), "y": rng.normal(size=(128, 2))}, 32)
    algorithm = GradientDescent(model.outputs[0], model.parameters)
    return MainLoop(algorithm, stream, model, extensions=extensions)


def record(loop, time, *pairs):
    loop.status["iterations_done"] = max(time, loop.status["iterations_done"])
    found = [Finding(kind=k, path=x, problem="<b>So.", advice="<i>Mend it.") for k, x in pairs]
    loop.log[time]["findings"] = [finding.as_record() for finding in found]


def test_findings_are_listed_and_marked_and_what_hardly_moves_is_flat(browse):
    loop = untrained(-10)
    assert [(x.kind, x.path) for x in diagnose(loop)] == [("dead_units", "/mlp/rectifier")]
    record(loop, 0, ("overfitting", "valid_cost"), ("dead_units", "/mlp/rectifier"))
    record(loop, 2, ("unused_brick", "/spare"), ("untrained_parameter", "/mlp/linear_1/W"))
    record(loop, 3, ("leak", "x"), ("dead_units", "/mlp/rectifier"))
    loop.log[2].update(valid_cost=2.3026, rate=0.1, moving=3.0)
    loop.log[3].update(valid_cost=2.3025, rate=np.float32(0.1), moving=2.0)
    seen = browse(
        loop,
        """
        seen.first = all("#details > section")[0].id;
        seen.listed = all(".finding .head").map((x) => [...x.children].map((y) => y.textContent));
        seen.boxes = all(".fault .bad").map((x) => [x.closest("g").dataset.path, x.textContent]);
        seen.cards = texts(".marked h3");
        seen.figures = box("/mlp/rectifier").querySelector(".figures").textContent;
        seen.elements = all(".finding b, .finding i").length;
        seen.heights = all(".series .line").map((line) => Math.round(line.getBBox().height));
        seen.constant = texts("#curves .card:nth-child(2) :is(.note, text)");
        click(all(".finding a")[1]);
        seen.selected = [paths(".selected"), texts("#outputs h3")];
        """,
    )
    assert seen.pop("listed") == [
        ["leak", "x", "recorded at iteration 3 · not found now"],
        ["dead_units", "/mlp/rectifier", "recorded 2 times, at iterations 0, 3"],
        ["untrained_parameter", "/mlp/linear_1/W", "recorded at iteration 2 · not found now"],
        ["unused_brick", "/spare", "recorded at iteration 2 · not found now"],
        ["overfitting", "valid_cost", "recorded at iteration 0 · not found now"],
    ]
    assert dict(seen.pop("boxes")) == {
        "x": "⚠ leak",
        "/mlp/rectifier": "⚠ dead_units",
        "/mlp/linear_1": "⚠ untrained_parameter at W",
        "/spare": "⚠ unused_brick",
    }
    assert seen == {
        "first": "findings",
        "cards": ["valid_cost", "x", "/mlp/rectifier/output", "/mlp/linear_1/W"],
        "figures": "(32, 16) · mean 0 · std 0",
        "elements": 0,
        "heights": [0, 0, 118],
        "constant": ["last 0.1", "constant", "0.1", "2", "iteration", "3"],
        "selected": [["/mlp/rectifier"], ["/mlp/rectifier/output"]],
    }


def test_a_healthy_loop_and_one_that_ignores_its_fault_have_none(data_of):
    for loop in untrained(0), untrained(-10, Diagnosis(ignore="/mlp")):
        data = data_of(loop)
        assert (data["findings"], data["checked"], data["notes"]) == ([], "loop", [])


def test_a_checkpoint_has_what_its_curves_show_unless_its_log_has_the_cause(data_of, tmp_path):
    def found():
        dump(loop, tmp_path / "run.tar")
        data = data_of(tmp_path / "run.tar")
        boxes = [box["path"] for box in data["boxes"]]
        return [(x["kind"], x["curve"], [boxes[i] for i in x["boxes"]]) for x in data["findings"]]

    loop = untrained(0)
    loop.status["iterations_done"] = 1000
    for time in range(100, 1001, 100):
        loop.log[time]["train_cost"] = 2.3
    assert found() == [("no_progress", "train_cost", [])]
    record(loop, 0, ("dead_units", "/mlp/rectifier"))
    assert found() == [("dead_units", None, ["/mlp/rectifier"])]


def test_dropout_that_is_on_in_validation_is_marked_itself(data_of):
    problem = Regression()
    (cost,) = apply_dropout(problem.model, find(problem.model, "/mlp/linear_1/input_"), 0.5).outputs
    loop = MainLoop(GradientDescent(cost, problem.model.parameters), problem.stream())
    record(loop, 0, ("training_mode", "/mlp/linear_1"))
    data = data_of(loop)
    assert [data["boxes"][i]["kind"] for i in data["findings"][0]["boxes"]] == ["dropout"]

"""Loaded weights meet the columns of a frame that they were trained on, or the load is refused."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_equal

from brickutils import GradientDescent, MainLoop, Model, fit, predict
from brickutils.algorithms import Scale
from brickutils.bricks import Linear
from brickutils.bricks.initialization import Constant
from brickutils.data import as_stream
from brickutils.extensions import DataStreamMonitoring, FinishAfter, Load, Resume

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 4)), columns=["a", "b", 3, "y"])
TURNED = FRAME[[3, "a", "b", "y"]]
REFUSAL = r"\['a', 'b', '3'\].*\['3', 'a', 'b'\]"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_source(frame):
    return {"x": frame.drop(columns="y"), "y": frame["y"]}


def regression():
    linear = Linear(3, 1, weights_init=Constant(0.1), biases_init=Constant(0))
    linear.initialize()
    output = linear.apply(pt.matrix("x"))[:, 0]
    return output, ((output - pt.vector("y")) ** 2).mean()


def trained(data, epochs, *extensions):
    output, cost = regression()
    descent = GradientDescent(cost, Model(cost).parameters, Scale(0.1))
    MainLoop(descent, data, extensions=[*extensions, FinishAfter(after_n_epochs=epochs)]).run()
    return predict(output, FRAME)


@pytest.mark.parametrize(
    "form", [lambda x: x, by_source, lambda x: as_stream(by_source(x), 4), lambda x: [x[:4], x[4:]]]
)
def test_another_order_is_refused(form, tmp_path):
    trained(form(FRAME), 1, Resume("run.tar"))
    saved = (tmp_path / "run.tar").read_bytes()
    for loading in Resume("run.tar"), Load("run.tar"):
        with pytest.raises(ValueError, match=REFUSAL):
            trained(form(TURNED), 2, loading)
    assert (tmp_path / "run.tar").read_bytes() == saved
    assert_equal(trained(form(FRAME), 2, Resume("run.tar")), trained(form(FRAME), 2))


def test_fit_refuses_it_too_and_for_the_frame_that_validates():
    fit(regression()[1], FRAME, epochs=1, checkpoint="run.tar")
    with pytest.raises(ValueError, match=REFUSAL):
        fit(regression()[1], TURNED, epochs=2, checkpoint="run.tar")
    fit(regression()[1], lambda: [FRAME], epochs=1, checkpoint="chunks.tar")
    with pytest.raises(ValueError, match=REFUSAL):
        fit(regression()[1], lambda: [FRAME], valid=TURNED, epochs=2, checkpoint="chunks.tar")


@pytest.mark.parametrize("form", [lambda x: x, by_source])
def test_chunks_that_are_yet_to_be_read_give_the_saved_columns_by_name(form):
    def chunks(first, second):
        return lambda: [form(first[:4]), form(second[4:])]

    expected = trained(chunks(FRAME, FRAME), 2)
    trained(chunks(FRAME, TURNED), 1, Resume("run.tar"))
    assert_allclose(trained(chunks(TURNED, TURNED), 2, Resume("run.tar")), expected)
    other = FRAME.rename(columns={"a": "z"})
    with pytest.raises(ValueError, match=r"made of the columns \['a', 'b', '3'\]"):
        trained(chunks(other, other), 3, Resume("run.tar"))


def test_a_stream_and_a_monitor_cannot_differ_in_their_order():
    monitor = DataStreamMonitoring([(cost := regression()[1]).copy("cost")], TURNED)
    descent = GradientDescent(cost, Model(cost).parameters, Scale(0.1))
    with pytest.raises(ValueError, match="Give all frames one order"):
        MainLoop(descent, as_stream(by_source(FRAME), 4), extensions=[monitor])


def test_weights_may_start_a_run_on_other_columns():
    trained(FRAME, 1, Resume("run.tar"))
    cost = regression()[1]
    other = FRAME.rename(columns={"a": "z"})
    assert "loaded_from" in fit(cost, other, epochs=1, extensions=[Load("run.tar")]).log[0]


def test_a_loop_says_when_many_examples_make_one_batch(caplog):
    many = pd.concat([FRAME] * 40)
    trained(FRAME, 1)
    trained(as_stream(by_source(many)), 1)
    assert not caplog.text
    trained(many, 1)
    assert "one batch of all 320 examples" in caplog.text
    assert "as_stream(data, 32, shuffle=True)" in caplog.text

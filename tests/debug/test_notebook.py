import xml.etree.ElementTree as ET

import numpy as np
import pytensor.tensor as pt

from brickutils import ComputationGraph, Model
from brickutils.bricks import MLP, Linear
from tests.training.problems import Regression

NAME = "<img src=x>&$a$"


def parsed(obj):
    return ET.fromstring(f"<div>{obj._repr_html_()}</div>".replace("<br>", "<br/>"))


def rows_of(element):
    return [[(cell.text or "").strip() for cell in row] for row in element.iter("tr")]


def test_a_brick_and_a_model_show_their_tree_and_allocate_nothing():
    brick = Linear(3, 2, name=NAME)
    assert rows_of(parsed(brick))[1][:2] == [f"/{NAME}", "Linear"]
    assert not brick.allocated
    shown = parsed(Model(brick.apply(pt.matrix("x"))))
    assert rows_of(shown)[2][:4] == [f"/{NAME}/W", "", "(3, 2)", "6"]
    assert "mathjax_ignore" in shown.find(".//table").get("class")
    assert ComputationGraph(pt.vector("x") + 1)._repr_html_() is None


def test_a_large_brick_is_cut_short():
    rows = rows_of(parsed(MLP([None] * 300, [1] * 301)))
    assert (len(rows), rows[-1]) == (202, ["and 101 more rows"])


def test_a_loop_shows_its_findings_records_and_settings():
    loop = Regression().loop(hyperparameters={NAME: NAME})
    assert parsed(loop).find("table") is None
    loop.status["iterations_done"] = 3
    for time, cost in enumerate([3.0, 1.0, np.nan, 2.0]):
        loop.log[time].update({"valid_cost": cost, NAME: 1e308 * (-1) ** time})
    loop.log[2]["nonfinite"] = {"path": "y", "message": "y holds a NaN.\n  at train.py:3"}
    loop.log[3]["got_exception"] = f"KeyError: {NAME}"
    shown = parsed(loop)
    assert rows_of(shown.find("table"))[1:] == [
        ["valid_cost", "2 (1 of 4 not finite)", "1", ""],
        [NAME, "-1e+308", "", ""],
    ]
    *lines, gap = sorted(shown.find(".//svg"), key=lambda x: x.tag == "path")
    assert [x.get("points") for x in lines] == ["2.0,2.0 54.0,22.0", "158.0,12.0 158.0,12.0"]
    assert gap.get("d") == "M106.0 0v24"
    assert {"y holds a NaN.", "at train.py:3", f"KeyError: {NAME}"} <= set(shown.itertext())
    assert [NAME, NAME] in rows_of(shown)
    assert loop.baseline is None

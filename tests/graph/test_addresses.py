"""An address names an application by the order of the calls, however the graph is put together."""

import json
import pickle
import re

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import ComputationGraph, Model, apply_dropout, find, function, get_path
from brickutils.bricks import LSTM, MLP, BatchNormalization, Linear, Logistic, Rectifier, Tanh
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.debug import debugprint, find_nonfinite, probe, report, summary
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import DROPOUT, OUTPUT, WEIGHT

x, y = pt.matrix("x"), pt.matrix("y")
EITHER_ORDER = pytest.mark.parametrize("join", [pt.add, lambda a, b: b + a], ids=["ab", "ba"])


def network():
    inits = {"weights_init": IsotropicGaussian(), "biases_init": Constant(0)}
    mlp = MLP([Tanh(), Tanh()], [2, 2, 2], **inits)
    mlp.initialize()
    return mlp


@EITHER_ORDER
def test_an_address_follows_the_calls(join):
    mlp = network()
    first, second = mlp.apply(x), mlp.apply(y)
    total = join(first, second)
    assert find(total, "/mlp@0/output") == [first]
    assert find(total, "/mlp@1/output") == [second]
    assert find(total, "/mlp@1/tanh@1/output") == second.owner.inputs
    assert set(find(total, "/mlp/tanh@1/output")) == {*first.owner.inputs, *second.owner.inputs}
    assert set(find(total, "/mlp@1/**")) == {
        v for v in find(second, "/**") if get_application_call(v)
    }


def test_an_index_still_counts_in_graph_order():
    tanh = Tanh()
    first, second = tanh.apply(x), tanh.apply(y)
    assert find(first + second, "/tanh/output[0]") == [first]
    assert find(second + first, "/tanh/output[0]") == [second]


def test_each_address_finds_its_variable_alone():
    mlp, lstm = network(), LSTM(2)
    direct = mlp.activations[0].apply(mlp.linear_transformations[1].apply(x))
    states = [lstm.apply(pt.tile(h, 4)[None])[0] for h in (mlp.apply(x), direct, mlp.apply(y))]
    graph = ComputationGraph(Tanh(name="mlp@1x").apply(sum(states[::-1])))
    addresses = graph.addresses()
    assert "/lstm@2/states[0]" in addresses.values()
    assert addresses[direct] == "/mlp/tanh@0/output"
    for variable, address in addresses.items():
        assert find(graph, address) == [variable]


def test_what_is_applied_once_goes_by_its_path():
    output = MLP([Tanh(), Logistic()], [2, 2, 2]).apply(x)
    assert all(get_path(v) == text for v, text in ComputationGraph(output).addresses().items())
    assert find(output, "/mlp@0/tanh@0/output") == find(output, "/mlp/tanh/output")


def test_addresses_last_through_surgery_and_pickling():
    mlp = network()
    graph = ComputationGraph(mlp.apply(x) * mlp.apply(y))
    dropped = apply_dropout(graph, find(graph, "/mlp@1/tanh@0/output"), 0.5)
    assert set(dropped.addresses().values()) == set(graph.addresses().values())
    assert [v.name for v in ComputationGraph(find(dropped, roles=DROPOUT)).inputs] == ["y"]
    old = pickle.loads(pickle.dumps(Rectifier().apply(x)))
    new = Rectifier().apply(y)
    assert find(new + old, "/rectifier@0/output") == [old]


def test_a_missing_application_lists_those_that_there_are():
    with pytest.raises(ValueError, match=r"No path matches.*/mlp/tanh@1/output"):
        find(network().apply(x), "/mlp/tanh@2/output")


def test_find_takes_roles_and_bricks_without_a_pattern():
    mlp = network()
    output = mlp.apply(x)
    assert find(output, roles=WEIGHT) == [linear.W for linear in mlp.linear_transformations]
    assert find(output, roles=OUTPUT, bricks=Tanh) == find(output, "/mlp/tanh/output")
    assert find(mlp, bricks=[Linear]) == mlp.linear_transformations
    with pytest.raises(ValueError, match="Nothing was found of the bricks LSTM"):
        find(output, bricks=LSTM)


def test_bricks_without_parameters_share_a_name_at_the_top():
    model = Model(Rectifier().apply(Rectifier().apply(x) - 1))
    assert [get_path(brick) for brick in model.get_top_bricks()] == ["/rectifier"] * 2
    assert find(model, "/rectifier@1/output") == model.outputs


def test_bricks_with_statistics_do_not():
    a, b = (BatchNormalization(2, learn_scale=False, learn_shift=False) for _ in "ab")
    with pytest.raises(ValueError, match=r"/batchnormalization.*name="):
        Model(a.apply(b.apply(x)))


@EITHER_ORDER
def test_messages_name_the_application(join):
    linear = Linear(2, 2, use_bias=False, weights_init=Constant(1e200))
    linear.initialize()
    cost = join(linear.apply(x), linear.apply(y)).sum()
    finding = find_nonfinite(cost, {"x": [[0.0, 0]], "y": [[1e200, 0]]})
    assert (finding.path, finding.address) == ("/linear", "/linear@1")
    assert re.match(r"/linear@1: Dot gave infinity.*\n  /linear@1/input_: ", str(finding))
    with pytest.raises(ValueError, match=r"/linear@1: Dot cannot take.*\n  /linear@1/input_: "):
        function([x, y], cost)(np.ones((1, 2)), np.ones((1, 3)))
    assert "'/linear@1/output (OUTPUT)'" in debugprint(cost, file="str")


@EITHER_ORDER
def test_a_probe_is_read_by_address_or_by_index(join):
    total = join(Tanh().apply(x), Tanh().apply(y)).sum()
    seen = probe(total, {"x": [[1.0]], "y": [[2.0]]}, "/tanh/input_", gradients=True)
    assert list(seen) == ["/tanh/input_[0]", "/tanh/input_[1]"]
    assert seen["/tanh@1/input_"] == seen.get("/tanh@1/input_") == 2
    assert_allclose(seen.gradients["/tanh@0/input_"], 1 / np.cosh(1) ** 2)
    assert re.search(r"/tanh@1/input_ +\(1, 1\) +2 ", repr(seen))
    assert "/tanh@2/input_" not in seen


@EITHER_ORDER
def test_the_report_and_the_summary_follow_the_calls(join, tmp_path):
    total = join(Tanh(name="f").apply(x), Logistic(name="f").apply(y))
    page = report(total, tmp_path / "report.html").read_text("utf-8")
    boxes = json.JSONDecoder().raw_decode(page, page.index('{"boxes":'))[0]["boxes"]
    bricks = {box["path"]: box["detail"] for box in boxes if box["kind"] == "brick"}
    assert bricks == {"/f@0": "Tanh", "/f@1": "Logistic"}
    assert [row[1] for row in summary(total).cells()] == ["Tanh", "Logistic"]

"""Each field of a variable's record follows surgery and cloning as it says."""

import ast
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.replace import clone_replace, graph_replace

import brickutils
from brickutils import ComputationGraph, apply_dropout, find, function, grad, scan, without_dropout
from brickutils.bricks import LSTM, SimpleRecurrent, Softplus, Tanh
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.data import DataStream, IndexableDataset, SequentialScheme
from brickutils.engine._record import KEPT, Field
from brickutils.training import DatasetEvaluator
from brickutils.training.aggregation import mean

DATA = np.random.default_rng(0).normal(size=(4, 3, 8))
CLONERS = pytest.mark.parametrize("clone", [clone_replace, graph_replace])


def initialized(brick):
    brick.weights_init = IsotropicGaussian(0.5)
    brick.initialize()
    return brick


def test_no_other_module_touches_a_tag():
    touching = {
        path.name
        for path in Path(brickutils.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "tag"
    }
    assert touching == {"_record.py"}


def test_a_field_is_declared_once():
    with pytest.raises(ValueError, match="already has a field 'roles'"):
        Field("roles", [], surgery=KEPT, cloning=KEPT)


def test_a_scripts_own_entry_follows_surgery():
    x = pt.vector("x")
    y = pt.exp(x)
    y.tag.note = "mine"
    assert ComputationGraph(y).replace({x: x.astype("float32")}).outputs[0].tag.note == "mine"


@CLONERS
@pytest.mark.parametrize("activation", [Tanh, Softplus], ids=["fused", "general"])
def test_the_step_of_a_cloned_loop_can_be_found_and_replaced(clone, activation):
    x, other = pt.tensor3("x"), pt.tensor3("other")
    rnn = initialized(SimpleRecurrent(8, activation(name="f")))
    states = rnn.apply(x)
    graph = ComputationGraph(clone(states, {x: other, rnn.W: 2 * rnn.W}))
    assert len(graph.scan_variables) >= len(ComputationGraph(states).scan_variables) > 0
    (inner,) = find(graph, "/*/f/output")
    halved = graph.replace({inner: inner / 2}).outputs[0]

    squash = np.tanh if activation is Tanh else lambda z: np.logaddexp(0, z)
    expected = [np.zeros((3, 8))]
    for item in DATA:
        expected.append(squash(item + expected[-1] @ (2 * rnn.W.get_value())) / 2)
    assert_allclose(function([other], halved)(DATA), expected[1:])
    assert find(states, "/*/f/output") != [inner]


@CLONERS
def test_the_results_of_one_clone_share_a_loop_and_those_of_two_do_not(clone):
    x, a, b = pt.tensor3s("x", "a", "b")
    results = initialized(LSTM(2)).apply(x)
    first, second = clone(results, {x: a}), clone(results, {x: b})
    assert len(ComputationGraph(first).scans) == 1
    assert len(ComputationGraph([*first, *second, *results]).scans) == 3


@CLONERS
def test_nested_loops_follow_a_clone(clone):
    x, scale, other = pt.matrix("x"), pt.scalar("scale"), pt.scalar("other")

    def row(items):
        return scan(lambda item: Tanh().apply(scale * item), items)[0].sum()

    graph = ComputationGraph(clone(scan(row, x)[0], {scale: other}))
    (inner,) = find(graph, "/tanh/output")
    squared = graph.replace({inner: inner**2}).outputs[0]
    assert_allclose(function([x, other], squared)(DATA[0], 3), (np.tanh(3 * DATA[0]) ** 2).sum(1))


@CLONERS
def test_dropout_comes_out_of_a_cloned_graph_and_not_of_the_old_one(clone):
    x, other = pt.tensor3("x"), pt.tensor3("other")
    states = initialized(SimpleRecurrent(8, Tanh())).apply(2 * x)
    graph = ComputationGraph(states)
    dropped = apply_dropout(graph, [x, *find(graph, "/*/tanh/output")], 0.5).outputs[0]
    plain = without_dropout(clone(dropped, {x: other}))
    assert_allclose(function([other], plain)(DATA), function([x], states)(DATA))


@CLONERS
def test_a_cloned_mean_is_aggregated_from_the_new_graph(clone):
    x = pt.vector("x")
    channel = clone(mean(x.sum().copy("mean"), x.size), {x: x**2})
    values = np.arange(5.0)
    stream = DataStream(IndexableDataset({"x": values}), iteration_scheme=SequentialScheme(5, 3))
    assert DatasetEvaluator([channel]).evaluate(stream)["mean"] == pytest.approx(np.mean(values**2))


def test_a_loop_that_pytensor_has_built_anew_is_not_passed_over_in_silence():
    x = pt.matrix("x")
    totals, _ = scan(lambda item: Tanh().apply(item).sum(), x)
    other = pt.tensor("other", shape=(3, 5))
    with pytest.warns(UserWarning, match="variables of its step cannot be found"):
        assert not ComputationGraph(
            clone_replace(totals, {x: other}, rebuild_strict=False)
        ).scan_variables


def test_a_gradient_is_still_guarded_after_a_first_surgery():
    x, other = pt.vector("x"), pt.vector("other")
    hidden = Tanh().apply(x)
    graph = ComputationGraph(grad((hidden**2).sum(), hidden)).replace({x: other})
    (rebuilt,) = find(graph, "/tanh/output")
    with pytest.raises(ValueError, match="holds a gradient"):
        graph.replace({rebuilt: 2 * rebuilt})

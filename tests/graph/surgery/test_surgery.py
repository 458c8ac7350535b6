import pickle
from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import ComputationGraph, find, function, get_path, grad, scan, shared_floatx, the
from brickutils.bricks import MLP, Brick, Linear, Tanh, application
from brickutils.bricks.initialization import Constant
from brickutils.graph import Annotation, VariableFilter, add_annotation, collect_parameters
from brickutils.graph.roles import COLLECTED, COLLECTOR, INPUT, OUTPUT, roles_of


class Watch(Brick):
    """Doubles its input, reports its sum, and adds that to a running total."""

    def _allocate(self):
        self.total = shared_floatx(0, "total")

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, application_call, input_):
        application_call.add_auxiliary_variable(input_.sum(), name="sum")
        application_call.updates[self.total] = self.total + input_.sum()
        return 2 * input_


def linear(weight, name="linear"):
    brick = Linear(1, 1, weights_init=Constant(weight), biases_init=Constant(0), name=name)
    brick.initialize()
    return brick


def value(graph, path=None, data=(1.0,)):
    variable = graph.outputs[0] if path is None else the(find(graph, path))
    compute = function(graph.inputs, variable, on_unused_input="ignore")
    return compute(*[np.array(data, ndmin=x.ndim) for x in graph.inputs]).squeeze().tolist()


@pytest.mark.parametrize("seed", range(15))
def test_replacements_agree_with_a_direct_evaluation(seed):
    rng = np.random.default_rng(seed)
    variables, operands = [pt.scalar("x")], [rng.integers(i + 1, size=2) for i in range(10)]
    for a, b in operands:
        variables.append(variables[a] - 2 * variables[b])
    chosen = rng.permutation(11)[:4]
    expected = [11.0 if 0 in chosen else 1.0]
    for i, (a, b) in enumerate(operands, 1):
        expected.append(expected[a] - 2 * expected[b] + 10 * (i in chosen))
    graph = ComputationGraph(variables).replace([(variables[i], variables[i] + 10) for i in chosen])
    assert graph.get_theano_function()(1) == expected


def test_a_replacement_sees_earlier_ones():
    x = pt.vector("x")
    y = x + 1
    z = 2 * y
    assert value(ComputationGraph(-z).replace({z: 100 * y, x: 3 * x})) == -400


def test_roles_names_and_paths_follow_and_the_old_graph_stays():
    x, other = pt.matrix("x"), pt.fmatrix("x")
    old = ComputationGraph(MLP([Tanh(), Tanh()], [2, 2, 2]).apply(x))
    before = list(old.variables)
    new = old.replace({x: other})

    def described(graph):
        return [(get_path(v), v.name, roles_of(v)) for v in find(graph, "/**")]

    assert described(new) == described(old) and new.parameters == old.parameters
    assert new.inputs == [other] and ComputationGraph(old.outputs).variables == before


def test_auxiliary_variables_and_updates_follow_repeated_surgery():
    x, watch = pt.vector("x"), Watch()
    graphs = [ComputationGraph(watch.apply(x))]
    for _ in range(3):
        graphs.append(graphs[-1].replace({x: 3 * x}))
    assert [value(graph, "/watch/sum") for graph in graphs] == [1, 3, 9, 27]
    for graph in graphs:
        graph.get_theano_function()([1.0])
    assert watch.total.get_value() == 40


def test_a_variable_that_only_an_attachment_uses_can_be_replaced():
    x, scale, note = pt.vector("x"), shared_floatx(2), Annotation()
    add_annotation(y := x + 1, note)
    note.add_auxiliary_variable(scale * y, name="scaled")
    graph = ComputationGraph(y)
    assert (value(graph.replace({scale: 5}), "scaled"), value(graph, "scaled")) == (10, 4)


@pytest.mark.parametrize("on_brick", [False, True])
def test_an_update_follows_its_replaced_target(on_brick):
    total, other, brick = shared_floatx(1), shared_floatx(10), Tanh()
    y = brick.apply(pt.vector("x"))
    y.tag.annotations[0 if on_brick else 1].updates[total] = total + 1
    graph = ComputationGraph(y).replace({total: other})
    graph.get_theano_function()([0.0])
    assert (total.get_value(), other.get_value()) == (1, 11)
    graph.replace({other: 2 * other}).get_theano_function()([0.0])
    assert (total.get_value(), other.get_value()) == (1, 23)


def test_norms_follow_a_replaced_parameter():
    brick, x, other = linear(2), pt.matrix("x"), shared_floatx([[7]])
    first = ComputationGraph(brick.apply(x))
    second = first.replace({brick.W: 3 * brick.W})
    third = second.replace({brick.W: other})
    fourth = pickle.loads(pickle.dumps(third.replace({x: -x})))
    graphs = [first, second, third, fourth]
    assert [value(graph, "/linear/W_norm") for graph in graphs] == [2, 6, 21, 21]
    assert [value(graph) for graph in graphs] == [2, 6, 21, -21]
    assert brick.W not in third.variables
    assert value(ComputationGraph(second.outputs[0] + 1), "/linear/W_norm") == 6


def test_norms_follow_a_parameter_that_is_used_without_its_brick():
    brick = linear(2)
    graph = ComputationGraph(brick.W.sum()).replace({brick.W: 3 * brick.W})
    assert value(graph, "/linear/W_norm") == 6


def test_an_aggregation_scheme_follows():
    x = pt.vector("x")
    mean = x.mean()
    mean.tag.aggregation_scheme = SimpleNamespace(numerator=x.sum(), denominator=1.0, variable=mean)
    graph = ComputationGraph(mean).replace({x: 2 * x}).replace({x: x + 1})
    new, old = graph.outputs[0].tag.aggregation_scheme, mean.tag.aggregation_scheme
    assert function([x], [new.numerator, old.numerator])([1, 2]) == [10, 3]
    assert new.variable is graph.outputs[0] and new.denominator == 1


def test_bricks_inside_a_replacement_follow_too():
    x = pt.vector("x")
    y = x + 1
    graph = ComputationGraph(-y).replace({x: 5 * x, y: Watch().apply(y)})
    assert (value(graph), value(graph, "/watch/sum")) == (-12, 6)


def test_a_replacement_that_uses_a_later_variable_does_not_double_it():
    x = pt.vector("x")
    early, late = 3 * x, Watch().apply(x)
    graph = ComputationGraph([early, late]).replace({x: 5 * x, early: late + 1})
    assert (value(graph), value(graph, "/watch/sum")) == (11, 5)


def test_bad_replacements():
    x = pt.vector("x")
    graph = ComputationGraph(x + 1)
    with pytest.raises(ValueError, match="not replaced: stray"):
        graph.replace({pt.vector("stray"): x})
    for wrong in (pt.matrix(), 0.0):
        with pytest.raises(TypeError, match=r"x is a Vector.*cannot be replaced"):
            graph.replace({x: wrong})
    with pytest.raises(TypeError, match="use find"):
        graph.replace({"x": x})


def recurrence(brick, nested):
    def run(items):
        return scan(lambda item, h: brick.apply(h) + item, items, pt.zeros_like(items[0]))[0]

    x = pt.tensor4("x") if nested else pt.tensor3("x")
    return ComputationGraph(scan(run, x)[0] if nested else run(x))


@pytest.mark.parametrize("nested", [False, True])
def test_repeated_surgery_inside_loops(nested):
    brick, data = linear(2), np.ones((3, 1, 1))
    graphs = [recurrence(brick, nested)]
    for _ in range(2):
        inner = the(VariableFilter(roles=[OUTPUT])(graphs[-1]))
        assert inner in graphs[-1].scan_variables and get_path(inner) == "/linear/output"
        graphs.append(graphs[-1].replace({inner: inner + 1}))
    graphs.append(graphs[-1].replace({brick.W: 5 * brick.W}))
    expected = [[1, 3, 7], [2, 6, 14], [3, 9, 21], [3, 33, 333]]
    assert [value(graph, data=data) for graph in graphs] == expected
    assert value(graphs[-1], "/linear/W_norm", data) == 10
    assert set(graphs[-1].parameters) == {brick.W, brick.b} and len(graphs[-1].scans) == 1
    slope = grad(graphs[-1].outputs[0].sum(), brick.W)
    assert value(ComputationGraph(slope), data=data) == 15 + 315


def test_a_loop_follows_its_inputs_and_survives_pickling():
    graph = pickle.loads(pickle.dumps(recurrence(linear(2), nested=False)))
    x, inner = graph.inputs[0], the(VariableFilter(roles=[INPUT])(graph))
    graph = graph.replace({x: 10 * x, inner: -inner})
    assert value(graph, data=np.ones((3, 1, 1))) == [10, -10, 30]


def test_the_updates_of_a_loop_follow():
    x, total, other, note = pt.vector("x"), shared_floatx(0), shared_floatx(100), Annotation()
    y, note.updates = scan(lambda item: (-item, {total: total + item}), x)
    add_annotation(y, note)
    graph = ComputationGraph(y).replace({x: 2 * x})
    graph.get_theano_function()([1, 2])
    graph.replace({total: other}).get_theano_function()([1, 2])
    assert (total.get_value(), other.get_value()) == (6, 106)


def test_collect_parameters():
    first, second = linear(2, "first"), linear(3, "second")
    old = ComputationGraph(second.apply(first.apply(pt.matrix("x"))))
    parameters = [first.W, first.b, second.W, second.b]
    graph = collect_parameters(old, parameters)
    collector = the(VariableFilter(roles=[COLLECTOR])(graph))
    assert graph.parameters == [collector] and value(graph) == 6
    assert_array_equal(collector.get_value(), [2, 0, 3, 0])
    pieces = VariableFilter(roles=[COLLECTED])(graph)
    assert {piece.replacement_of for piece in pieces} == set(parameters)
    collector.set_value(np.array([1.0, 1.0, 4.0, 2.0]))
    assert (value(graph), value(graph, "/second/W_norm"), value(old)) == (10, 4, 6)


def test_collected_parameters_keep_their_dtype():
    weights = shared_floatx([1, 2], dtype="float32")
    graph = collect_parameters(ComputationGraph(weights * weights), [weights])
    assert_allclose(graph.get_theano_function()()[0], np.float32([1, 4]), strict=True)

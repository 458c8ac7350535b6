import pytensor.tensor as pt
import pytest

from brickutils import ComputationGraph, get_rng, scan, shared_floatx
from brickutils.bricks import MLP, Identity, Tanh
from brickutils.graph import Annotation, add_annotation
from brickutils.graph.roles import AUXILIARY, COST, PARAMETER, add_role, roles_of


def test_kinds_of_variable():
    x, weight, other = pt.scalar("x"), shared_floatx(2), shared_floatx(3)
    add_role(weight, PARAMETER)
    product = x * weight
    graph = ComputationGraph(y := product + other)
    assert list(graph) == [x, weight, product, other, y]
    assert graph.dict_of_inputs() == {"x": x} and graph.parameters == [weight]
    assert graph.intermediary_variables == [weight, product, other]
    assert graph.has_inputs(product) and not graph.has_inputs(weight + 1)
    noisy = ComputationGraph(y + get_rng(seed=1).normal(()))
    assert set(noisy.shared_variables) == {weight, other} and noisy.inputs == [x]


def test_only_variables_make_a_graph():
    with pytest.raises(TypeError, match="got float"):
        ComputationGraph([pt.scalar(), 1.0])


def test_an_annotation_brings_auxiliary_variables_and_updates():
    x, count, extra, note = pt.scalar("x"), shared_floatx(0), shared_floatx(0), Annotation()
    add_annotation(y := -x, note)
    note.add_auxiliary_variable(square := pt.sqr(x), roles=[COST], name="square")
    note.updates[count] = count + x
    graph = ComputationGraph(z := -y)
    assert graph.variables == [x, y, square, z] and graph.auxiliary_variables == [square]
    assert (square.name, square.tag.name) == ("square", "square")
    assert roles_of(square) == [AUXILIARY, COST]
    assert graph.get_theano_function([(extra, extra - 1)])(3) == [3]
    assert (count.get_value(), extra.get_value()) == (3, -1)
    with pytest.raises(ValueError, match="already has an annotation"):
        add_annotation(y, Annotation())


def test_weights_come_first_layer_first():
    mlp = MLP([Tanh(), Tanh(), None], [2, 2, 2, 2])
    graph = ComputationGraph(mlp.apply(pt.matrix("x")))
    weights = [parameter for parameter in graph.parameters if parameter.name == "W"]
    assert weights == [layer.W for layer in mlp.linear_transformations]
    assert len(graph.auxiliary_variables) == 6


def test_a_snapshot_holds_the_variables_with_roles():
    x = pt.scalar("x")
    snapshot = ComputationGraph(Identity().apply(x + 1) * 2).get_snapshot({x: 2})
    assert {variable.name: float(value) for variable, value in snapshot.items()} == {
        "identity_apply_input_": 3,
        "identity_apply_output": 3,
    }


def test_loops():
    x = pt.matrix("x")
    graph = ComputationGraph(scan(Tanh().apply, x, name="steps")[0])
    assert [op.name for op in graph.scans] == ["steps"] and graph.inputs == [x]
    named = [variable.name for variable in graph.scan_variables if variable.name]
    assert named == ["tanh_apply_input_", "tanh_apply_output"]

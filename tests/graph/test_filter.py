import pickle

import pytensor.tensor as pt
import pytest

from brickutils import ComputationGraph, VariableFilter, get_path
from brickutils.bricks import Activation, Linear, Tanh
from brickutils.graph import roles
from brickutils.graph._annotations import get_annotation, get_application_call, get_brick
from brickutils.graph.roles import AUXILIARY, BIAS, INPUT, OUTPUT, PARAMETER, PERSISTENT, WEIGHT

first, second = Linear(2, 2, name="a"), Linear(2, 2, name="b")
graph = ComputationGraph(second.apply(Tanh().apply(first.apply(pt.matrix("x"))), call_id=0))


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({"roles": [PERSISTENT]}, "/a/W /a/b /b/W /b/b"),
        ({"roles": [BIAS, OUTPUT], "bricks": [first]}, "/a/b /a/output"),
        ({"roles": [PARAMETER, WEIGHT], "each_role": True}, "/a/W /b/W"),
        ({"roles": [AUXILIARY], "name_regex": "W"}, "/a/W_norm /b/W_norm"),
        ({"bricks": [Activation]}, "/tanh/input_ /tanh/output"),
        ({"bricks": []}, ""),
        ({"name": "output"}, "/a/output /b/output /tanh/output"),
        ({"name_regex": "put"}, ""),
        ({"theano_name": "a_apply_output"}, "/a/output"),
        ({"theano_name_regex": "t.*put_"}, "/tanh/input_"),
        ({"call_id": 0}, "/b/input_ /b/output"),
        ({"applications": [first.apply]}, "/a/input_ /a/output"),
        ({"applications": [Linear.apply], "roles": [INPUT]}, "/a/input_ /b/input_"),
    ],
)
def test_criteria(criteria, expected):
    assert sorted(map(get_path, VariableFilter(**criteria)(graph.variables))) == expected.split()


@pytest.mark.parametrize("criteria", [{"bricks": ["a"]}, {"applications": [first]}])
def test_bad_criteria(criteria):
    with pytest.raises(ValueError, match="takes"):
        VariableFilter(**criteria)


def test_origins_of_a_variable():
    (output,), (x,) = graph.outputs, graph.inputs
    assert get_brick(output) is get_annotation(output, Linear) is second
    assert get_application_call(output).application is second.apply
    assert get_brick(x) is get_application_call(first.W) is None


def test_a_specific_role_replaces_a_general_one():
    x = pt.scalar()
    for role in (PARAMETER, INPUT, roles.FILTER, WEIGHT):
        roles.add_role(x, role)
    assert pickle.loads(pickle.dumps(x.tag.roles)) == [INPUT, roles.FILTER]
    assert roles.has_roles(x, [BIAS, PERSISTENT])
    assert not roles.has_roles(x, [BIAS, PERSISTENT], match_all=True)


def test_each_role_prints_as_its_constant():
    constants = {k: v for k, v in vars(roles).items() if isinstance(v, roles.VariableRole)}
    assert list(map(repr, constants.values())) == list(constants) and len(constants) >= 25

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import Model, shared_floatx
from brickutils.bricks import Linear, Sequence
from brickutils.graph.roles import PARAMETER, add_role
from tests.training.problems import Regression


@pytest.mark.parametrize("nested", [False, True])
def test_two_parameters_with_one_path_are_refused(nested):
    first, second, x = Linear(2, 2), Linear(2, 2), pt.matrix("x")
    output = Sequence([first, second]).apply(x) if nested else second.apply(first.apply(x))
    with pytest.raises(ValueError, match=r"(?s)/linear/W.*name="):
        Model(output)


def test_two_top_bricks_with_one_name_are_refused():
    with pytest.raises(ValueError, match=r"/block.*name="):
        first, second = (Sequence([Linear(2, 2, name=x)], name="block") for x in "ab")
        Model(first.apply(second.apply(pt.matrix("x"))))


def test_a_parameter_of_no_brick_is_keyed_by_its_name():
    scale = shared_floatx(2.0, "scale")
    add_role(scale, PARAMETER)
    assert Model(scale * pt.vector("x")).get_parameter_dict() == {"scale": scale}


def test_a_wrong_shape_reports_everything_and_changes_nothing():
    model = Regression().model
    before = model.get_parameter_values()
    values = {key: value + 1 for key, value in before.items()}
    values["/mlp/linear_0.W"], values["/mlp/linear_1.b"] = np.zeros((9, 9)), np.zeros(1)
    values["/mlp/liner_2.W"] = values.pop("/mlp/linear_2.W")
    with pytest.raises(ValueError, match="No parameter was set") as error:
        model.set_parameter_values(values)
    for part in "/mlp/linear_0.W", "(9, 9)", "(3, 4)", "/mlp/linear_1.b", "/mlp/liner_2.W":
        assert part in str(error.value)
    assert "Did you mean /mlp/linear_2.W?" in str(error.value)
    np.testing.assert_equal(model.get_parameter_values(), before)


def test_unknown_and_missing_entries_are_refused_unless_some_are_asked_for(float32):
    model, biases = Regression().model, {"/mlp/linear_2/b": np.array([0.3, 0.7])}
    before = model.get_parameter_values()
    with pytest.raises(ValueError, match="partial=True") as error:
        model.set_parameter_values(biases)
    assert str(error.value).count("no value for it") == 5
    with pytest.raises(ValueError, match="/mlp/gain"):
        model.set_parameter_values({**biases, "/mlp/gain": 1.0}, partial=True)
    np.testing.assert_equal(model.get_parameter_values(), before)
    model.set_parameter_values(biases, partial=True)
    np.testing.assert_array_equal(
        model.get_parameter_values()["/mlp/linear_2.b"], np.float32([0.3, 0.7]), strict=True
    )

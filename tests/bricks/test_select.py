import pytest

from brickutils.bricks import MLP, Brick, Linear, Tanh
from brickutils.bricks.select import Path, Selector


@pytest.fixture
def mlp():
    brick = MLP([Tanh(), Tanh()], [2, 2, 2])
    brick.allocate()
    return brick


def test_a_path_is_parsed_joined_and_printed():
    path = Path.parse("/mlp") + Path.parse("/linear_0.W")
    assert path.nodes == ("mlp", "linear_0", "W") and str(path) == "/mlp/linear_0.W"
    assert path in {Path.parse("/mlp/linear_0.W")} and path != Path.parse("/mlp/linear_0/W")
    with pytest.raises(ValueError, match="must start with"):
        Path.parse("mlp")


def test_select_bricks(mlp):
    select = Selector([mlp]).select
    assert select("/mlp/tanh").bricks == mlp.activations
    assert select("/mlp/tanh[1]").bricks == mlp.activations[1:]
    assert select(Path.parse("/mlp/linear_*")).bricks == mlp.linear_transformations
    assert select("/mlp/absent").bricks == []


def test_select_parameters_in_either_spelling(mlp):
    select, (first, second) = Selector(mlp).select, mlp.linear_transformations
    assert select("/mlp/linear_0.W") == select("/mlp/linear_0/W") == [first.W]
    assert select("/**/b") == [first.b, second.b]
    assert select("/mlp/linear_1").select(".W") == [second.W]
    assert select("/mlp/linear_0.absent") == []


def test_get_parameters(mlp):
    first, second = mlp.linear_transformations
    assert list(Selector(mlp).get_parameters().values()) == [first.W, first.b, second.W, second.b]
    expected = {"/mlp/linear_0.b": first.b, "/mlp/linear_1.b": second.b}
    assert Selector(mlp).get_parameters("b") == expected


def test_two_parameters_with_one_path_are_refused():
    top = Brick("top", [Linear(1, 1), Linear(1, 1)])
    top.allocate()
    with pytest.raises(ValueError, match=r"(?s)/top/linear/W.*/top/linear/b.*name="):
        Selector(top).get_parameters()

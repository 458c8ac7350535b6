import pytensor.tensor as pt
import pytest

from brickutils import all_bricks, annotated_by_a, find, get_path, scan, shared_floatx
from brickutils.bricks import MLP, Activation, Bias, Brick, Linear, Tanh
from brickutils.bricks._core.applications import ApplicationCall
from brickutils.graph import Annotation, ComputationGraph, add_annotation
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import BIAS, OUTPUT, WEIGHT


@pytest.fixture
def mlp():
    return MLP([Tanh(), Tanh()], [4, 3, 2])


@pytest.fixture
def graph(mlp):
    return ComputationGraph(mlp.apply(pt.matrix("x")))


def paths(items):
    return [get_path(item) for item in items]


def test_get_path_of_each_kind(mlp, graph):
    output, linear = graph.outputs[0], mlp.children[0]
    items = [linear, linear.W, *linear.auxiliary_variables, output, get_application_call(output)]
    assert paths([*items, *graph.inputs, pt.scalar()]) == [
        "/mlp/linear_0",
        "/mlp/linear_0/W",
        "/mlp/linear_0/W_norm",
        "/mlp/linear_0/b_norm",
        "/mlp/output",
        "/mlp",
        "x",
        "unnamed",
    ]
    with pytest.raises(TypeError, match="got str"):
        get_path("/mlp")


def test_several_parents_give_one_warning_that_lists_them():
    child = Tanh()
    parents = [Brick(name, [child]) for name in "cab"]
    Brick("z", parents[1:2]), Brick("y", parents[1:2])
    with pytest.warns(UserWarning, match="/y, /z.*/b, /c, /y/a") as caught:
        assert get_path(child) == "/y/a/tanh"
    assert len(caught) == 1


def test_several_origins():
    tied = shared_floatx(1, "W")
    for brick in (Linear(name="b"), Bias(name="a")):
        brick.parameters.append(tied)
    with pytest.warns(UserWarning, match="origins /a, /b"):
        assert get_path(tied) == "/a/W"


def test_a_cycle_of_bricks_is_refused():
    a = Brick("a")
    a.children.append(b := Brick("b", [a]))
    assert all_bricks([a]) == [a, b]
    with pytest.raises(ValueError, match="own descendants"):
        get_path(a)


def test_all_bricks_is_breadth_first_and_each_once():
    shared = Brick("shared", [Brick("deep")])
    tops = [Brick("a", [Brick("a1", [shared]), Brick("a2")]), Brick("b", [shared])]
    names = [brick.name for brick in all_bricks(iter(tops + tops))]
    assert names == ["a", "b", "a1", "a2", "shared", "deep"]


def test_annotated_by_a():
    output, by_call = Tanh().apply(pt.vector()), pt.vector()
    add_annotation(by_call, get_application_call(output))
    classes = [Tanh, Activation, ApplicationCall, Linear]
    for variable in (output, by_call):
        assert [annotated_by_a(klass, variable) for klass in classes] == [True, True, True, False]
    assert not annotated_by_a(Annotation, pt.vector())


def test_find_is_the_reverse_of_get_path(mlp, graph):
    for source in (graph, [mlp]):
        items = find(source, "**")
        for item in items:
            path = get_path(item)
            bearers = [other for other in items if get_path(other) == path]
            assert find(source, path) == bearers
            assert find(source, f"{path}[{bearers.index(item)}]") == [item]
    assert find(graph, "**") == [variable for variable in graph.variables if variable.name]


def test_find_by_roles_and_several_patterns(mlp, graph):
    first, second = mlp.linear_transformations
    assert find(graph, "/**", roles=WEIGHT) == [first.W, second.W]
    assert find(graph, "/mlp/linear_1/*", roles=[BIAS]) == [second.b]
    assert find(graph, ["/mlp/linear_1.W", "/**/W"]) == [first.W, second.W]
    assert find(graph.outputs, "/*/*", roles=[OUTPUT]) == graph.outputs


@pytest.mark.parametrize("name", ["a/b", "a.b", "a[0]", "(a+", "", "a\nb", "a*", "层"])
def test_find_with_odd_names(name):
    brick = Linear(1, 1, name=name)
    output = Tanh().apply(brick.apply(pt.matrix()))
    for pattern in (f"/{name}/W", f"/{name}.W", "/*/W"):
        assert find(output, pattern) == [brick.W]
    assert find([brick, Tanh()], f"/{name}") == [brick]


def test_find_looks_inside_loops(mlp):
    output, _ = scan(mlp.apply, pt.tensor3("x"))
    assert paths(find(output, "/mlp/tanh/output")) == ["/mlp/tanh/output"] * 2


def test_no_match_lists_the_nearest_paths(mlp, graph):
    with pytest.raises(ValueError, match=r"'/mlp/linaer_1/W'.*nearest are: /mlp/linear_1/W,"):
        find(graph, ["/**/W", "/mlp/linaer_1/W"])
    with pytest.raises(ValueError, match=r"WEIGHT.*nearest are: /mlp/linear_0/W, /mlp/linear_1/W$"):
        find(graph, "/mlp/linear_0/b", roles=[WEIGHT])
    with pytest.raises(ValueError, match=r"/mlp/tanh\[1\]"):
        find(mlp, "/mlp/tanh[2]")


def test_find_refuses_what_it_cannot_search(mlp):
    with pytest.raises(TypeError, match="got int"):
        find(3, "/mlp")
    with pytest.raises(TypeError, match="is a string"):
        find(mlp, None)
    with pytest.raises(ValueError, match="Only variables have roles"):
        find(mlp, "/mlp", roles=[WEIGHT])

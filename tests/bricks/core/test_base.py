import numpy as np
import pytest
from numpy.testing import assert_array_equal

from brickutils import function, shared_floatx
from brickutils.bricks import MLP, Brick, Linear, LookupTable, Random, Tanh, lazy
from brickutils.bricks._core.laziness import NoneAllocation, NoneInitialization
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.graph.roles import PARAMETER, roles_of


class Recorder(Brick):
    def __init__(self, events, **kwargs):
        super().__init__(**kwargs)
        for hook in (
            "push_allocation_config",
            "allocate",
            "push_initialization_config",
            "initialize",
        ):
            setattr(self, f"_{hook}", lambda hook=hook: events.append(f"{self.name} {hook}"))


class Late(Brick):
    @lazy(allocation=["size"], initialization=["fill"])
    def __init__(self, size, fill, **kwargs):
        super().__init__(**kwargs)
        self.size, self.fill = size, fill


def test_the_order_of_the_life_cycle():
    events = []
    top = Recorder(events, name="top", children=[Recorder(events, name="child")])
    top.initialize()
    assert events == [
        "top push_allocation_config",
        "child push_allocation_config",
        "child allocate",
        "top allocate",
        "top push_initialization_config",
        "child push_initialization_config",
        "child initialize",
        "top initialize",
    ]
    for brick in (top, *top.children):
        assert brick.allocated and brick.allocation_config_pushed
        assert brick.initialized and brick.initialization_config_pushed


def test_lazy_arguments_are_checked_at_their_stage():
    brick = Late()
    assert (brick.size, brick.fill) == (NoneAllocation, NoneInitialization) and not brick.size
    with pytest.raises(ValueError, match="/late cannot be allocated without size"):
        brick.allocate()
    brick.size = 0
    brick.allocate()
    with pytest.raises(ValueError, match="initialized without fill"):
        brick.initialize()
    assert (Late(1).size, Late(1, fill=2).fill) == (1, 2)


def test_parents_follow_children():
    a, b, c = Tanh(), Tanh(), Tanh()
    top = Brick(children=[a, a, b])

    def adopted():
        return [child.parents == [top] for child in (a, b, c)]

    del top.children[0]
    assert adopted() == [True, True, False]
    top.children[1] = c
    assert adopted() == [True, False, True]
    top.children += [b]
    assert adopted() == [True, True, True]
    top.children = [b]
    assert adopted() == [False, True, False]


def test_a_refused_child_changes_nothing():
    top = Brick(children=[child := Tanh()])
    with pytest.raises(TypeError, match="must be a brick"):
        top.children[0] = Tanh
    with pytest.raises(TypeError, match="must be a brick"):
        top.children = [Tanh]
    assert top.children == [child] and child.parents == [top]


def test_what_enters_parameters_is_annotated():
    brick, weight = Brick("inner"), shared_floatx(1, "W")
    brick.parameters.append(weight)
    top = Brick("a", [brick])
    Brick("b", [brick])
    assert roles_of(weight) == [PARAMETER] and weight.tag.annotations == [brick]
    assert brick.get_unique_path() == [top, brick]
    assert brick.get_hierarchical_name(weight) == "/a/inner.W"
    assert brick.get_hierarchical_name(weight, "|") == "|a|inner.W"


def test_allocating_again_forgets_the_old_parameters():
    brick = Linear(2, 3)
    brick.allocate()
    assert all(np.isnan(parameter.get_value()).all() for parameter in brick.parameters)
    brick.allocate()
    brick.W.set_value(np.ones((2, 2)))
    brick.b.set_value(np.ones(9))
    assert function([], brick.auxiliary_variables)() == [2, 3] and len(brick.parameters) == 2


def test_one_generator_fills_the_tree_biases_first():
    gaussian, rng = IsotropicGaussian(), np.random.RandomState(7)
    mlp = MLP([None, None], [2, 3, 4], weights_init=gaussian, biases_init=gaussian, seed=7)
    mlp.initialize()
    for layer in mlp.children:
        assert layer.rng is mlp.rng
        for value in (layer.b.get_value(), layer.W.get_value()):
            assert_array_equal(value, rng.normal(size=value.shape))


def test_a_pushed_scheme_can_be_overridden():
    mlp = MLP([None, None], [1, 1, 1], weights_init=Constant(1), use_bias=False)
    mlp.push_initialization_config()
    mlp.children[1].weights_init = Constant(2)
    mlp.initialize()
    assert [p.get_value().item() for layer in mlp.children for p in layer.parameters] == [1, 2]


@pytest.mark.parametrize(("kind", "attribute"), [(Linear, "seed"), (Random, "theano_seed")])
def test_default_seeds_are_drawn_when_first_read(monkeypatch, kind, attribute):
    monkeypatch.setattr(kind, "seed_rng", np.random.RandomState(1))
    a, b, rng = kind(), kind(), np.random.RandomState(1)
    seeds = [getattr(brick, attribute) for brick in (b, a, b)]
    assert seeds == [rng.randint(2**31 - 1), rng.randint(2**31 - 1), seeds[0]]
    with pytest.raises(AttributeError, match="already"):
        setattr(a, attribute, 3)


def test_a_random_brick_draws_by_its_seed():
    a, b, c = function([], [Random(seed).theano_rng.normal(()) for seed in (0, 0, 1)])()
    assert a == b != c


def test_mistakes_in_configuration_are_named():
    with pytest.raises(ValueError, match=r"/mlp/linear_0/b.*biases_init is None"):
        MLP([None], [1, 1], weights_init=Constant(1)).initialize()
    with pytest.raises(ValueError, match=r"/linear/W cannot have the shape \(2.5, 1\)"):
        Linear(2.5, 1).allocate()
    with pytest.raises(ValueError, match="needs 3 dims"):
        MLP([None, None], [1, 1]).allocate()
    with pytest.raises(ValueError, match="no biases"):
        type("Unbiased", (LookupTable,), {"has_biases": False})(1, 1, biases_init=Constant(0))
    with pytest.raises(ValueError, match=r"/linear.*'states'"):
        Linear(1, 2).get_dims(["output", "states"])
    with pytest.raises(TypeError, match="such as Tanh"):
        MLP([Tanh], [1, 1])

import random
from types import SimpleNamespace

import pytensor.tensor as pt
import pytest

from brickutils import find, function, get_path, uniqueify_names_last_resort, uniquify_names
from brickutils.bricks import MLP, Tanh
from brickutils.graph.roles import COST, add_role, roles_of


def names(variables):
    return [variable.name for variable in variables]


@pytest.mark.parametrize("seed", range(20))
def test_names_become_distinct_and_unique_ones_stay(seed):
    choices = ["a", "a[0]", "a[1]", "a[0][0]", None, "unnamed", "unnamed[0]", ""]
    old = random.Random(seed).choices(choices, k=8)
    variables = [pt.scalar(name) for name in old]
    result = uniquify_names(iter(variables))
    assert len(set(names(result)) - {None}) == 8 and names(variables) == old
    for before, after in zip(variables, result, strict=True):
        stays = before.name is not None and old.count(before.name) == 1
        assert (after if stays else after.owner.inputs[0]) is before
    assert uniquify_names(result) == result


def test_a_number_that_is_taken_is_skipped():
    variables = [pt.scalar(name) for name in ("a", "a", "a[0]")]
    assert names(uniquify_names(variables)) == ["a[1]", "a[2]", "a[0]"]


def test_clashes_are_told_apart_by_path_and_then_by_number():
    output = MLP([Tanh(), Tanh()], [2, 2, 2]).apply(pt.matrix("x"))
    variables = [find(output, f"/mlp/linear_{i}/W_norm")[0] for i in (0, 1)]
    variables += find(output, "/mlp/tanh/output")
    result = uniquify_names(variables)
    assert names(result) == [
        "/mlp/linear_0/W_norm",
        "/mlp/linear_1/W_norm",
        "/mlp/tanh/output[0]",
        "/mlp/tanh/output[1]",
    ]
    assert list(map(get_path, result)) == list(map(get_path, variables))


@pytest.mark.parametrize("rename", [uniquify_names, uniqueify_names_last_resort])
def test_copies_keep_their_value_roles_and_aggregation(rename):
    x = pt.scalar("x")
    add_role(x, COST)
    x.tag.aggregation_scheme = scheme = SimpleNamespace(variable=x)
    copies = rename([x, x])
    assert names(copies) == ["x[0]", "x[1]"] and function([x], copies)(3) == [3, 3]
    assert all(roles_of(c) == [COST] and c.tag.aggregation_scheme is scheme for c in copies)


def test_the_last_resort_groups_by_name():
    variables = [pt.scalar(name) for name in ("b", "a", "b", None, "b[0]")]
    result = uniqueify_names_last_resort(variables)
    assert names(result) == ["b[0]", "b[1]", "a[0]", "unnamed[0]", "b[0][0]"]
    assert [variables.index(copy.owner.inputs[0]) for copy in result] == [0, 2, 1, 3, 4]

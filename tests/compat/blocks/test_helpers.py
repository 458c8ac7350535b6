"""The helpers that only old scripts call."""

from collections import OrderedDict

import numpy as np
import pytensor.tensor as pt
import pytest
from blocks.theano_expressions import hessian_times_vector
from blocks.utils import (
    check_theano_variable,
    dict_union,
    find_bricks,
    print_shape,
    print_sum,
    put_hook,
    reraise_as,
)
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import function, grad
from brickutils.bricks import Brick


def test_dict_union():
    union = dict_union(OrderedDict(b=1), {"a": 2}, c=3)
    assert type(union) is OrderedDict and list(union.items()) == [("b", 1), ("a", 2), ("c", 3)]
    with pytest.raises(ValueError, match="'a'"):
        dict_union({"a": 1}, a=2)


@pytest.mark.parametrize(("new", "kind"), [("outer", ValueError), (OSError("outer"), OSError)])
def test_reraise_as_keeps_both_messages(new, kind):
    with pytest.raises(kind, match=r"(?s)outer.*ValueError: inner") as caught:
        try:
            raise ValueError("inner")
        except ValueError:
            reraise_as(new)
    assert caught.value.__cause__.args == ("inner",)


@pytest.mark.parametrize("r_op", [False, True])
def test_hessian_times_vector(r_op):
    matrix, point = np.array([[1.0, 2.0], [0.0, 3.0]]), np.array([0.5, -2.0])
    x = pt.vector()
    gradient = grad(x @ matrix @ x + (x**3).sum(), x)
    # The vector depends on the parameter, and must still count as a constant.
    products = [hessian_times_vector(gradient, x, vector, r_op) for vector in (2 * x, x)]
    expected = (matrix + matrix.T + np.diag(6 * point)) @ point
    assert_allclose(function([x], products)(point), [2 * expected, expected])


def test_hooks_see_the_value(capsys):
    x = pt.vector()
    hooked = put_hook(put_hook(x, print_sum, "x"), print_shape)
    assert_array_equal(function([x], hooked)([1, 2]), [1, 2])
    assert capsys.readouterr().out == "x: 3.0\nprint_shape: (2,)\n"


def test_check_theano_variable():
    for rank, prefix, message in [(2, None, "rank 2, not 1"), (1, "int", "int, not float")]:
        with pytest.raises(ValueError, match=message):
            check_theano_variable(pt.vector(), rank, prefix)


def test_find_bricks():
    shared = Brick("shared", [Brick("deep")])
    tops = [Brick("a", [Brick("a1", [shared]), Brick("a2")]), Brick("b", [shared])]
    assert find_bricks(tops, lambda brick: len(brick.parents) == 2) == [shared]

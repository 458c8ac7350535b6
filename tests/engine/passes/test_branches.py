"""``ifelse`` computes only the branch that is taken."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor import ifelse

from brickutils import function, grad, scan, shared_floatx
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._ops.printing import put_hook

x, i = pt.vector("x"), pt.lscalar("i")
VALUES = np.array([1.0, 2.0, 3.0])


def test_a_branch_fails_only_if_it_is_taken(any_backend):
    # The sum would fuse with the exponential, which is needed anyway.
    powers = pt.exp(x)
    chosen = function([x, i], [ifelse(pt.neq(i, 7), powers + x[i], powers * 2), powers])
    assert_allclose(chosen(VALUES, 1)[0], np.exp(VALUES) + 2)
    assert_allclose(chosen(VALUES, 7)[0], np.exp(VALUES) * 2)
    with pytest.raises(IndexError):
        chosen(VALUES, 8)


def test_what_several_branches_share_is_computed_if_one_needs_it(any_backend):
    inside = i < x.shape[0]
    picked = x[i]
    first = ifelse(inside, picked, x[0])
    second = ifelse(first > 1, picked * 10, ifelse(inside, -picked, x[-1]))
    both = function([x, i], [first, second])
    assert [both(VALUES, n) for n in (0, 1, 7)] == [[1, -1], [2, 20], [1, 3]]


def test_only_one_side_runs_and_only_once(any_backend):
    seen = []
    left, right = (put_hook(x + n, lambda _, n: seen.append(n), n) for n in (1, 2))
    chosen = function([x, i], ifelse(i > 0, left * left.sum(), right))
    assert_allclose(chosen(VALUES, 1), (VALUES + 1) * 9)
    assert_allclose(chosen(VALUES, 0), VALUES + 2)
    assert seen == [1, 2]


def test_a_branch_reads_what_others_would_overwrite(backend):
    w = shared_floatx(VALUES)
    doubled = pt.cumsum(w)
    cubed = doubled**3 + 1
    chosen = ifelse(cubed.sum() > 0, (doubled + w).sum(), w[7])
    assert function([], chosen, updates={w: w * 2 + 1})() == 16
    assert w.get_value().tolist() == [3, 5, 7]


def test_a_long_chain_of_alternatives():
    chosen = x[99]
    for n in range(120):
        chosen = ifelse(pt.eq(i, n), x[n % 3], chosen)
    assert function([x, i], chosen, backend="numba")(VALUES, 4) == 2


def test_in_a_loop(any_backend):
    padded = scan(lambda t: ifelse(t < x.shape[0], x[t], x[-1]), pt.arange(5))[0]
    assert function([x], padded)(VALUES).tolist() == [1, 2, 3, 3, 3]


def test_in_a_loop_where_a_part_of_the_branch_never_changes(any_backend):
    def step(t, total):
        return ifelse(t > i, total + x[i], total + 1)

    totals = function([x, i], scan(step, pt.arange(4), pt.zeros(()))[0])
    assert totals(VALUES, 1).tolist() == [1, 2, 4, 6]
    assert totals(VALUES, 7).tolist() == [1, 2, 3, 4]


def test_the_gradient_is_that_of_the_branch_taken(any_backend):
    cost = ifelse(i < x.shape[0], pt.sqrt(x[i]), x[-1] ** 2) + ifelse(
        x[0] > 1, pt.log(x[0] - 1), x[0]
    )
    slope = function([x, i], grad(cost, x))
    assert_allclose(slope(VALUES, 7), [1, 0, 6])
    assert_allclose(slope([3.0, 4.0], 1), [0.5, 0.25])


def test_the_interpreter():
    assert Interpreter({x: VALUES, i: np.array(7)})[ifelse(i < 3, x[i], x[-1])] == 3

import copy
import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import function, grad
from brickutils.prob import constraints as c

# Each with values inside, and values outside.
CASES = [
    (c.real, [-3, 0], [np.nan]),
    (c.positive, [1e-9], [0, -1, np.nan]),
    (c.nonnegative, [0, 2], [-1e-9]),
    (c.unit_interval, [0, 1], [-0.1, 1.1]),
    (c.interval(-3, 0.1), [-3, 0.1], [0.2]),
    (c.greater_than(2.5), [3], [2.5]),
    (c.less_than(-2.5), [-3], [-2.5]),
    (c.boolean, [0, 1], [0.3, 2]),
    (c.nonnegative_integer, [0, 7], [-1, 0.5, np.inf]),
    (c.integer_interval(2, 4), [2, 4], [1, 2.5, 5]),
    (c.simplex, [[0.2, 0.8], [0, 1]], [[0.2, 0.7], [-1, 2]]),
    (c.real_vector, [[1, 2]], [[1, np.nan]]),
    (c.independent(c.positive, 1), [[1, 2]], [[1, 0]]),
]
CONTINUOUS = [case[0] for case in CASES if not case[0].is_discrete]


@pytest.mark.parametrize(
    ("constraint", "inside", "outside"), CASES, ids=[repr(x[0]) for x in CASES]
)
def test_checks_and_feasible_values(constraint, inside, outside):
    x = pt.tensor(dtype="float32", shape=(None,) * np.ndim(outside))
    feasible = constraint.feasible_like(x)
    assert feasible.dtype == "float32"
    checks = [constraint.check(v) for v in (inside, outside, pt.second(x, feasible))]
    accepted, refused, repaired = function([x], checks)(np.float32(outside))
    assert accepted.tolist() == [True] * len(inside)
    assert refused.tolist() == [False] * len(outside)
    assert repaired.all()


@pytest.mark.parametrize("constraint", CONTINUOUS, ids=repr)
def test_maps_invert_each_other_and_know_their_slope(constraint):
    u, values = pt.vector(), np.log([0.001, 0.299, 0.7])
    x = constraint.constrain(u)
    holds, back = function([u], [constraint.check(x), constraint.unconstrain(x)])(values)
    assert holds.all()
    assert_allclose(back, values)
    if constraint is not c.simplex:
        slope, logarithm = function([u], [grad(x.sum(), u), constraint.log_jacobian(u)])(values)
        assert_allclose(np.exp(logarithm), abs(slope))


@pytest.mark.parametrize(
    "constraint", [c.unit_interval, c.interval(2, 3), c.less_than(5)], ids=repr
)
def test_rounding_never_reaches_a_bound(constraint, float32):
    back = constraint.unconstrain(constraint.constrain([-60, 60]))
    assert back.dtype == "float32" and np.isfinite(function([], back)()).all()


def test_named_constraints_keep_their_identity():
    for name in c.__all__:
        if isinstance(constraint := getattr(c, name), c.Constraint):
            assert pickle.loads(pickle.dumps(constraint)) is constraint is copy.deepcopy(constraint)
            assert repr(constraint) == name
    nested = pickle.loads(pickle.dumps(c.independent(c.interval(1, 2), 1)))
    assert repr(nested) == "independent(interval(1, 2), 1)"


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="low must not exceed high"):
        c.interval(2, 1)
    with pytest.raises(NotImplementedError, match="boolean"):
        c.boolean.constrain(0)

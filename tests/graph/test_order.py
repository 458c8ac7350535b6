import random

import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import ancestors

from brickutils import dedup, equal_computations, scan, toposort
from brickutils.bricks import Tanh


@pytest.mark.parametrize("seed", range(25))
def test_toposort_takes_the_first_variable_that_may_come_next(seed):
    rng = random.Random(seed)
    pool = [pt.vector() for _ in range(3)]
    for _ in range(15):
        a, b = rng.choices(pool, k=2)
        pool += [a + b] if rng.random() < 0.8 else pt.split(a, [1, 1], n_splits=2)
    given = rng.sample(pool, 10)
    left, expected = list(given), []
    while left:
        expected.append(next(v for v in left if set(ancestors([v])) & set(left) == {v}))
        left.remove(expected[-1])
    assert toposort(iter(given)) == expected == toposort(expected)


def test_toposort_keeps_repeats_and_constants():
    x, two = pt.scalar(), pt.constant(2.0)
    y = x * two
    assert toposort([y, x, two, x]) == [x, two, x, y]
    assert toposort([]) == []


def test_equal_computations():
    x, y = pt.vector("x"), pt.vector("x")
    halves = pt.split(x, [1, 1], n_splits=2)
    different = [x, y, x - y, y - x, x + 1, x + 2, x + y + x, pt.add(x, y, x), pt.tanh(x), *halves]
    assert dedup(different, equal_computations) == different
    again = [x.copy("other"), x + 1, Tanh().apply(x), pt.split(x, [1, 1], n_splits=2)[1]]
    assert dedup(different + again, equal_computations) == different


def test_equal_computations_looks_into_loops():
    x = pt.vector("x")
    a, b, c = (scan(step, x)[0] for step in (pt.exp, pt.exp, pt.log))
    assert equal_computations(a, b) and not equal_computations(a, c)


def test_equal_computations_visits_shared_parts_once():
    a = b = pt.scalar()
    for _ in range(100):
        a, b = a + a, b + b
    assert equal_computations(a, b)

"""A call applies all of its updates or none, and threads may share what they compile."""

import inspect
import itertools
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_equal
from pytensor.raise_op import Assert
from threadpoolctl import threadpool_limits

from brickutils import function, get_rng, grad, shared_floatx


def training_step(size):
    """Return a step with each kind of update, and what reads its whole state."""
    rows, limit = pt.lvector("rows"), pt.scalar("limit")
    w, velocity, other = (shared_floatx(np.ones(size)) for _ in range(3))
    table, count = shared_floatx(np.zeros((3, 2))), shared_floatx(0)
    unread = shared_floatx(np.zeros((3, size)))
    noise = get_rng(seed=1).normal(())
    moved = 0.9 * velocity + pt.tanh(w) + noise
    updates = {
        velocity: moved,
        w: w - 0.1 * moved,
        other: (halved := other / 2),
        table: (written := table[rows].inc(1.0)),
        unread: unread[rows].inc(1.0),
        count: count + 1,
    }
    late_check = Assert("too large")(halved.sum(), written.sum() < limit)
    step = function([rows, limit], late_check, updates=updates)
    shared = [x for x in step.maker.inputs if x.update is not None]

    def state():
        values = [x.variable.get_value() for x in shared]
        return [x if isinstance(x, np.ndarray) else x.bit_generator.state for x in values]

    return step, state


def count_changed(before, after):
    return sum(not np.array_equal(a, b) for a, b in zip(before, after, strict=True))


@pytest.mark.parametrize(
    ("name", "size"), [("numpy", 5), ("jax", 5), ("numba", 5), ("numba", 200_000)]
)
def test_an_interruption_at_any_point_leaves_a_whole_step(monkeypatch, name, size):
    monkeypatch.setenv("BRICKUTILS_BACKEND", name)
    step, state = training_step(size)
    outcomes = set()

    def interrupt(frame, event, argument):
        # Python would drop what is raised while it closes a generator.
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return
        # Numba reports its machine code to a profiler as if it were Python.
        if frame.f_code.co_name in ("kernel", "_add", "_await_workers"):
            return
        # A signal's handler runs as a function starts, and after a call into C.
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    with threadpool_limits(2):
        step([0, 0], np.inf)
        moment = whole_calls = 0
        while not (whole_calls and 7 in outcomes) and whole_calls < 50:
            before, events = state(), itertools.count()
            sys.setprofile(interrupt)
            try:
                step([0, 0], np.inf)
            except KeyboardInterrupt:
                outcomes.add(count_changed(before, state()))
                moment += 1
                continue
            finally:
                sys.setprofile(None)
            # A call that has to start a worker is longer, so the last moments can be missed.
            moment, whole_calls = max(0, moment - 10), whole_calls + 1
    assert outcomes == {0, 7}


def test_a_step_that_raises_changes_nothing(any_backend):
    (step, state), (twin, twin_state) = training_step(5), training_step(5)
    for _ in range(2):
        before = state()
        with pytest.raises(AssertionError, match="too large"):
            step([1], 0)
        with pytest.raises(IndexError):
            step([1, 7], 99)
        assert_equal(state(), before)
        assert step([2], 99) == twin([2], 99)
    assert_equal(state(), twin_state())


@pytest.mark.parametrize("size", [3, 400])
def test_updates_all_read_the_old_values(backend, size):
    values = np.random.default_rng(0).normal(size=(4, size, size))
    a, b, c, d = shared = [shared_floatx(value) for value in values]

    def updated(xp, a, b, c, d):
        return [a + xp.tanh(b), b * a.T, (c + 1) * 2 - d.sum(axis=0), a]

    new = updated(pt, a, b, c, d)
    step = function([], [new[2], b.T], updates=list(zip(shared, new, strict=True)))
    with threadpool_limits(2):
        for _ in range(3):
            old, values = values, updated(np, *values)
            assert_allclose(step(), [values[2], old[1].T], atol=1e-9)
    assert_allclose([x.get_value() for x in shared], values, atol=1e-9)


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_share_a_function(any_backend, eager_switching):
    x, total = pt.vector("x"), shared_floatx(np.zeros(600))
    add = function([x], 2 * x, updates={total: total + x})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: add(np.full(600, i))[0], np.arange(600.0)))
    assert results == list(range(0, 1200, 2))
    assert set(total.get_value()) == {sum(range(600))}


def test_threads_compile_at_once_and_leave_the_settings(any_backend, eager_switching):
    def settings():
        config = pytensor.config
        return config.cxx, config.traceback__limit, sys.getrecursionlimit(), list(warnings.filters)

    def slope_at(value):
        x = pt.scalar("x")
        return function([x], grad(pt.sin(x) * x, x))(value)

    slope_at(0.0)
    before, points = settings(), np.arange(8.0)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(slope_at, points)), np.sin(points) + points * np.cos(points))
    assert settings() == before
